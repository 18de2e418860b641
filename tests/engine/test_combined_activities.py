"""One activity may publish a decision, run a `once` tool and go on, and no promise changes."""

import asyncio

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from tests.engine.test_long_turns import runs_of
from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import eventually, finished, next_ask, results_of
from turnkeep import Agent, ToolError, tool
from turnkeep.activities import combined, heartbeats
from turnkeep.client import backend_of
from turnkeep.core.turn import protocol
from turnkeep.store import WorkerInfo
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
            state.may_combine, self._may_combine = False, lambda _: False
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


async def test_after_a_slow_approval_the_tool_gets_an_activity_of_its_own(
    tk, serve, temporal, monkeypatch
):
    """The SDK holds heartbeats back, and a late one would erase the word that the tool may begin."""
    advance = combined.advance

    async def beating(*args):
        heartbeats._current.get()._beat()
        return await advance(*args)

    monkeypatch.setattr(combined, "advance", beating)
    await serve(Bank(TRANSFER, "Done.").billing)
    turn = await tk.session("s").send("Pay")
    await tk.inbox.approve((await next_ask(turn)).id, by="ana")
    assert (await activities_of(temporal, turn))[2:] == [(protocol.ADVANCE, True)] * 2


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


@pytest.mark.parametrize("how", ["cancel", "pause", "set_breakpoints", "Temporal's cancel"])
async def test_a_stop_sent_before_the_tool_returns_comes_before_the_next_step(
    tk, serve, temporal, how
):
    ran = []

    @tool
    async def pay() -> None:
        if how == "Temporal's cancel":
            await temporal.get_workflow_handle(turn.id).cancel()
        else:
            await getattr(turn, how)(*[["put"]] * (how == "set_breakpoints"))

    @tool(effect="idempotent")
    async def put() -> None:
        ran.append("put")

    model = ScriptedModel([call("pay"), call("put")], "Done.")
    turn = await tk.session("s").send("Pay")
    await serve(Agent("a", model=model, tools=[pay, put]))
    await turn.wait(60)
    assert not ran
