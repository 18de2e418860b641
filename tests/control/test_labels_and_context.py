import pytest

from tests.support.waiting import finished, next_ask
from turnkeep import Agent, Context, InvalidInput, TooLarge, tool
from turnkeep.testing import ScriptedModel, call


async def test_context_reaches_tools_instructions_and_sub_agents_but_not_the_model(tk, serve):
    seen = []

    @tool(approval=True)
    def peek(ctx: Context) -> None:
        seen.append((ctx.context, ctx.labels, ctx.by))

    helper = Agent("helper", model=ScriptedModel(call("peek"), "Seen."), tools=[peek])
    model = ScriptedModel(call("delegate_to_helper", task="Peek"), "Done.")
    await serve(
        Agent("boss", model=model, subagents=[helper], instructions=lambda ctx: ctx.context["tier"])
    )
    context, labels = {"tier": "gold", "secret": [None, {}]}, {"team": "x"}
    turn = await tk.session("s").send("Go", by="sam", context=context, labels=labels)
    await tk.inbox.approve((await next_ask(turn)).id, by="ana")
    await finished(turn)
    assert seen == [(context, labels, "sam")]
    assert model.requests[-1][-1].instructions == "gold"
    assert "secret" not in str([model.requests, helper.model.requests])


async def test_turns_and_asks_filter_by_every_label_given(tk, serve):
    @tool(approval=True)
    def act() -> None:
        pass

    await serve(Agent("a", model=ScriptedModel(call("act")), tools=[act]))
    sets = [{"team": "a:b", "env": "prod"}, {"team": "a:b"}, {"team:a": "b"}, {}]
    turns = [await tk.session(f"s{n}").send("Go", labels=each) for n, each in enumerate(sets)]
    for turn in turns:
        await next_ask(turn)
    for labels, count in (sets[1], 2), (sets[0], 1), ({"team": "c"}, 0):
        wanted = {turn.id for turn in turns[:count]}
        assert {state.id for state in await tk.turns.list(labels=labels)} == wanted
        assert {s.id for s in await tk.turns.list("waiting", labels=labels)} == wanted
        assert {ask.turn for ask in await tk.inbox.list(labels=labels)} == wanted


async def test_context_must_be_small_plain_json(tk):
    with pytest.raises(InvalidInput, match="plain JSON"):
        await tk.session("s").send("Go", context={"db": object()})
    with pytest.raises(TooLarge, match="Pass ids"):
        await tk.session("s").send("Go", context={"blob": "x" * 70_000})
