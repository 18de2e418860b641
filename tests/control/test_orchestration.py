"""Turns started from a sandboxed workflow, on a Temporal client with its stock converter."""

import secrets

import pytest
from temporalio.client import Client
from temporalio.worker import Worker

from tests.control.orchestrator import Orchestrator
from tests.support.bank import Bank
from tests.support.waiting import eventually, finished, next_ask
from turnkeep.orchestration import TurnResult
from turnkeep.workers import data_converter

LEAVES = {"parent": "leaves"}


@pytest.fixture
async def bank(serve):
    bank = Bank()
    await serve(bank.app)
    return bank


@pytest.fixture
async def start(tk, env, bank):
    """Returns the user's workflow and the turn that it started."""
    client, queue = await Client.connect(env["TEMPORAL_ADDRESS"]), secrets.token_hex(6)

    async def start(**options):
        options = {"session": "s", "text": "Pay", "app": env["TURNKEEP_APP"], **options}
        flow = await client.start_workflow(
            Orchestrator.run, options, id=secrets.token_hex(6), task_queue=queue
        )
        return flow, tk.turn(await eventually(lambda: flow.query(Orchestrator.turn_id)))

    async with Worker(client, task_queue=queue, workflows=[Orchestrator]):
        yield start


async def test_a_workflow_decides_its_turns_ask_and_gets_the_result(tk, bank, start):
    flow, turn = await start(by="flow", labels={"team": "eu"})
    ask = await next_ask(turn, "approval")
    assert [each.id for each in await tk.inbox.list(labels={"team": "eu"})] == [ask.id]
    edit = {"to": "acme", "cents": 100}
    await flow.signal("decide", {"ask": ask.id, "verdict": "approve", "by": "ana", "args": edit})
    result = await flow.result()
    assert (result.status, result.output, result.error) == ("completed", "Done.", None)
    assert result.usage["requests"] == 3
    assert bank.transfers == [("acme", 100)]


async def test_a_workflow_cancels_its_turn(tk, bank, start):
    flow, turn = await start()
    await next_ask(turn)
    await flow.signal("cancel")
    result = await flow.result()
    assert result.status == "cancelled"
    assert result.error == "The turn was cancelled by flow: too late"
    assert (await tk.inbox.list(), bank.transfers) == ([], [])


@pytest.mark.parametrize("how", ["returns", "terminated", "cancelled"])
async def test_a_turn_is_cancelled_cleanly_when_its_parent_closes(tk, bank, start, how):
    flow, turn = await start(labels=LEAVES)
    await next_ask(turn)
    ways = {"terminated": flow.terminate, "cancelled": flow.cancel}
    await (ways[how]() if how in ways else flow.signal("leave"))
    await finished(turn, "cancelled")
    assert (await tk.session("s").messages())[-1].status == "cancelled"
    assert (await tk.inbox.list(), bank.transfers) == ([], [])


@pytest.mark.parametrize("how", ["returns", "cancelled"])
async def test_a_turn_told_to_outlive_its_parent_goes_on(tk, bank, start, how):
    flow, turn = await start(outlive=True, labels=LEAVES if how == "returns" else {})
    ask = await next_ask(turn)
    await (flow.signal("leave") if how == "returns" else flow.cancel())

    async def closed():
        return (await flow.describe()).close_time

    await eventually(closed)
    await tk.inbox.approve(ask.id, by="ana")
    assert (await finished(turn)).output == "Done."
    assert bank.transfers == [("acme", 500)]


async def test_cancelling_a_workflow_that_awaits_its_turn_cancels_both(start):
    flow, turn = await start()
    await next_ask(turn)
    await flow.cancel()
    await finished(turn, "cancelled")

    async def status():
        described = await flow.describe()
        return described.close_time and described.status.name

    assert await eventually(status) == "CANCELED"


async def test_one_name_serves_as_a_list_of_breakpoints(start):
    _, turn = await start(break_on="triage")
    assert (await next_ask(turn, "breakpoint")).agent == "triage"


@pytest.mark.parametrize(
    ("options", "cause"), [({"agent": "nobody"}, "no agent 'nobody'"), ({"text": " "}, "is empty")]
)
async def test_a_bad_request_is_a_failed_result_that_names_the_cause(bank, start, options, cause):
    flow, _ = await start(**options)
    result = await flow.result()
    assert isinstance(result, TurnResult)
    assert (result.status, bank.requests) == ("failed", [])
    assert cause in result.error


async def test_a_terminated_turn_has_the_status_that_the_client_gives(start, temporal):
    flow, turn = await start()
    await next_ask(turn)
    await temporal.get_workflow_handle(turn.id).terminate()
    result = await flow.result()
    assert result.status == (await turn.result()).status == "cancelled"
    assert "terminated" in result.error.lower()


async def test_a_users_own_client_reads_an_encrypted_result(env, monkeypatch):
    monkeypatch.setenv("TURNKEEP_ENCRYPTION_KEYS", "A" * 43 + "=")
    client = await Client.connect(env["TEMPORAL_ADDRESS"], data_converter=data_converter())
    async with Bank(approval=False).app.dev() as tk:
        turn = await tk.session("s").send("Pay")
        assert (await client.get_workflow_handle(turn.id).result())["output"] == "Done."
