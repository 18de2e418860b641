"""One agent and one turn, for tests of what a tool or a definition does."""

from tests.support.pairing import assert_paired
from tests.support.waiting import finished, results_of
from turnkeep import Agent, Context
from turnkeep.activities.tools.execute import run_tool
from turnkeep.testing import ScriptedModel

CONTEXT = Context(session="s", turn="t", agent="helper", idempotency_key="k")


async def start(tk, serve, tools, *script, **options):
    model = ScriptedModel(*script, "Done.")
    await serve(Agent("helper", model=model, tools=tools, **options))
    return await tk.session("s").send("Go"), model


async def play(tk, serve, tools, *script):
    """The tool results of a turn that completes without asking anyone."""
    turn, model = await start(tk, serve, tools, *script)
    assert not (await turn.wait(30)).asks
    assert (await finished(turn)).output == "Done."
    assert_paired(model.requests[-1])
    return await results_of(tk.session("s"))


async def result_of(tool, **args):
    """One run of a tool, with no turn around it."""
    return await run_tool(tool, CONTEXT, tool.check(args))
