from tests.support.bank import TRANSFER, Bank
from tests.support.servers import CONTINUE_AS_NEW_AT
from tests.support.waiting import finished, next_ask
from turnkeep import Agent, Limits, tool
from turnkeep.testing import ScriptedModel, call


async def runs_of(temporal, turn):
    """The history of each of a turn's runs, the newest first."""
    runs, run_id = [], None
    while not runs or run_id:
        history = await temporal.get_workflow_handle(turn.id, run_id=run_id).fetch_history()
        run_id = history.events[
            0
        ].workflow_execution_started_event_attributes.continued_execution_run_id
        runs.append(history.events)
    return runs


async def test_a_long_turn_continues_as_new_and_repeats_nothing(tk, serve, temporal):
    seen = []

    @tool(effect="read")
    async def look(n: int) -> int:
        return n

    @tool
    async def write(n: int) -> int:
        seen.append(n)
        return n

    def reply(messages):
        n = len(messages) // 2
        return [call("write", n=n), *[call("look", n=n)] * 7] if n < 110 else "Done."

    model = ScriptedModel.using(reply)
    await serve(Agent("a", model=model, tools=[look, write], limits=Limits(steps=6000)))
    turn = await tk.session("s").send("Work")
    state = await turn.result(100)
    assert (state.status, state.steps) == ("completed", 991)
    assert seen == list(range(110))
    assert [step.index for step in await turn.steps()] == list(range(991))
    runs = await runs_of(temporal, turn)
    assert len(runs) > 1
    assert max(map(len, runs)) < CONTINUE_AS_NEW_AT + 30


async def test_asks_and_decisions_carry_over_to_each_new_run(tk, serve, temporal):
    bank = Bank([TRANSFER, call("transfer_funds", to="b", cents=2)], "Done.")
    await serve(bank.app, always_renew=True)
    turn = await tk.session("s").send("Pay")
    await next_ask(turn)
    first, second = (await turn.state()).asks
    await tk.inbox.approve(second.id, by="ana", args={"to": "b", "cents": 3})
    await tk.inbox.approve(first.id, by="ana")
    await finished(turn)
    assert bank.transfers == [("acme", 500), ("b", 3)]
    assert len(bank.requests) == 3
    assert len(await runs_of(temporal, turn)) > 3
