"""A flow's calls are a turn's calls: each has its effect, its gates and one recorded result."""

import asyncio
from datetime import date
from decimal import Decimal

from pydantic import BaseModel

from tests.app_code.apps import guard
from tests.flows.apps import agent, last_text, parked, paying
from tests.support.waiting import eventually, finished, next_ask
from turnkeep import (
    Agent,
    App,
    Compaction,
    Context,
    Denied,
    FlowContext,
    Limits,
    OutcomeUnknown,
    Reject,
    ResultUnavailable,
    ToolError,
    TurnFailed,
    flow,
    tool,
)
from turnkeep.core.errors import ModelFailure
from turnkeep.testing import ScriptedModel, call


class Plan(BaseModel):
    queries: list[str]


class Order(BaseModel):
    total: Decimal
    due: date


async def test_a_flow_runs_agents_tools_and_flows_with_their_types(tk, serve):
    planner, searcher = (
        agent("planner", lambda _: call("final_result", queries=["a", "b"]), output=Plan),
        agent("searcher"),
    )

    @tool(effect="read")
    def double(order: Order) -> Order:
        return order.model_copy(update={"total": order.total * 2})

    @flow(uses=[double])
    async def price(ctx: FlowContext, total: Decimal, extra: int | None = None) -> Order | None:
        return (
            await ctx.call(double, order=Order(total=total, due=date(2030, 1, 2)))
            if total
            else None
        )

    @flow(uses=[planner, searcher, price])
    async def research(ctx: FlowContext, topic: str) -> dict:
        plan = await ctx.run(planner, topic)
        notes = await asyncio.gather(*(ctx.run(searcher, query) for query in plan.queries))
        order = await ctx.call(price, total=Decimal("0.10000000000000000001"))
        return {
            "notes": notes,
            "year": order.due.year,
            "total": order.total,
            "none": await ctx.call(price, total=0),
        }

    await serve(App(research))
    state = await finished(turn := await tk.session("s").send("wind"))
    assert state.output == {
        "notes": ["searcher(a)", "searcher(b)"],
        "year": 2030,
        "total": "0.20000000000000000002",
        "none": None,
    }
    assert state.usage.requests == 3
    assert [step.is_flow for step in await turn.steps() if step.kind == "model"] == [True] * 5
    typed = await tk.session("s").send(agent="price", args={"total": Decimal(2)})
    assert await typed.output(Order) == Order(total=4, due=date(2030, 1, 2))
    assert (await (await tk.session("s").send("3")).output(Order)).total == 6
    for send, why in (
        ({"args": {"total": "x"}}, "total: Input"),
        ({"agent": "searcher", "args": {}}, "takes text"),
    ):
        state = await finished(await tk.session("s").send(**send), "failed")
        assert (state.error_code, why in state.error) == ("invalid_input", True)


async def test_a_model_calls_a_flow_whose_asks_limits_and_cancel_are_its_turns(tk, serve):
    paid = []
    pay = paying(paid, approval=True)

    @flow(uses=[pay])
    async def instalments(ctx, count: int) -> list[int]:
        """Pay in parts."""
        return [await ctx.call(pay, cents=n) for n in range(count)]

    script = call("instalments", count="many"), call("instalments", count=2), last_text
    model = ScriptedModel(*script[:2], lambda sent: str(last_text(sent)), per_turn=True)
    await serve(Agent("desk", model=model, tools=[instalments], limits=Limits(steps=10)))
    turn = await tk.session("s").send("Go")
    for _ in range(2):
        await tk.inbox.approve((await next_ask(turn)).id, by="ana")
    assert (await finished(turn)).output == "[1, 2]"
    assert "count: Input should be" in str(model.requests[1][-1])
    ask = await next_ask(turn := await tk.session("s").send("Again"))
    await turn.cancel()
    await finished(turn, "cancelled")
    assert ((await tk.turn(ask.turn).state()).status, paid) == ("cancelled", [0, 1])


