"""Reports, against a count that is made from what the models were asked."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from tests.cli.driving import Command
from tests.database.support import also_with_none, archive, on_sqlite, requests
from tests.operations.support import approved, delegating
from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from tests.todos.watching import idle, look
from turnkeep import Agent, App, Compaction, InvalidInput, Todos, Usage, tool
from turnkeep.client import backend_of
from turnkeep.core.messages import Charge
from turnkeep.core.reports.queries import Period
from turnkeep.core.reports.rows import Deletion, TurnSpend
from turnkeep.sql.totals import split
from turnkeep.testing import ScriptedModel, call


class Provider:
    """Answers at random, and logs each request's tenant, agent, model and tokens."""

    def __init__(self):
        self.log, self.random = [], random.Random(1)

    def model(self, agent, name, *calls, text="Done."):
        def choose(ctx):
            def respond(messages, info):
                tokens, picked = self.random.randrange(1, 999), self.random.choice([None, *calls])
                self.log.append(
                    {"tenant": ctx.tenant, "agent": agent, "model": name, "tokens": tokens}
                )
                parts = (
                    [ToolCallPart(*picked)] * self.random.randint(1, 3)
                    if picked
                    else [TextPart(text)]
                )
                return ModelResponse(
                    parts, usage=RequestUsage(input_tokens=tokens), model_name=name
                )

            return FunctionModel(respond, model_name=name)

        return choose

    def tokens_by(self, field):
        totals = Counter()
        for request in self.log:
            totals[request[field]] += request["tokens"]
        return totals


@also_with_none
async def test_usage_equals_the_providers_log(tk, serve, database):
    @tool(approval=True)
    def pay() -> None: ...

    provider, reading = Provider(), ("look", {"path": "a"})
    helper = Agent("helper", model=provider.model("helper", "small", ("pay", {})), tools=[pay])
    second = Agent("second", model=provider.model("second", "large", reading), tools=[look])
    steps = reading, reading, ("delegate_to_helper", {"task": "Help"}), ("handoff_to_second", {})
    first = Agent(
        "first",
        model=provider.model("first", "large", *steps),
        tools=[look],
        subagents=[helper],
        handoffs=[second],
        todos=Todos(provider.model("first", "todo")),
        compaction=Compaction(
            model=provider.model("first", "summary", reading, text="Short."), window=99_000
        ),
    )
    await serve(App(first))
    sessions = [f"{tenant}{n}" for tenant in ("acme/", "é%_/", "") for n in range(3)]
    for session in sessions:
        for _ in range(3):
            turn = await tk.session(session).send(
                "Go on. " * 50, agent="first", labels={"s": session}
            )
            if (await turn.wait()).asks:
                break  # Its sub-agent stays open.
        else:
            await tk.session(session).fork(to=f"{session}-fork")
            await tk.session(session).compact()
        await idle(tk, session)
    assert await tk.inbox.list()
    assert set(provider.tokens_by("model")) == {"small", "large", "todo", "summary"}

    async def tokens_by(field):
        return {row.key: row.usage.input_tokens for row in await tk.reports.usage(group_by=field)}

    for field in "tenant", "agent", "model":
        assert await tokens_by(field) == provider.tokens_by(field)
    total = provider.tokens_by("model").total()
    assert (
        sum((await tokens_by("day")).values())
        == sum((await tokens_by("label:s")).values())
        == total
    )
    if database != "none":
        busy = {info.id for info in await tk.sessions.list() if info.open_turn}
        first, second, *_ = (each for each in sessions if each not in busy)
        await archive(tk, first)
        await tk.session(second).delete()
        assert await tokens_by("tenant") == provider.tokens_by("tenant")


@also_with_none
async def test_turns_and_the_audit_are_filtered(tk, serve):
    await serve(Bank().app)
    paid = await approved(tk, "a/1", f"{'x' * 3000} 100%_Straße\0 '; -- İz")
    middle = datetime.now(UTC)
    waiting = await tk.session("b/1").send("Pay 100", agent="billing_agent", labels={"k": "v"})
    await next_ask(waiting)

    async def found(*args, **filters):
        return [state.id for state in await tk.turns.list(*args, **filters)]

    assert await found(agent="billing_agent") == [paid.id, waiting.id]
    assert await found(agent="billing_agent", limit=1, after=paid.id) == [waiting.id]
    assert await found(agent="billing_agent", newest_first=True, limit=1) == [waiting.id]
    assert await found(agent="triage") == await found(tool="transfer_funds") == [paid.id]
    assert await found(until=middle) == await found(search="done.") == [paid.id]
    assert await found(since=middle) == await found("waiting", search="100") == [waiting.id]
    assert await found(since=date(2000, 1, 1), labels={"k": "v"}) == [waiting.id]
    assert await found(search="100", session="a/1") == [paid.id]
    for text in "%", "_STRASSE\0", "'; -- iz":
        assert await found(search=text) == [paid.id]
    for text in "1_0", "pay%100", "z\ndone", "\\", "\ud800":
        assert await found(search=text) == []
    assert (await tk.turns.list(since=middle))[0].asks
    await tk.inbox.deny((await next_ask(waiting)).id, by="bob")
    await finished(waiting)
    ana, bob = await tk.inbox.audit()
    assert await tk.inbox.audit(by="ana") == await tk.inbox.audit(until=middle) == [ana]
    assert await tk.inbox.audit(since=middle) == [bob]
    assert await tk.inbox.audit(after=ana.id, tool="transfer_funds") == [bob]
    assert await tk.inbox.audit(tool="balance") == []


