"""One activity may publish a decision, run a `once` tool and go on, and no promise changes."""

import asyncio

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from tests.engine.test_long_turns import runs_of
from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import eventually, finished, next_ask, results_of
from turnkeep import Agent, ToolError, tool
from turnkeep.activities import heartbeats, joined
from turnkeep.client import backend_of
from turnkeep.core.turn import protocol
from turnkeep.store import WorkerInfo
from turnkeep.store.journals import Journals
from turnkeep.testing import ScriptedModel, call
from turnkeep.workflows.turn import TurnWorkflow


async def activities_of(temporal, turn):
    """Each one's name, and whether Temporal may attempt it only once."""
    handle = temporal.get_workflow_handle(turn.id)
    await handle.result()
    return [
        (scheduled.activity_type.name, scheduled.retry_policy.maximum_attempts == 1)
        async for event in handle.fetch_history_events()
        if (scheduled := event.activity_task_scheduled_event_attributes).activity_id
    ]


@pytest.mark.parametrize("verb", ["approve", "deny"])
async def test_only_an_activity_that_may_run_the_tool_is_attempted_once(tk, serve, temporal, verb):
    await serve(Bank(TRANSFER, "Done.").billing)
    turn = await tk.session("s").send("Pay")
    await getattr(tk.inbox, verb)((await next_ask(turn)).id, by="ana")
    assert await activities_of(temporal, turn) == [
        (protocol.ADVANCE, False),
        (protocol.PUBLISH, False),
        (protocol.ADVANCE, verb == "approve"),
    ]


async def test_the_decision_is_on_record_before_the_tool_runs(tk, serve):
    @tool(approval=True)
    async def pay() -> list[str]:
        return [record.by for record in await tk.inbox.audit()]

    model = ScriptedModel(call("pay"), lambda messages: str(messages[-1].parts[0].content))
    await serve(Agent("a", model=model, tools=[pay]))
    turn = await tk.session("s").send("Pay")
    await tk.inbox.approve((await next_ask(turn)).id, by="ana")
    assert (await finished(turn)).output == "['ana']"


async def test_beside_a_worker_of_0_1_0_the_history_is_one_that_it_can_replay(
    tk, store, serve, temporal
):
    queue = backend_of(tk).task_queue
    await store.workers.report(WorkerInfo(id="old", task_queue=queue, agents=["billing_agent"]))
    await serve(Bank(TRANSFER, "Done.", approval=False).billing)
    turn = await tk.session("s").send("Pay")
    names = [name for name, _ in await activities_of(temporal, turn)]
    assert names == [protocol.ADVANCE, protocol.RUN_ONCE, protocol.ADVANCE]


@pytest.mark.parametrize("stop", ["pause", "cancel"])
async def test_a_stop_sent_before_the_tool_returns_comes_before_the_next_step(
    tk, serve, monkeypatch, stop
):
    # The workflow's own word of it is always slower than the tool.
    monkeypatch.setattr("turnkeep.store.journals.Journals.publish", _only_asks())

    @tool
    async def pay() -> str:
        await getattr(turn, stop)()
        return "paid"

    model = ScriptedModel(call("pay"), "Done.")
    turn = await tk.session("s").send("Pay")
    await serve(Agent("a", model=model, tools=[pay]))
    status = (await turn.wait(60)).status
    assert (status, len(model.requests)) == ({"pause": "waiting", "cancel": "cancelled"}[stop], 1)


def _only_asks():
    publish = Journals.publish
    return lambda journals, claim, asks, *_: publish(journals, claim, asks, 0, False)


async def test_a_late_success_of_an_earlier_attempt_beats_the_failure_of_its_retry(
    tk, store, serve, monkeypatch
):
    loop, retried, first_is_kept = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
    end, runs = store.attempts.end, []

    async def noting(*args):
        await end(*args)
        first_is_kept.set()

    @tool(timeout=1)
    def pay() -> str:
        runs.append(1)
        if len(runs) == 1:
            asyncio.run_coroutine_threadsafe(retried.wait(), loop).result()
            return "paid"
        loop.call_soon_threadsafe(retried.set)
        asyncio.run_coroutine_threadsafe(first_is_kept.wait(), loop).result()
        raise ToolError("A payment with this key is in progress.")

    monkeypatch.setattr(store.attempts, "end", noting)
    await serve(Agent("a", model=ScriptedModel(call("pay"), "Done."), tools=[pay]))
    turn = await tk.session("s").send("Pay")
    await tk.inbox.resolve((await next_ask(turn)).id, by="ana", outcome="retry")
    await finished(turn)
    assert await results_of(tk.session("s")) == ["paid"]


