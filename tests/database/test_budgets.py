"""A tenant's budget stops every kind of model request."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.flows.apps import agent
from tests.support.waiting import finished
from tests.todos.watching import idle, look, looks, write
from turnkeep import Agent, App, Compaction, InvalidInput, Todos, Usage, flow, tool
from turnkeep.core.budgets import budget_of, period_of
from turnkeep.testing import ScriptedModel, call


@pytest.fixture
def database():
    return "sqlite"


async def over_budget(turn):
    state = await finished(turn, "failed")
    assert (state.error_code, state.limit) == ("limit", "budget")
    return state


@pytest.mark.parametrize("database", ["sqlite", "none"])
async def test_earlier_spend_counts_and_a_turn_stops_after_the_request_that_passes_it(tk, serve):
    model = ScriptedModel(*looks(2), "Done.", per_turn=True)
    await serve(Agent("a", model=model, tools=[look]))
    earlier = (await finished(await tk.session("acme/1").send("Go"))).usage.total_tokens
    assert (await tk.budgets.set("acme", tokens=earlier + 1)).spent_tokens == earlier

    stopped = await over_budget(turn := await tk.session("acme/2").send("Go"))
    assert (stopped.usage.requests, len(model.requests)) == (1, 4)
    (budget,) = await tk.budgets.list()
    assert budget.spent_tokens == earlier + stopped.usage.total_tokens
    await finished(await tk.session("acme2/1").send("Go"))
    await tk.budgets.delete("acme")
    await finished(await turn.retry())


async def test_summaries_todo_passes_sub_agents_and_flows_are_stopped_too(tk, serve):
    @tool(effect="read")
    async def spend_all() -> None:
        await tk.budgets.set("acme", tokens=1)

    small, helper = ScriptedModel.using(lambda _: write("done")), agent("helper")

    @flow(uses=[helper])
    async def inner(ctx) -> str:
        return await ctx.run(helper, "Help")

    @flow(uses=[inner])
    async def outer(ctx) -> str:
        return await ctx.call(inner)

    model = ScriptedModel(*["Words. " * 200] * 3, [*looks(4), call("spend_all")])
    options = {"todos": Todos(small), "compaction": Compaction(model=small, window=99_000)}
    await tk.budgets.set("acme", tokens=10**9)
    await serve(App(Agent("a", model=model, tools=[look, spend_all], **options), outer))
    for _ in range(3):
        await finished(await tk.session("acme/1").send("Go"))
    await over_budget(await tk.session("acme/1").send("Go"))
    await idle(tk, "acme/1")
    assert "budget" in (await tk.session("acme/1").compact()).reason
    await over_budget(await tk.session("acme/2").send("Go", agent="outer"))
    assert small.requests == helper.model.requests == []


async def test_a_new_period_starts_from_nothing_and_a_slow_clock_resets_nothing(store):
    monday = datetime(2030, 12, 30, tzinfo=UTC)
    await store.budgets.put(budget_of("t", 1.0, None, "week"))
    for at in monday - timedelta(seconds=1), monday, monday - timedelta(seconds=1):
        await store.budgets.count("t", Usage(cost=0.25), at)
    assert (await store.budgets.get("t", monday + timedelta(days=6))).spent_cost == 0.5
    assert (await store.budgets.get("t", monday + timedelta(days=7))).spent_cost == 0
    assert [str(each.date()) for each in period_of("month", monday)] == ["2030-12-01", "2031-01-01"]


@pytest.mark.parametrize(
    ("given", "way_out"),
    [
        (("acme/", 1, None, "month"), "before the first"),
        (("acme", None, None, "month"), "delete it"),
        (("acme", float("nan"), None, "month"), "from 0 up"),
        (("acme", None, 1.5, "month"), "whole number"),
        (("acme", 1, None, "year"), "day, week, month"),
    ],
)
def test_a_bad_budget_names_the_way_out(given, way_out):
    with pytest.raises(InvalidInput, match=way_out):
        budget_of(*given)
