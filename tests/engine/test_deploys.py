"""Changed code meets turns that were waiting."""

import asyncio

import pytest

from tests.support.bank import Bank
from tests.support.waiting import eventually, finished, next_ask, results_of
from turnkeep import Agent, App, tool
from turnkeep.testing import ScriptedModel, call


def billing(*tools, name="billing_agent", **options):
    return Agent(name, model=ScriptedModel.using(lambda _: "New."), tools=tools, **options)


@pytest.fixture
async def approved(tk, serve, temporal):
    """A turn whose transfer is approved while no worker is up."""
    worker = await serve(Bank().app)
    turn = await tk.session("s").send("Pay")
    ask = await next_ask(turn)
    await worker.aclose()
    await temporal.get_workflow_handle(turn.id).signal(
        "decide", {"ask": ask.id, "verdict": "approve", "by": "ana"}
    )
    return turn, ask


async def test_a_new_body_prompt_and_model_finish_the_turn(tk, serve, approved):
    @tool(approval=True)
    def transfer_funds(to: str, cents: int) -> str:
        return f"new body: {cents}"

    agent = billing(transfer_funds, instructions="New prompt")
    await serve(agent)
    assert (await finished(approved[0])).output == "New."
    assert (await results_of(tk.session("s")))[-1] == "new body: 500"
    assert agent.model.requests[0][-1].instructions == "New prompt"


async def test_a_schema_that_changes_what_would_run_asks_again(tk, serve, approved):
    turn, first = approved
    ran = []

    @tool(approval=True)
    def transfer_funds(to: str, cents: int, currency: str = "EUR") -> None:
        ran.append(currency)

    await serve(billing(transfer_funds))

    async def new_asks():
        return [ask for ask in await tk.inbox.list() if ask.id != first.id]

    (second,) = await eventually(new_asks)
    assert (second.args["currency"], ran) == ("EUR", [])
    await tk.inbox.approve(second.id, by="ana")
    await finished(turn)
    assert ran == ["EUR"]


async def test_arguments_that_no_longer_fit_go_back_to_the_model(tk, serve, approved):
    @tool
    def transfer_funds(iban: str) -> None:
        raise AssertionError

    await serve(billing(transfer_funds))
    await finished(approved[0])
    assert "iban: Field required" in (await results_of(tk.session("s")))[-1]


async def test_a_missing_tool_is_waited_for_during_a_deploy(tk, serve, approved):
    turn, bank = approved[0], Bank()
    without = await serve(billing(), deploy_tries=1000)

    async def says_why():
        blocked = (await turn.state()).blocked
        return blocked and blocked.reason == "retrying" and "transfer_funds" in blocked.detail

    await eventually(says_why)
    await without.aclose()
    await serve(bank.app)
    await finished(turn)
    assert bank.transfers == [("acme", 500)]


async def test_a_removed_agent_leaves_its_call_unrun_and_the_first_agent_goes_on(
    tk, serve, approved
):
    await serve(App(billing(name="successor")))
    assert (await finished(approved[0])).agent == "successor"
    assert "Not run: there is no tool 'transfer_funds'" in (await results_of(tk.session("s")))[-1]


@pytest.mark.parametrize("effect", ["once", "removed"])
async def test_an_interrupted_idempotent_call_that_may_not_run_again_is_unknown(tk, serve, effect):
    runs = []

    async def put() -> None:
        runs.append(1)
        await asyncio.Event().wait()

    model = ScriptedModel(call("put"), "Done.")
    old = await serve(Agent("a", model=model, tools=[tool(put, effect="idempotent")]), drain=0.1)
    turn = await tk.session("s").send("Put")
    await eventually(lambda: runs)
    await old.aclose()
    await serve(Agent("a", model=model, tools=[put] if effect == "once" else []))
    if effect == "once":
        await next_ask(turn, "unknown_outcome")
    else:
        await finished(turn)
        assert (await turn.steps())[1].status == "unknown"
    assert runs == [1]