async def test_a_continued_run_that_a_worker_of_0_1_0_wrote_replays(
    tk, serve, temporal, monkeypatch
):
    carried_state = TurnWorkflow._carried_state

    def as_released(self, fields):
        if state := carried_state(self, fields):
            state.may_join, self._may_join = False, lambda _: False
        return state

    with monkeypatch.context() as patches:
        patches.setattr(TurnWorkflow, "_carried_state", as_released)
        await serve(Bank(TRANSFER, "Done.", approval=False).billing, always_renew=True)
        turn = await tk.session("s").send("Pay")
        await temporal.get_workflow_handle(turn.id).result()
    replayer = Replayer(
        workflows=[TurnWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=temporal.data_converter,
    )
    for events in await runs_of(temporal, turn):
        await replayer.replay_workflow(WorkflowHistory(turn.id, events))


async def test_a_pause_that_is_over_costs_later_calls_nothing(tk, serve, temporal):
    turn = await tk.session("s").send("Pay")
    await turn.pause()
    await serve(Bank(TRANSFER, "Done.").billing)
    await tk.inbox.resume((await next_ask(turn, "breakpoint")).id, by="ana")
    await tk.inbox.approve((await next_ask(turn, "approval")).id, by="ana")
    assert [is_once for _, is_once in await activities_of(temporal, turn)].count(True) == 1


async def test_temporal_keeps_word_of_an_approved_call_for_as_long_as_it_runs(
    tk, serve, temporal, monkeypatch
):
    advance, seen = joined.advance, []

    async def slow(worker, args, *rest):
        result = await advance(worker, args, *rest)
        if args.publication and not seen:
            # The SDK holds the second back, and sends it later.
            for _ in range(2):
                heartbeats._current.get()._beat()
                await asyncio.sleep(0.3)
        return result

    @tool(approval=True)
    async def pay() -> str:
        for _ in range(30):
            raw = (await temporal.get_workflow_handle(turn.id).describe()).raw_description
            seen.append(bool(raw.pending_activities[0].heartbeat_details.payloads))
            await asyncio.sleep(0.05)
        return "paid"

    monkeypatch.setattr(joined, "advance", slow)
    await serve(Agent("a", model=ScriptedModel(call("pay"), "Done."), tools=[pay]))
    turn = await tk.session("s").send("Pay")
    await tk.inbox.approve((await next_ask(turn)).id, by="ana")
    await finished(turn)
    # An activity that does not apply the approval needs no word: a timeout alone means "lost".
    assert len(set(seen)) == 1


@pytest.mark.parametrize("where", ["before the tool", "after the tool"])
async def test_a_shutdown_outside_the_tool_is_no_death_and_leaves_no_doubt(
    tk, serve, monkeypatch, caplog, where
):
    bank, reached = Bank(TRANSFER, "Done."), asyncio.Event()
    worker = await serve(bank.billing, drain=0.1)
    turn = await tk.session("s").send("Pay")
    ask = await next_ask(turn)

    async def outlast_the_drain(*_):
        reached.set()
        await asyncio.Future()

    step = "Driver._validate" if where == "before the tool" else "call_model"
    with monkeypatch.context() as patches:
        patches.setattr(f"turnkeep.activities.advance.driver.{step}", outlast_the_drain)
        await tk.inbox.approve(ask.id, by="ana")
        await reached.wait()
        await worker.aclose()
    await serve(bank.billing)
    state = await eventually(lambda: _settled(turn))
    assert (state.status, len(bank.transfers)) == ("completed", 1)
    assert "died or froze" not in caplog.text


async def _settled(turn):
    state = await turn.state()
    return (state.ended or any(ask.kind == "unknown_outcome" for ask in state.asks)) and state


@pytest.mark.parametrize("how", ["set_breakpoints", "signal", "Temporal's cancel"])
async def test_a_stop_that_leaves_no_note_in_redis_comes_before_the_next_step(
    tk, serve, temporal, how
):
    ran = []

    @tool
    async def pay() -> None:
        handle = temporal.get_workflow_handle(turn.id)
        if how == "set_breakpoints":
            await turn.set_breakpoints(["put"])
        else:
            await (handle.signal(protocol.CANCEL) if how == "signal" else handle.cancel())

    @tool(effect="idempotent")
    async def put() -> None:
        ran.append("put")

    model = ScriptedModel([call("pay"), call("put")], "Done.")
    turn = await tk.session("s").send("Pay")
    await serve(Agent("a", model=model, tools=[pay, put]))
    await turn.wait(60)
    assert not ran
