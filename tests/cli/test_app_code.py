"""An app's dependencies, state, guards and progress, as the terminal shows them."""

import sys
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel

from tests.cli.driving import Command
from tests.support.waiting import finished
from turnkeep import Agent, App, Context, Guard, Reject, Retry, tool
from turnkeep.cli.commands import dev, worker
from turnkeep.testing import ScriptedModel, call


class Seen(BaseModel):
    roles: list[str] = []


@tool
async def note(ctx: Context) -> str:
    """Note the sender's roles."""
    await ctx.progress("Half \x1b[2Jway")
    await ctx.progress({"done": 2})
    ctx.state.roles = list(ctx.roles)
    return "noted"


class Polite(Guard):
    def message(self, ctx, text):
        if "secret" in text:
            raise Reject("No secrets.")

    def answer(self, ctx, output):
        if output == "Rude":
            raise Retry("Say please.")


async def test_roles_reach_tools_and_progress_state_and_guards_are_shown(tk, serve):
    model = ScriptedModel(call("note"), "Rude", "Please.")
    desk = Agent("desk", model=model, tools=[note])
    await serve(App(desk, state=Seen, guards=[Polite()]))
    lines = "… note Half \\x1b[2Jway", '… note {"done": 2}', "withheld desk's answer. Say please."
    for session, words, stdin in ("a/1", ["send", "a/1", "Hi"], ""), ("b", ["chat", "b"], "Hi\n"):
        done = await Command(*words, "--role", "lead", stdin=stdin)
        assert (done.status, done.out) == (0, "Please.\n")
        assert [each for each in lines if each not in done.err] == []
        assert (await Command("state", session)).json == {"roles": ["lead"]}
    tailed = await Command("tail", (await tk.turns.list())[0].id)
    assert [each for each in lines if each not in tailed.out] == []
    assert (await Command("state", "misspelt")).status == 1

    rejected = await tk.session("c").send("A secret")
    await finished(rejected, "failed")
    for words in ["ps"], ["show", rejected.id]:
        assert "(rejected by a guard)" in (await Command(*words)).out


@pytest.mark.parametrize("command", [worker, dev])
async def test_deps_that_fail_stop_the_command_with_the_users_line(env, monkeypatch, command):
    @asynccontextmanager
    async def deps():
        raise ConnectionError(f"no database at line {sys._getframe().f_lineno}")
        yield

    async def run(args, terminal, run=command.run):
        args.loaded, args.tuning = App(Agent("a", model=ScriptedModel()), deps=deps), None
        return await run(args, terminal)

    monkeypatch.setattr(command, "run", run)
    stopped = await Command(command.__name__.rpartition(".")[2], __file__)
    line = stopped.err.split()[-1]
    assert (stopped.status, stopped.out) == (1, "")
    assert f"{__file__}:{line}: ConnectionError: no database" in stopped.err
