"""The options of a toolset's tools: approval, effect, breakpoints and queues."""

import asyncio
import os

import pytest
from pydantic_ai import ApprovalRequired, ModelRetry, RunContext
from pydantic_ai.toolsets import CombinedToolset, FunctionToolset

from tests.agents.playing import CONTEXT, result_of
from tests.cli.driving import line_with, process
from tests.support.waiting import eventually, finished, next_ask, results_of
from turnkeep import Agent, InvalidInput, Toolset, tool
from turnkeep.agents.toolsets.pool import Pool
from turnkeep.testing import ScriptedModel, call


def bank(paid, **options):
    def pay(cents: int) -> str:
        paid.append(cents)
        return "paid"

    toolset = FunctionToolset()
    toolset.add_function(pay, **options)
    return toolset


def agent(tools, *calls):
    return Agent("clerk", model=ScriptedModel(*calls, "Done."), tools=tools)


async def test_a_toolsets_own_approvals_hold_through_wrappers(tk, serve):
    paid = []
    large = bank(paid).approval_required(lambda _, t, args: t.name == "pay" and args["cents"] > 9)
    both = CombinedToolset(
        [large.renamed({"send": "pay"}).prefixed("a"), bank(paid, requires_approval=True)]
    )
    calls = call("x_a_send", cents=1), call("x_a_send", cents=10), call("x_pay", cents=2)
    await serve(agent([Toolset(both.prefixed("x"), approval=False)], *calls))
    turn = await tk.session("s").send("Pay")
    for before, cents in ([1], 10), ([1, 10], 2):
        ask = await next_ask(turn, "approval")
        assert (paid, ask.args) == (before, {"cents": cents})
        await tk.inbox.approve(ask.id, by="ana")
    await finished(turn)
    assert paid == [1, 10, 2]


async def test_each_tool_gets_the_options_of_its_first_pattern_and_a_name_that_providers_take():
    both = CombinedToolset([bank([], name="bank.look"), bank([])])
    tool_options = {"effect": {"x_bank_l*": "read", "*look": "idempotent"}, "timeout": 7}
    pool = Pool(8)
    tools = await pool.tools(Toolset(both, prefix="x", task_queue="bank", **tool_options), CONTEXT)
    await pool.close()
    assert [(each.name, each.effect, each.timeout, each.task_queue) for each in tools] == [
        ("x_bank_look", "read", 7, None),
        ("x_pay", "once", 7, "bank"),
    ]


async def test_a_body_knows_its_session_cannot_approve_itself_and_may_time_out(tk, serve):
    def whose(ctx: RunContext) -> str:
        return ctx.deps.session

    def late(ctx: RunContext) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "ran"

    async def hang() -> None:
        await asyncio.Event().wait()

    toolset = FunctionToolset([whose, late])
    toolset.add_function(hang, timeout=0.01)
    await serve(agent([toolset], call("whose"), call("late"), call("hang")))
    turn = await tk.session("s").send("Go")
    assert (await next_ask(turn, "unknown_outcome")).tool == "hang"
    session, refusal = await results_of(tk.session("s"))
    assert (session, "Toolset(approval={'late': True})" in refusal) == ("s", True)
    await turn.cancel()


async def test_a_breakpoint_can_name_an_outside_tool(tk, serve):
    await serve(agent([Toolset(bank([]), effect={"p*": "read"})], call("pay", cents=1)))
    turn = await tk.session("s").send("Pay", break_on=["pay"])
    await tk.inbox.resume((await next_ask(turn, "breakpoint")).id, by="ana")
    await finished(turn)
    assert await results_of(tk.session("s")) == ["paid"]


@pytest.mark.parametrize(
    ("approval", "said"),
    [({"pya": True}, "'pya' matches no tool"), ({"*": False, "pay": True}, "before '*'")],
)
async def test_a_misspelt_or_hidden_pattern_leaves_no_tool_unguarded(tk, serve, approval, said):
    paid = []
    await serve(agent([Toolset(bank(paid), approval=approval)], call("pay", cents=1)))
    state = await finished(await tk.session("s").send("Pay"), "failed")
    assert said in state.error
    assert paid == []


@pytest.mark.parametrize(
    "options",
    [{"effect": {"*": "raed"}}, {"approval": ["pay"]}, {"prefix": "a b"}, {"task_queue": ""}],
)
def test_wrong_options_are_refused_at_once(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        Toolset(bank([]), **options)


ELSEWHERE = """
import os
from turnkeep import Agent, App, tool

@tool(task_queue=os.environ["TURNKEEP_APP"] + "-payments")
def where() -> int:
    return os.getpid()

app = App(Agent("clerk", model="test", tools=[where]))
"""


async def test_a_tool_with_its_own_queue_waits_for_that_queues_worker(tk, serve, tmp_path):
    queue = f"{tk.app}-payments"

    @tool(task_queue=queue)
    def where() -> int:
        return os.getpid()

    async def names_the_queue():
        blocked = (await turn.state()).blocked
        return blocked and queue in blocked.detail

    await serve(agent([where], call("where")))
    turn = await tk.session("s").send("Where?")
    await eventually(names_the_queue)
    (tmp_path / "elsewhere.py").write_text(ELSEWHERE)
    async with process("worker", str(tmp_path / "elsewhere.py"), "--task-queue", queue) as child:
        await line_with(child.stdout, f"tools sent to {queue}")
        await finished(turn)
        assert await results_of(tk.session("s")) == [str(child.pid)]


@pytest.mark.parametrize(
    ("options", "cause", "status"),
    [
        ({}, None, "error"),
        ({}, ConnectionResetError(), "unknown"),
        ({"on_error": "ask"}, None, "unknown"),
        ({"on_error": {"p*": "ask"}}, None, "unknown"),
        ({"on_error": "ask", "effect": {"pay": "read"}}, None, "error"),
    ],
)
async def test_a_model_retry_is_judged_like_any_other_error(options, cause, status):
    def pay():
        raise ModelRetry("Try again.") from cause

    pool = Pool(8)
    [found] = await pool.tools(Toolset(FunctionToolset([pay]), **options), CONTEXT)
    result = await result_of(found)
    await pool.close()
    assert (result.status, "Try again." in result.shown) == (status, True)
