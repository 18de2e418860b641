"""The rig and the regression check, for an app with dependencies, state, guards and roles."""

import inspect
from contextlib import asynccontextmanager
from typing import get_type_hints
from unittest.mock import MagicMock
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field

from turnkeep import (
    Agent,
    App,
    Context,
    Decision,
    Guard,
    InvalidInput,
    Reject,
    Retry,
    Session,
    Settings,
    ask_user,
    tool,
)
from turnkeep.client.inbox import DecisionFields, Inbox
from turnkeep.testing import Rig, call, options
from turnkeep.testing.regression import differences


@pytest.mark.parametrize(
    ("typed", "function", "given"),
    [
        (options.SendOptions, Session.send, "text"),
        (options.ApproveOptions, Inbox.approve, "ask_id"),
        (options.DenyOptions, Inbox.deny, "ask_id"),
        (options.Decider, Inbox.answer, "ask_id text"),
        (options.ResolveOptions, Inbox.resolve, "ask_id outcome"),
        (options.ResumeOptions, Inbox.resume, "ask_id"),
        (options.RigOptions, Rig.__init__, "app settings"),
        (options.ReplayOptions, differences, "app export settings"),
    ],
)
def test_the_typed_options_are_those_of_the_function_that_gets_them(typed, function, given):
    hints = get_type_hints(function)
    names = inspect.signature(function).parameters.keys() - {"self", *given.split()}
    assert get_type_hints(typed) == {name: hints[name] for name in names}


def test_the_typed_fields_of_a_decision_are_those_that_its_sender_sets():
    assert {*get_type_hints(DecisionFields), "id", "door", "at"} == set(Decision.model_fields)


def opener(name, log):
    @asynccontextmanager
    async def deps():
        log.append(f"open {name}")
        try:
            yield name
        finally:
            log.append(f"close {name}")

    return deps


@pytest.mark.parametrize("given", ["nothing", "function", "mock", "none"])
def test_each_worker_of_the_rig_opens_its_deps_unless_they_are_ready(env, given):
    log, seen, mock = [], [], MagicMock()  # a mock is callable, and a context manager too
    option, expected = {
        "nothing": ({}, "own"),
        "function": ({"deps": opener("test", log)}, "test"),
        "mock": ({"deps": mock}, mock),
        "none": ({"deps": None}, None),
    }[given]

    def instructions(ctx):
        seen.append(ctx.deps)
        return ""

    own = opener("own", log)
    app = App(Agent("a", model="test", instructions=instructions), deps=own)
    with Rig(app, Settings.from_env(), models={"a": ["Hi."]}, **option) as rig:
        rig.restart()
        assert rig.send("Hi").output(str, 60) == "Hi."
    assert all(each is expected for each in seen)
    assert seen
    opened = isinstance(expected, str)
    assert log == ([f"open {expected}", f"close {expected}"] * 2 if opened else [])
    assert (mock.mock_calls, app.deps) == ([], own)


def test_the_rig_raises_what_is_wrong_with_its_deps(env):
    def broken():
        raise ConnectionError("No database.")

    app, settings = App(Agent("a", model="test"), deps=broken), Settings.from_env()
    with pytest.raises(ConnectionError, match="No database"):
        Rig(app, settings)
    with pytest.raises(InvalidInput, match="Write deps=f, not"):
        Rig(app, settings, deps=opener("test", [])())


class Cart(BaseModel):
    id: str = Field(default_factory=lambda: uuid4().hex)
    cents: int = 0


class Marks(Guard):
    """None of its changes may be made twice."""

    def message(self, ctx, text):
        return f"<{text}>"

    async def result(self, ctx, tool, text):
        return f"[{text}]"

    def request(self, ctx, messages):
        if "stop" in messages[-1].parts[-1].content:
            raise Reject("Stopped.")


class Polite(Guard):
    def answer(self, ctx, output):
        if output in ("Rude.", "Worse."):
            raise Retry("Be polite.") if output == "Rude." else Reject("Never.")
        return f"{output} Thanks!"


class Closed(Guard):
    def message(self, ctx, text):
        raise Reject("We are closed.")


def shop(*guards, state=Cart):
    def unreachable(*_):
        raise AssertionError("A test must not get here.")

    @tool(enabled=lambda ctx: "staff" in ctx.roles and ctx.tenant == "acme")
    def add(ctx: Context, item: str) -> str:
        ctx.state.cents += ctx.deps[item]
        return f"In cart {ctx.state.id}."

    agent = Agent("a", model=lambda ctx: unreachable(), tools=[add, ask_user], guards=[Polite()])
    return App(agent, deps=lambda: unreachable(), state=state, guards=[Marks(), *guards])  # noqa: PLW0108


def test_an_app_with_its_own_code_runs_on_the_rig_and_its_session_replays(env):
    settings, sent = Settings.from_env(), {"session": "acme/1", "roles": ["staff"]}
    script = [
        *(call("ask_user", question="Which?"), call("add", item="tea"), "Rude.", "Added."),
        *("Worse.", "Bye."),
    ]
    with Rig(shop(), settings, models={"a": script}, deps={"tea": 250}) as rig:
        turn = rig.send("Tea", break_on=["add"], **sent)
        assert rig.answer(turn, "Green.").kind == "question"
        assert rig.resume(turn).kind == "breakpoint"
        assert turn.output(str, 60) == "Added. Thanks!"
        codes = [rig.result(rig.send(text, **sent)).error_code for text in ("More", "stop", "Bye")]
        assert codes == ["rejected", "rejected", None]
        session = rig.client.session("acme/1")
        assert (session.state()["cents"], session.messages()[0].text) == (250, "<Tea>")
        export = session.export("turnkeep")

    class Wider(Cart):
        note: str = ""

    assert differences(shop(), export, settings, deps={"tea": 250}, **sent) == ""
    assert differences(shop(state=Wider), export, settings, deps={}, recorded=["add"], **sent) == ""
    diff = differences(shop(), export, settings, deps={"tea": 300}, **sent)
    assert "-state.cents = 250\n+state.cents = 300" in diff
    diff = differences(shop(Closed()), export, settings, deps={}, **sent)
    assert "+the turn is failed" in diff
    assert "We are closed." in diff
