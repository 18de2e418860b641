"""Workers that are killed, frozen or told to stop."""

import signal
from contextlib import suppress

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.service import RPCError

from tests.support.waiting import eventually, next_ask


async def test_a_kill_in_a_model_call_repeats_only_that_call(shop):
    worker = await shop.worker()
    turn = await shop.held_at("answering")
    worker.kill()
    shop.ledger.release("answering")
    await shop.worker()
    await shop.assert_refunded_once(turn)
    assert (shop.ledger.count("planning"), shop.ledger.count("answering")) == (1, 2)


async def test_a_kill_after_the_money_moved_pays_once_and_asks_a_person(shop, tk):
    worker = await shop.worker()
    turn = await shop.held_at("paid")
    worker.kill()
    shop.ledger.release("paid")
    await shop.worker()
    ask = await next_ask(turn, "unknown_outcome")
    assert [entry["key"] for entry in shop.ledger.entries("paid")] == [ask.call]
    assert shop.ledger.count("answering") == 0
    await tk.inbox.resolve(ask.id, by="ana", outcome="happened", result="refunded 500")
    await shop.assert_refunded_once(turn)


async def test_a_kill_in_a_wait_keeps_the_ask_and_a_decision_made_with_no_worker(shop, tk):
    worker = await shop.worker()
    turn, ask = await shop.waiting()
    worker.kill()
    assert [each.id for each in await tk.inbox.list()] == [ask.id]
    assert (await tk.inbox.approve(ask.id, by="ana")).status == "pending"
    await shop.worker()
    await shop.assert_refunded_once(turn)
    assert shop.ledger.count("planning") == 1


async def test_a_frozen_workers_late_result_shows_beside_the_ask_and_prevents_a_retry(shop, tk):
    zombie = await shop.worker()
    turn = await shop.held_at("paid")
    zombie.signal(signal.SIGSTOP)
    shop.ledger.release("paid")
    await shop.worker()
    ask = await next_ask(turn, "unknown_outcome")
    assert ask.late_result is None
    zombie.signal(signal.SIGCONT)

    async def late_result():
        return (await tk.inbox.get(ask.id)).late_result

    assert (await eventually(late_result)).text == "refunded 500"
    await tk.inbox.resolve(ask.id, by="ana", outcome="retry")
    await shop.assert_refunded_once(turn)


async def test_a_frozen_worker_that_wakes_in_a_model_call_is_fenced_out(shop, temporal):
    # With a short timeout, the SDK would cancel the activity on waking, before it met the fence.
    zombie = await shop.worker(heartbeat_timeout=600)
    turn = await shop.held_at("planning")
    zombie.signal(signal.SIGSTOP)
    shop.ledger.release("planning")
    successor = await shop.worker()

    async def taken_over():
        # The zombie's open polls may swallow the retry too.
        described = await temporal.get_workflow_handle(turn.id).describe()
        for activity in described.raw_description.pending_activities:
            started = activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
            if started and activity.last_worker_identity.startswith(f"{zombie.pid}@"):
                with suppress(RPCError):
                    await temporal.get_async_activity_handle(
                        workflow_id=turn.id,
                        run_id=described.run_id,
                        activity_id=activity.activity_id,
                    ).fail(TimeoutError())
        return successor.passed("planned")

    await eventually(taken_over)
    ask = await next_ask(turn, "approval")
    before = await shop.session.messages()
    zombie.signal(signal.SIGCONT)
    await eventually(lambda: zombie.passed("planned"))
    # Draining waits for its activity, so by its exit it has tried all that it will.
    zombie.signal(signal.SIGTERM)
    await eventually(lambda: zombie.exit_code is not None)
    assert await shop.session.messages() == before
    assert await turn.asks() == [ask]
    await shop.approve(turn)
    await shop.assert_refunded_once(turn)


async def test_on_sigterm_a_running_effect_finishes_and_another_worker_carries_on(shop):
    leaving = await shop.worker()
    turn = await shop.held_at("paid")
    leaving.signal(signal.SIGTERM)
    await shop.reached("draining")
    successor = await shop.worker()
    shop.ledger.release("paid")
    await eventually(lambda: leaving.exit_code is not None)
    await shop.assert_refunded_once(turn)
    assert leaving.exit_code == 0
    assert leaving.passed("returned")
    assert successor.passed("answering")
    assert [ask.kind for ask in await turn.asks()] == ["approval"]


async def test_on_sigterm_an_effect_that_outlasts_the_drain_becomes_unknown(shop):
    leaving = await shop.worker(drain=0.5)
    turn = await shop.held_at("paid")
    leaving.signal(signal.SIGTERM)
    await eventually(lambda: leaving.exit_code is not None)
    await shop.worker()
    await next_ask(turn, "unknown_outcome")
    assert (leaving.exit_code, shop.ledger.count("paid")) == (0, 1)
