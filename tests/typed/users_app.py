"""A user's app, for mypy. A line with an ignore comment is a mistake that mypy must find."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Literal, assert_type

from pydantic import BaseModel, SecretStr
from pydantic_ai.messages import ModelMessage

import turnkeep
from turnkeep import (
    Agent,
    App,
    Approval,
    Ask,
    Context,
    Event,
    FlowContext,
    Guard,
    Receipt,
    Reject,
    Retry,
    TurnFailed,
    TurnState,
    blocking,
    flow,
    tool,
)
from turnkeep.testing import ReplayFixture, Rig, RigFixture, call


@dataclass
class Deps:
    airline: str

    def model_of(self, tenant: str) -> str:
        return f"openai:{tenant}"


class Booking(BaseModel):
    seat: str | None = None


class Outcome(BaseModel):
    moved: bool


@asynccontextmanager
async def deps() -> AsyncIterator[Deps]:
    yield Deps("KLM")


@tool(enabled=lambda ctx: "staff" in ctx.roles, approval=lambda ctx, args: "lead" not in ctx.roles)
async def move(ctx: Context[Deps, Booking], seat: str) -> str:
    await ctx.progress("Asking the airline")
    assert_type(ctx.deps, Deps)
    assert_type(ctx.state, Booking)
    ctx.state.seat = seat
    ctx.state.seat = 1  # type: ignore[assignment]
    ctx.state.saet = seat  # type: ignore[attr-defined]
    ctx.state = Booking()  # type: ignore[misc]
    print(ctx.deps.arline)  # type: ignore[attr-defined]
    print(ctx.tennant)  # type: ignore[attr-defined]
    return tenant_of(ctx) + airline_of(ctx)


def tenant_of(ctx: Context) -> str:
    assert_type(ctx.deps, Any)
    return assert_type(ctx.tenant, str)


def airline_of(ctx: Context[Deps]) -> str:
    assert_type(ctx.state, Any)
    return assert_type(ctx.deps, Deps).airline


@tool(effect="read", approval=lambda args: args["seat"] == "1A")
def look(ctx: Context[Deps], seat: str) -> str:
    ctx.progress({"seat": seat})
    return ctx.deps.airline


@tool
def whoami(ctx: Context) -> str | None:
    return ctx.by


def is_staff(ctx: Context[Deps, Booking]) -> bool:
    return "staff" in ctx.roles


async def policy(ctx: Context[Deps, Booking], args: dict[str, Any]) -> Approval | bool:
    return Approval(quorum=2) if ctx.state.seat else False


@tool(enabled=is_staff, approval=policy)
def hold(seat: str) -> str:
    return seat


async def instructions(ctx: Context[Deps, Booking]) -> str:
    return f"You work for {ctx.deps.airline}."


class NoCards(Guard):
    async def message(self, ctx: Context, text: str) -> str | None:
        return re.sub(r"\d{16}", "[card]", text)

    async def request(self, ctx: Context[Deps], messages: list[ModelMessage]) -> None:
        if len(messages) > 100:
            raise Reject("Too long.")


class Checked(Guard):
    timeout = 5

    def call(self, ctx: Context[Deps, Booking], tool: str, args: dict[str, Any]) -> Approval | None:
        return Approval() if ctx.state.seat else None

    def result(self, ctx: Context, tool: str, text: str) -> str:
        return text.strip()

    def answer(self, ctx: Context[Deps, Booking], output: Outcome) -> None:
        if output.moved and not ctx.state.seat:
            raise Retry("Nothing was moved.")


agent = Agent(
    "desk",
    model=lambda ctx: ctx.deps.model_of(ctx.tenant),
    instructions=instructions,
    tools=[move, look, whoami, hold],
    guards=[Checked()],
    output=Outcome,
)
app = App(agent, deps=deps, state=Booking, guards=[NoCards()])


@tool
def pay(code: SecretStr) -> int:
    return len(code.get_secret_value())


@flow
async def remind(ctx: FlowContext, days: int) -> list[date]:
    await ctx.sleep(timedelta(days=days))
    return [assert_type(ctx.now(), datetime).date()]


@flow(uses=[agent, move, look, pay, remind])
async def rebook(ctx: FlowContext, seat: str) -> Outcome:
    assert_type(await ctx.call(move, seat=seat), str)
    assert_type(await ctx.call(remind, days=1), list[date])
    assert_type(await ctx.call("of_a_toolset"), Any)
    code = await ctx.ask("The code?", secret=True, expires=300)
    both = await asyncio.gather(ctx.call(look, seat=seat), ctx.call(pay, code=code))
    assert_type(both, tuple[str, int])
    assert_type(await ctx.ask("Why?", roles=["staff"]), str)
    assert_type(await ctx.ask("Why?", secret=False), str)
    assert_type(await ctx.ask("Sure?", bool, expires=timedelta(days=1)), bool)
    assert_type(await ctx.ask("Where?", Literal["aisle", "window"]), Literal["aisle", "window"])
    assert_type(await ctx.ask("When?", date | None), date | None)
    assert_type(await ctx.event("moved", Outcome, timeout=60), Outcome)
    assert_type(await ctx.event("seats", list[str]), list[str])
    assert_type(await ctx.event("anything", timeout=60), Any)

    code.upper()  # type: ignore[attr-defined]
    await ctx.sleep("1 day")  # type: ignore[arg-type]
    await ctx.run(move, seat)  # type: ignore[arg-type]
    await ctx.call(agent)  # type: ignore[call-overload]
    await ctx.event("moved", timout=60)  # type: ignore[call-overload]
    print(ctx.deps)  # type: ignore[attr-defined]
    outcome: Outcome = await ctx.run(agent, seat, thread="desk")
    return outcome


flows = App(rebook, Agent("front", model="test", tools=[rebook]), deps=deps, state=Booking)


def wrong_definitions() -> None:
    App(agent, guards=[NoCards])  # type: ignore[list-item]
    App(agent, state=Booking())  # type: ignore[arg-type]
    App(agent, deps=Deps("KLM"))  # type: ignore[arg-type]
    Agent("a", model=lambda ctx: ctx.tennant)  # type: ignore[attr-defined]
    tool(enabled=lambda ctx: ctx.rols)  # type: ignore[attr-defined]
    flow(use=[move])  # type: ignore[call-overload]
    flow(whoami)  # type: ignore[arg-type]
    tool(enabld=is_staff)  # type: ignore[call-overload]


async def with_await(tk: turnkeep.Client) -> None:
    turn = await tk.session("acme/1").send("Move me", roles=["staff"])
    assert_type(await tk.session("acme/1").state(), dict[str, Any])
    assert_type(await turn.output(list[Outcome], timeout=5), list[Outcome])
    assert_type(await turn.output(Outcome | None), Outcome | None)
    assert_type(await turn.output(Literal["yes", "no"]), Literal["yes", "no"])
    try:
        assert_type(await turn.output(Outcome), Outcome)
    except TurnFailed as failed:
        assert_type(failed.state, TurnState)
        assert_type(failed.error_code, str | None)


def without_await() -> None:
    with blocking.dev(app) as tk:
        assert_type(tk, blocking.Client)
        assert_type(tk.app, str)
        session = assert_type(tk.session("acme/1"), blocking.Session)
        turn = assert_type(session.send("Move me", roles=["staff"]), blocking.Turn)
        assert_type(turn.id, str)
        assert_type(turn.wait(5), TurnState)
        assert_type(turn.events(), Iterator[Event])
        assert_type(turn.output(Outcome), Outcome)
        assert_type(turn.output(str, timeout=5), str)
        assert_type(turn.output(Outcome | list[int]), Outcome | list[int])
        assert_type(turn.retry(), blocking.Turn)
        assert_type(session.state(), dict[str, Any])
        assert_type(session.fork(to="acme/2"), blocking.Session)
        assert_type(tk.turn("t"), blocking.Turn)
        assert_type(tk.turns.find("t"), blocking.Turn)
        assert_type(tk.turns.list("waiting"), list[TurnState])
        assert_type(tk.sessions.list()[0].entries, int)
        assert_type(tk.inbox.list(), list[Ask])
        assert_type(tk.inbox.approve("a", by="ana"), Receipt)
        assert_type(tk.tokens.create("ana", roles=["end_user"], prefix="acme/"), str)

        tk.sesion("s")  # type: ignore[attr-defined]
        session.sned("Hi")  # type: ignore[attr-defined]
        session.send("Hi", kye="k")  # type: ignore[call-arg]
        session.send("Hi", if_busy="wait")  # type: ignore[arg-type]
        turn.reslt()  # type: ignore[attr-defined]
        turn.events(aftr="1")  # type: ignore[call-arg]
        print(turn.output(Outcome).movd)  # type: ignore[attr-defined]
        tk.inbox.aprove("a", by="ana")  # type: ignore[attr-defined]
        tk.inbox.approve("a")  # type: ignore[call-arg]
        tk.inbox.decide(ask="a", verdict="deny", by="ana", reson="No.")  # type: ignore[call-arg]
        tk.turns.list("wating")  # type: ignore[arg-type]
        tk.sessions.list(prefx="acme/")  # type: ignore[call-arg]


def in_a_test(turnkeep_rig: RigFixture, turnkeep_replay: ReplayFixture) -> None:
    rig = turnkeep_rig(app, models={"desk": [call("move", seat="1A"), "Done."]}, deps=Deps("BA"))
    assert_type(rig, Rig)
    turn = assert_type(rig.send("Move me", session="acme/1", roles=["staff"]), blocking.Turn)
    assert_type(rig.approve(turn, args={"seat": "2B"}), Ask)
    assert_type(rig.answer(turn, "Aisle.", by="sam"), Ask)
    assert_type(rig.resume(turn, step=True), Ask)
    assert_type(rig.answer(rig.send(args={"seat": "1A"}), Outcome(moved=True)), Ask)
    rig.notify(turn, "moved", Outcome(moved=True), key="delivery-1")
    rig.skip_sleep(turn)
    assert_type(rig.wait(turn).waiting_for, str | None)
    assert_type(rig.result(turn), TurnState)
    assert_type(rig.client, blocking.Client)
    turnkeep_replay(app, "moved.json", deps=deps, roles=["staff"])

    turnkeep_rig(app, modls={})  # type: ignore[call-arg]
    turnkeep_replay(app, "moved.json", aproved=["move"])  # type: ignore[call-arg]
    rig.send("Hi", rols=["staff"])  # type: ignore[call-arg]
    rig.approve(turn, arg={})  # type: ignore[call-arg]
    rig.resolve(turn, "hapened")  # type: ignore[arg-type]
    rig.result(turn.id)  # type: ignore[arg-type]
