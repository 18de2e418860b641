"""One activity may publish a decision, run a `once` tool and go on, and no promise changes."""

import pytest

from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import finished, next_ask
from turnkeep import Agent, tool
from turnkeep.client import backend_of
from turnkeep.core.turn import protocol
from turnkeep.store import WorkerInfo
from turnkeep.store.journals import Journals
from turnkeep.testing import ScriptedModel, call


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