async def test_each_way_that_a_call_can_end_has_its_own_error(tk, serve):
    def check(ctx, tool, seen):
        if "bar" in str(seen):
            raise Reject("No.")

    @tool(effect="idempotent", approval=lambda args: args["how"] in ("deny", "answer"))
    def work(how: str) -> int:
        if error := {"fail": ToolError("Sold out."), "doubt": TimeoutError()}.get(how):
            raise error
        return {"withhold": "bar", "type": "seven", "object": object()}[how]

    @tool
    def lost() -> int:
        raise OutcomeUnknown

    expected = {
        "fail": ToolError, 5: ToolError, "doubt": OutcomeUnknown,
        "bar": Denied, "deny": Denied, "answer": Denied,
        "withhold": ResultUnavailable, "type": ResultUnavailable, "object": ResultUnavailable,
    }  # fmt: skip
    broken = agent("broken", lambda _: ModelFailure("Down."))

    @flow(uses=[work, lost, broken], guards=[guard(call=check, result=check)])
    async def each(ctx) -> list:
        calls = [
            *(ctx.call(work, how=how) for how in expected),
            ctx.call(lost),
            ctx.run(broken, "Go"),
        ]
        errors = await asyncio.gather(*calls, return_exceptions=True)
        return [*(type(error).__name__ for error in errors), errors[-1].error_code]

    await serve(App(each))
    turn = await tk.session("s").send("Go")
    while not (state := await turn.wait(60)).ended:
        ask = state.asks[0]
        assert ("give its result" in (ask.detail or "")) == (ask.tool == "lost")
        verdict = (
            {"verdict": "resolve", "outcome": "happened"}
            if ask.tool == "lost"
            else {"verdict": ask.args["how"], "text": "7"}
        )
        await tk.inbox.decide(ask=ask.id, by="ana", **verdict)
    assert state.output == [
        *(e.__name__ for e in (*expected.values(), ResultUnavailable, TurnFailed)),
        "model_failure",
    ]
    assert not any(issubclass(e, ToolError) for e in (Denied, OutcomeUnknown, ResultUnavailable))


async def test_children_past_fan_out_wait_and_calls_past_a_batch_do_too(tk, serve):
    running, most = set(), []

    async def respond(sent):
        running.add(text := last_text(sent))
        most.append(len(running))
        await eventually(lambda: len(most) > 1)
        running.remove(text)
        return text

    @tool(effect="read")
    async def square(n: int) -> int:
        return n * n

    worker = agent("worker", respond)

    @flow(uses=[worker, square], limits=Limits(fan_out=2))
    async def many(ctx) -> list:
        texts = await asyncio.gather(*(ctx.run(worker, str(n)) for n in range(5)))
        return [texts, await asyncio.gather(*(ctx.call(square, n=n) for n in range(130)))]

    await serve(App(many))
    state = await finished(await tk.session("s").send("Go"))
    assert (state.output, max(most)) == ([list("01234"), [n * n for n in range(130)]], 2)


async def test_on_a_thread_each_agent_sees_who_said_what(tk, serve):
    @tool(effect="read")
    def look() -> str:
        return "private"

    writer = Agent(
        "writer", model=ScriptedModel(call("look"), "Draft one.", "Draft two."), tools=[look]
    )
    critic = agent("critic", lambda _: call("final_result", queries=["Shorter."]), output=Plan)

    @flow(uses=[writer, critic])
    async def essay(ctx, topic: str) -> str:
        await asyncio.gather(ctx.run(writer, topic, thread="t"), ctx.run(critic, thread="t"))
        await ctx.run(critic, "Apart", thread="other")
        return await ctx.run(writer, thread="t")

    await serve(App(essay))
    assert (await finished(await tk.session("s").send("Cats"))).output == "Draft two."
    (heard,), (apart,) = critic.model.requests
    assert [part.content for part in heard.parts] == [
        "[To writer] Cats",
        "[writer] Draft one.",
        "It is your turn, critic.",
    ]
    assert [part.content for part in apart.parts] == ["Apart"]
    *own, last = writer.model.requests[-1]
    assert (len(own), last.parts[0].content) == (4, '[critic] {"queries": ["Shorter."]}')


