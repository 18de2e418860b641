"""What `TurnState` says is running, pending and stuck, for one turn and in lists."""

from functools import partial

import pytest

from tests.cli.driving import Command
from tests.support.bank import Bank
from tests.support.stuck import Slow, above, overloaded, state_when, with_no_worker
from tests.support.waiting import eventually, finished, next_ask
from turnkeep import Agent, App, FlowContext, flow
from turnkeep.activities import combined
from turnkeep.testing import ScriptedModel, call


async def listed(tk, turn):
    return next(state for state in await tk.turns.list() if state.id == turn.id)


def by_flow(agent):
    @flow(uses=[agent])
    async def plan(ctx: FlowContext, topic: str) -> str:
        return await ctx.run(agent, topic)

    return plan


@pytest.mark.parametrize(
    ("stuck", "top", "reason", "words"),
    [
        (with_no_worker, above, "no_worker", "--task-queue gpu"),
        (overloaded, by_flow, "retrying", "overloaded"),
    ],
)
async def test_a_turn_says_why_a_subagent_two_levels_down_is_stuck(
    tk, serve, stuck, top, reason, words
):
    await serve(App(top(above(stuck(), "middle"))), model_tries=9, model_backoff=20)
    turn = await tk.session("s").send("Go")
    state = await state_when(turn, lambda state: state.blocked)

    blocked = state.blocked
    assert (blocked.reason, state.running) == (reason, [])
    assert blocked.detail.startswith("Sub-agent artist: ")
    assert words in blocked.detail
    own = (await tk.turn(blocked.subagent).state()).blocked
    assert (own.reason, own.subagent) == (reason, None)
    assert (await listed(tk, turn)).blocked.subagent == blocked.subagent
    shown = (await Command("show", turn.id)).out
    assert words in shown
    assert blocked.subagent in shown
    assert "(sub-agent)" in (await Command("ps", "--session", "s")).out


async def test_a_subagent_that_only_temporal_knows_to_be_failing_is_reported(
    tk, serve, monkeypatch
):
    advance = combined.advance

    async def broken_for_subagents(worker, args, *rest):
        if args.snapshot_ref and "/~sub/" in args.session:
            raise RuntimeError("a bad deploy")
        return await advance(worker, args, *rest)

    monkeypatch.setattr(combined, "advance", broken_for_subagents)
    await serve(above(Bank(approval=False).billing))
    state = await state_when(await tk.session("s").send("Go"), lambda state: state.blocked)
    assert state.blocked.subagent
    assert "a bad deploy" in state.blocked.detail


@pytest.mark.parametrize("effect", ["once", "idempotent"])
async def test_a_cancel_is_pending_while_a_subagents_tool_finishes(tk, serve, effect):
    slow = Slow(effect)
    await serve(above(slow.agent))
    turn = await tk.session("s").send("Go")
    await slow.entered.wait()
    (step,) = (await turn.state()).running
    assert (step.kind, step.agent, step.tool) == ("tool", "clerk", "slow")

    assert (await turn.state()).usage.requests == (await listed(tk, turn)).usage.requests == 2

    await turn.cancel(by="sam", reason="wrong account")
    await turn.cancel(by="kim")
    await turn.pause(by="kim")
    for state in await turn.state(), await listed(tk, turn), await tk.turn(step.turn).state():
        stop = state.stopping
        assert (stop.action, stop.by, stop.reason) == ("cancel", "sam", "wrong account")
        assert stop.waits_for == "slow to finish"
    assert "by sam" in (await Command("show", turn.id)).out
    assert "cancelling" in (await Command("ps")).out

    slow.release.set()
    await finished(turn, "cancelled")
    assert ((await turn.state()).stopping, (await listed(tk, turn)).stopping) == (None, None)


