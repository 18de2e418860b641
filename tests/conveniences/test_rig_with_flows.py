"""Flows on the rig, and their sessions as regression tests and as replays."""

import asyncio
from datetime import date, timedelta

import pytest
from pydantic import BaseModel, SecretStr

import turnkeep
from tests.flows.apps import agent
from turnkeep import Agent, App, InvalidInput, Settings, TurnFailed, flow, tool
from turnkeep.testing import Rig, ScriptedModel, call
from turnkeep.testing.regression import differences
from turnkeep.testing.replay import replay
from turnkeep.transcripts import read_messages

DAY = timedelta(days=1)


class Trip(BaseModel):
    to: str
    on: date


TRIP = Trip(to="Oslo", on=date(2030, 1, 2))


def travel(price=5):
    @tool(approval=True)
    def book(trip: Trip) -> int:
        return price

    @tool
    def confirm(code: SecretStr) -> bool:
        return code.get_secret_value() == "314159"

    @flow
    async def ticket(ctx) -> Trip | None:
        await ctx.sleep(DAY)
        try:
            await ctx.event("upgrade", timeout=DAY)
        except TimeoutError:
            return await ctx.event("issued", Trip)

    guide, broken = agent("guide"), Agent("broken", model=ScriptedModel(RuntimeError("Down.")))

    @flow(uses=[book, confirm, ticket, guide, broken])
    async def trip(ctx, who: str, seats: int) -> list:
        wanted = await ctx.ask("Where to?", Trip)
        paid = await ctx.call(book, trip=wanted)
        confirmed = await ctx.call(confirm, code=await ctx.ask("The code?", secret=True))
        issued, tip, failure, extra = await asyncio.gather(
            ctx.call(ticket),
            ctx.run(guide, who, thread=ctx.turn),
            ctx.run(broken, who),
            ctx.event("extra"),
            return_exceptions=True,
        )
        try:
            await ctx.event("review", timeout=DAY)
        except TimeoutError:
            failed = isinstance(failure, TurnFailed)
            return [paid * seats, confirmed, issued.on.year, tip, failed, extra["bags"]]

    return App(trip)


def test_a_flow_runs_on_the_rig_and_its_session_is_a_regression_test(env):
    settings = Settings.from_env()
    with Rig(travel(), settings, timeout=20) as rig:
        turn = rig.send(args={"who": "Ana", "seats": 2}, delay=DAY)
        with pytest.raises(AssertionError, match=r"its due time.*Use rig\.skip_sleep"):
            rig.ask(turn)
        rig.skip_sleep(turn)
        with pytest.raises(InvalidInput, match="fit in JSON"):
            rig.answer(turn, object())
        rig.answer(turn, TRIP)
        with pytest.raises(AssertionError, match=r"no sleep or timeout.*approval of book"):
            rig.skip_sleep(turn)
        rig.approve(turn)
        rig.answer(turn, SecretStr("314159"))
        assert {wait.event for wait in rig.wait(turn).waits} == {"extra", None}
        rig.skip_sleep(turn)
        rig.skip_sleep(turn)
        rig.notify(turn, "extra", {"bags": 3})
        with pytest.raises(AssertionError, match=r"waits for event issued\. Use rig\.notify\."):
            rig.result(turn)
        rig.notify(turn, "issued", TRIP)
        assert [wait.event for wait in rig.wait(turn).waits] == ["review"]
        rig.skip_sleep(turn)
        assert rig.result(turn).output == [10, True, 2030, "guide(Ana)", True, 3]
        export = rig.client.session("test").export("turnkeep")

    with pytest.raises(InvalidInput, match=r"confirm was given a secret.*recorded="):
        differences(travel(), export, settings, approved=["book"])
    diff = differences(travel(6), export, settings, approved=["book"], recorded=["confirm"])
    assert [line for line in diff.splitlines()[2:] if line[0] in "+-"] == [
        "-book returns (ok): 5",
        "+book returns (ok): 6",
        '-trip says: [10,true,2030,"guide(Ana)",true,3]',
        '+trip says: [12,true,2030,"guide(Ana)",true,3]',
    ]

    async def replayed():
        async with turnkeep.connect() as tk:
            return await replay(tk, read_messages(export))

    done = asyncio.run(replayed())
    assert (done.completed, done.calls, done.warnings) == (True, 9, [])


def test_a_flow_as_a_tool_and_calls_in_another_order_are_no_difference(env):
    words, echo = ["a", "b"], agent("echo")

    @flow(uses=[echo])
    async def both(ctx) -> dict[str, str]:
        await ctx.sleep(0.05)
        said = await asyncio.gather(*(ctx.run(echo, word) for word in words))
        return dict(sorted(zip(words, said, strict=True)))

    app = App(Agent("boss", model=ScriptedModel(call("both"), "Done."), tools=[both]))
    with pytest.raises(InvalidInput, match="both is a flow, so it has no model"):
        Rig(app, Settings.from_env(), models={"both": ["Hi."]})
    with Rig(app, Settings.from_env(), timeout=20) as rig:
        assert rig.result(rig.send("Go")).output == "Done."
        assert rig.result(rig.send(agent="both", args={})).output["b"] == "echo(b)"
        export = rig.client.session("test").export("turnkeep")
    words.reverse()
    assert differences(app, export, Settings.from_env()) == ""