async def test_a_threads_summary_is_made_with_its_speakers_names(tk, serve):
    summariser = ScriptedModel.using(lambda _: "The gist.")
    options = {"compaction": Compaction(1000, summariser)}
    pair = [agent(name, lambda _: "word " * 150, **options) for name in ("pro", "con")]

    @flow(uses=pair)
    async def debate(ctx) -> None:
        for speaker in pair * 4:
            await ctx.run(speaker, "Speak.", thread="t")

    await serve(App(debate))
    await finished(await tk.session("s").send("Go"))
    assert all(f"[{name}] word" in str(summariser.requests) for name in ("pro", "con"))
    assert "The gist." in str(pair[1].model.requests[-1][0])


async def test_a_retry_goes_on_in_the_failed_agent_and_repeats_no_call(tk, serve):
    paid, failures = [], [ModelFailure("Down.")] * 2
    pay = paying(paid)
    clerk = Agent(
        "clerk",
        model=ScriptedModel(
            call("pay", cents=2), lambda _: failures.pop() if failures else "Filed."
        ),
        tools=[pay],
    )

    @flow(uses=[pay, clerk])
    async def settle(ctx) -> list:
        started = ctx.now()
        first = await ctx.call(pay, cents=started.microsecond)
        return [first, *await asyncio.gather(ctx.sleep(0), ctx.run(clerk, ctx.turn))]

    await serve(App(settle))
    turn = await tk.session("s").send("Go")
    for _ in range(2):
        state = await finished(turn, "failed")
        assert (state.error_code, "Down." in state.error) == ("flow_error", True)
        turn = await turn.retry()
    assert ((await finished(turn)).output, paid[1:]) == ([1, None, "Filed."], [2])


async def test_a_cancelled_flow_and_a_fork_of_it_make_the_calls_that_never_ran(tk, serve):
    paid = []
    pay = paying(paid, approval=lambda args: args["cents"] > 1)

    @flow(uses=[pay])
    async def twice(ctx) -> list:
        return [await ctx.call(pay, cents=1), await ctx.call(pay, cents=2)]

    await serve(App(twice))
    await next_ask(turn := await tk.session("s").send("Go"))
    await turn.cancel()
    await finished(turn, "cancelled")
    fork = await tk.session("s").fork(to="fork")
    for expected, later in enumerate([await turn.retry(), await fork.send()], 2):
        await tk.inbox.approve((await next_ask(later)).id, by="ana")
        assert (await finished(later)).output == [1, expected]
    assert paid == [1, 2, 2]


async def test_a_flow_whose_code_changed_is_parked_until_it_is_put_back(tk, serve):
    paid = []

    def app(cents):
        pay = paying(paid)

        @flow(uses=[pay])
        async def settle(ctx) -> str:
            await ctx.call(pay, cents=cents)
            return await ctx.ask("Well?")

        return App(settle)

    worker = await serve(app(100))
    ask = await next_ask(turn := await tk.session("s").send("Go"))
    await worker.aclose()
    worker = await serve(app(200))
    await tk.inbox.answer(ask.id, "Fine", by="ana")
    detail = await parked(turn)
    assert 'has pay {"cents":100}\n  the code now calls pay {"cents":200}' in detail
    await worker.aclose()
    await serve(app(100))
    assert ((await finished(turn)).output, paid) == ("Fine", [100])


async def test_a_flow_sees_the_state_that_its_tools_left_and_passes_its_guards(tk, serve):
    class Count(BaseModel):
        n: int = 0

    @tool
    def add(ctx: Context) -> None:
        ctx.state.n += 1

    @flow(uses=[add])
    async def count(ctx, word: str) -> str:
        while ctx.state.n < 2:
            await ctx.call(add)
        return f"{word} {ctx.state.n} {ctx.tenant}"

    checks = guard(
        message=lambda ctx, text: text.replace("x", "y"), answer=lambda ctx, text: text.upper()
    )
    await serve(App(count, state=Count, guards=[checks]))
    assert (await finished(await tk.session("a/1").send(args={"word": "x"}))).output == "Y 2 A"