async def test_a_cancel_of_a_turn_that_waits_for_a_person_waits_for_a_worker(tk, serve):
    bank = Bank()
    worker = await serve(bank.app)
    turn = await tk.session("s").send("Pay")
    await next_ask(turn)
    await worker.aclose()
    assert (await turn.state()).blocked is None

    await tk.session("s").send("Stop", by="sam", if_busy="interrupt")
    for state in await turn.state(), await listed(tk, turn):
        assert (state.stopping.by, state.stopping.waits_for) == ("sam", "a worker")
        assert state.blocked.reason == "no_worker"


async def test_a_cancel_sent_straight_to_temporal_shows_once_a_worker_hears_it(tk, serve, temporal):
    slow = Slow()
    await serve(slow.agent)
    turn = await tk.session("s").send("Go")
    await slow.entered.wait()
    await temporal.get_workflow_handle(turn.id).cancel()
    stop = (await state_when(turn, lambda state: state.stopping)).stopping
    assert (stop.action, stop.by, stop.waits_for) == ("cancel", None, "slow to finish")
    slow.release.set()


async def test_a_pause_is_pending_until_the_turn_stops_and_not_after_a_step(tk, serve):
    slow = Slow()
    model = ScriptedModel(call("slow"), call("slow"), "Done.")
    turn = await tk.session("s").send("Go")
    await turn.pause(by="sam")
    stop = (await turn.state()).stopping
    assert (stop.action, stop.by, stop.waits_for) == ("pause", "sam", "a worker")

    await serve(Agent("clerk", model=model, tools=[slow.tool]))
    for _ in "the model", "the tool":
        ask = await next_ask(turn, "breakpoint")
        assert (await turn.state()).stopping is None
        await turn.pause(by="too late")
        await tk.inbox.resume(ask.id, by="sam", step=True)
    await slow.entered.wait()
    assert (await turn.state()).stopping is None

    await turn.pause(by="kim")
    stop = (await listed(tk, turn)).stopping
    assert (stop.by, stop.waits_for) == ("kim", "slow to finish")
    slow.release.set()
    await next_ask(turn, "breakpoint")
    assert (await turn.state()).stopping is None


async def test_a_pause_that_the_turn_has_heard_stays_pending_behind_an_approval(tk, serve, store):
    await serve(Bank().app)
    turn = await tk.session("s").send("Pay")
    await next_ask(turn)
    await Command("pause", turn.id, "--by", "sam")

    async def heard():
        return (await store.journals.read("s", turn.id)).snapshot.pauses

    await eventually(heard)
    stop = (await turn.state()).stopping
    assert (stop.by, stop.waits_for) == ("sam", "a person's decision")


async def test_a_pause_is_pending_until_each_subagent_has_stopped(tk, serve):
    quick, slow = Slow(), Slow()
    other = Agent("other", model=ScriptedModel(call("slow"), "Done."), tools=[slow.tool])
    calls = [call("delegate_to_clerk", task="A"), call("delegate_to_other", task="B")]
    await serve(Agent("lead", model=ScriptedModel(calls, "Done."), subagents=[quick.agent, other]))
    turn = await tk.session("s").send("Go")
    await quick.entered.wait()
    await slow.entered.wait()
    await turn.pause(by="sam")
    for step in (await turn.state()).running:
        await eventually(partial(has_signal, tk, step.turn))

    quick.release.set()
    await next_ask(turn, "breakpoint")
    assert (await turn.state()).stopping.waits_for == "slow to finish"
    slow.release.set()
    assert (await state_when(turn, lambda state: len(state.asks) == 2)).stopping is None


async def has_signal(tk, turn):
    return any(event.summary == "pause" for event in (await tk.turn(turn).history()).temporal)


async def test_a_read_that_a_cancel_cuts_off_keeps_its_start(tk, serve):
    slow = Slow("read")
    await serve(slow.agent)
    turn = await tk.session("s").send("Go")
    await slow.entered.wait()
    await turn.cancel()
    await finished(turn, "cancelled")
    step = (await turn.steps())[-1]
    assert (step.status, step.started_at < step.ended_at) == ("cancelled", True)
