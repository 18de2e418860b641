"""`turnkeep check` foretells what a worker with the new code does, and does none of it."""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel

from tests.cli.driving import outcome
from tests.flows.apps import agent, parked, paying, waiting
from tests.support.waiting import next_ask
from turnkeep import Agent, App, Approval, Context, Guard, flow, tool
from turnkeep.testing import ScriptedModel, call
from turnkeep.workers.deploy_check import check_deploy


async def effects(app, tk):
    report = await check_deploy(app, tk, None)
    return [(found.session, found.effect) for found in report.findings]


def billing(paid, cents, then=None):
    pay = paying(paid)

    @flow(uses=[pay])
    async def bill(ctx) -> None:
        await ctx.call(pay, cents=cents)
        await ctx.event("settled")
        await ctx.call(pay, cents=then or 1)

    return App(bill)


async def test_a_flow_is_reported_only_if_its_past_has_changed(tk, serve):
    paid = []
    worker = await serve(billing(paid, 100))
    turn = await tk.session("s").send("go")
    before = await waiting(turn)
    await worker.aclose()

    assert await effects(billing(paid, 100, then=5), tk) == []
    assert await effects(App(agent("other")), tk) == [("s", "parked")]
    (found,) = (await check_deploy(billing(paid, 200), tk, None)).findings
    assert (await turn.state(diagnose=False), paid) == (before, [100])

    await serve(billing(paid, 200))
    await tk.session("s").notify("settled")
    assert (found.effect, found.why) == ("parked", await parked(turn))


def desk(*tools, name="desk", **options):
    model = ScriptedModel(call("refund", cents=5), "Done.")
    return App(Agent(name, model=model, tools=tools), **options)


def refund(cents: int) -> None:
    raise AssertionError("a check runs no tool")


def with_a_currency(cents: int, currency: str = "EUR") -> None: ...


def with_an_order(cents: int, order: str) -> None: ...


def gated(function=refund, approval=True):
    return tool(function, name="refund", approval=approval)


async def test_what_would_become_of_a_call_that_waits_for_approval(tk, serve):
    class Never(Guard):
        def call(self, ctx, tool, args):
            raise AssertionError("a check runs no guard")

    worker = await serve(desk(gated()))
    ask = await next_ask(await tk.session("s").send("go"))
    await worker.aclose()

    for app, expected in [
        (desk(gated()), None),
        (desk(gated(approval=False)), None),
        (desk(), "refused"),
        (desk(gated(with_an_order)), "refused"),
        (desk(gated(with_a_currency)), "asked_again"),
        (desk(gated(approval=Approval(quorum=2))), "asked_again"),
    ]:
        assert await effects(app, tk) == ([("s", expected)] if expected else [])
    assert ("s", "handed_over") in await effects(desk(gated(), name="renamed"), tk)
    report = await check_deploy(desk(gated(), guards=[Never()]), tk, None)
    assert [note.why for note in report.unchecked] == ["The call guards of desk were not run."]
    assert await tk.inbox.list() == [ask]


async def test_state_that_no_longer_fits_and_a_delayed_turn_whose_agent_is_gone(tk, serve):
    class Old(BaseModel):
        seat: str = ""

    class New(BaseModel):
        seat: int = 0

    @tool
    def sit(ctx: Context) -> None:
        ctx.state.seat = "12A"

    model = ScriptedModel(call("sit"), call("refund", cents=5), "Done.")
    first = Agent("desk", model=model, tools=[sit, gated()])
    worker = await serve(App(first, agent("night"), state=Old))
    await next_ask(await tk.session("seated").send("go"))
    await tk.session("later").send("go", agent="night", delay=9000)
    await tk.schedules.put("n", cron="@yearly", session="yearly", text="go", agent="night")
    await worker.aclose()
    found = await effects(App(first, state=New), tk)
    assert found == [("seated", "parked"), ("later", "failed"), ("yearly", "failed")]


@pytest.mark.parametrize(("cents", "status"), [(100, 0), (200, 1)])
async def test_the_command_exits_1_if_it_finds_anything(tk, serve, tmp_path, cents, status):
    await serve(billing([], 100))
    await waiting(await tk.session("s").send("go"))
    source = tmp_path / f"deploy_{cents}.py"
    source.write_text(f"from {__name__} import billing\nprint('hi')\napp = billing([], {cents})\n")
    code, out, _ = await outcome("check", str(source), "--json", cwd=Path(__file__).parents[2])
    report = json.loads(out)
    assert (code, report["open_turns"], len(report["findings"])) == (status, 1, status)