@also_with_none
async def test_a_confined_credential_sees_only_its_own_rows(tk, serve, caller):
    await serve(delegating()[0])
    for session in "acme/u1", "acme/u2", "acme", "ACME/u1", "acme2/u1":
        await approved(tk, session)
    await tk.budgets.set("acme", cost=1)
    await tk.budgets.set("acme2", cost=1)
    for prefix, usage, budgets in [
        ("acme/", {"acme": 8}, 1),
        ("acme/u1", {"acme": 4}, 0),
        ("acme", {"": 4, "acme": 8, "acme2": 4}, 2),
        ("a%", {}, 0),
        ("/", {}, 0),
    ]:
        http, sessions = await caller("vic", "admin", prefix=prefix), sum(usage.values()) // 4
        rows = (await http.get("/usage?since=2000-01-01T00:00+01:00")).json()
        assert {row["key"]: row["usage"]["requests"] for row in rows} == usage
        for path in "/turns?tool=transfer_funds", "/turns?search=paid", "/audit?by=ana":
            assert len((await http.get(path)).json()) == sessions
        overview = (await http.get("/overview")).json()
        assert sum(overview["turns_by_status"].values()) == sessions
        assert sum(bar["count"] for bar in overview["waits"]["histogram"]) == sessions
        assert [spend["turns"] for spend in overview["spend_by_agent"]] == [sessions] * 2 * bool(
            usage
        )
        assert (await http.get("/usage?snce=2030-01-01")).status_code == 422
        assert len((await http.get("/budgets")).json()) == budgets
        assert (await http.delete("/budgets?tenant=acme")).status_code == 403


async def test_any_period_counts_each_request_once(tk):
    start, rng = datetime(2030, 1, 30, tzinfo=UTC), random.Random(2)
    times = [start + timedelta(minutes=20 * n) for n in range(300)]
    about = {"kind": "model", "agent": "a", "model": "m", "usage": Usage(requests=1)}
    charges = [Charge(id=str(n), at=at, **about) for n, at in enumerate(times)]
    spend = Deletion(spend=[TurnSpend(turn_key="k", tenant="t", labels={}, charges=charges)])
    sql = await backend_of(tk).database.sql()
    for _ in range(2):
        await sql.connection.write(lambda tx: sql.writer(tx).apply_deletion("root", spend))
    for _ in range(20):
        since, until = sorted(start + timedelta(minutes=10 * rng.randrange(600)) for _ in range(2))
        days = Counter(str(at.date()) for at in times if since <= at < until)
        assert await requests(tk, "day", since=since, until=until) == days


moments = st.datetimes(datetime(2030, 1, 1), datetime(2030, 1, 5), timezones=st.just(UTC))  # noqa: DTZ001


@given(moments, moments)
@settings(derandomize=True, max_examples=50)
def test_a_period_is_split_with_no_gap(one, other):
    at, until = sorted([one, other])
    for span, part in split(Period(at, until), ["day", "hour"]):
        assert part.since == at
        assert span or part.until - at < timedelta(hours=2)
        at = part.until
    assert at == until


@on_sqlite
async def test_bad_questions_name_the_way_out(tk):
    for ask, way_out in [
        (lambda: tk.reports.usage(group_by="label:"), "label:NAME"),
        (lambda: tk.reports.usage("2030-01-01"), "Give a date"),
        (lambda: tk.turns.list(since=datetime(2030, 1, 1)), "time zone"),  # noqa: DTZ001
        (lambda: tk.inbox.audit(since=date(2031, 1, 1), until=date(2030, 1, 1)), "Swap"),
        (lambda: tk.turns.list(search="z" * 100_000), "less of it"),
        (lambda: tk.turns.list(tool=look), "Give text"),
    ]:
        with pytest.raises(InvalidInput, match=way_out):
            await ask()


@on_sqlite
async def test_the_command_line_has_usage_search_and_budgets(tk, serve):
    await serve(Agent("a", model=ScriptedModel(call("look", path="x"), "Found it."), tools=[look]))
    turn = await tk.session("acme/1").send("Where?")
    await finished(turn)
    assert (await Command("usage", "--since", "1d", "--json")).json[0]["usage"]["requests"] == 2
    assert "(total)" in (await Command("usage", "--group-by", "agent")).out
    assert [t["id"] for t in (await Command("search", "FOUND", "--json")).json] == [turn.id]
    assert (await Command("search", "found", "--until", "2000-01-01", "--json")).json == []
    assert (await Command("ps", "--tool", "pay", "--json")).json == []
    await Command("budget", "set", "acme", "--tokens", "5000")
    assert "of 5,000" in (await Command("budget", "list")).out
    assert [(await Command("budget", "delete", "acme")).status for _ in range(2)] == [0, 1]


@also_with_none
async def test_the_audit_record_pages_from_the_newest_back(tk, serve, database):
    await serve(delegating()[0])
    for session in "a", "b", "a", "c":
        await approved(tk, session)
    if database != "none":
        await archive(tk, "b")
    for filters, count in ({}, 4), ({"by": "ana"}, 4), ({"session": "a"}, 2):
        found, after = [], None
        while page := await tk.inbox.audit(limit=1, after=after, newest_first=True, **filters):
            found, after = found + page, page[0].id
        assert found == (await tk.inbox.audit(**filters))[::-1]
        assert len(found) == count
