"""Dependencies, progress, and what an app's functions choose for each turn."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel

from tests.app_code.apps import app_of, raising
from tests.support.waiting import events_of, finished, first_event, next_ask, results_of
from turnkeep import Agent, App, Context, ask_user, tool
from turnkeep.core.errors import ModelFailure
from turnkeep.core.ids import SUBSESSION, tenant_of
from turnkeep.testing import ScriptedModel, call


async def test_a_worker_opens_its_deps_once_and_closes_them_after_its_last_tool(tk, serve):
    log, entered, release = [], asyncio.Event(), asyncio.Event()

    @asynccontextmanager
    async def deps():
        log.append("open")
        yield log
        log.append("close")

    @tool
    async def use(ctx: Context[list]) -> None:
        entered.set()
        await release.wait()
        ctx.deps.append("use")

    worker = await serve(app_of(call("use"), "Done.", tools=[use], deps=deps)[0])
    await tk.session("s").send("Go")
    await entered.wait()
    closing = asyncio.create_task(worker.aclose())
    release.set()
    await closing
    assert log == ["open", "use", "close"]


async def test_deps_that_fail_stop_the_worker_with_their_error(serve, store):
    with pytest.raises(ConnectionError, match="no database"):
        await serve(app_of("Done.", deps=raising(ConnectionError("no database")))[0])
    assert await store.workers.alive() == []


def test_a_tenant_is_the_start_of_the_root_sessions_id():
    ids = "acme/1/2", "acme", f"acme{SUBSESSION}t1", f"acme/1{SUBSESSION}t1", "/1"
    assert list(map(tenant_of, ids)) == ["acme", "", "", "acme", ""]


async def test_each_tenant_gets_its_own_model(tk, serve):
    models = {"a": ScriptedModel("From a."), "b": ScriptedModel("From b."), "c": None}
    await serve(App(Agent("desk", model=lambda ctx: ctx.deps[ctx.tenant]), deps=lambda: models))
    for tenant in "ab":
        assert (
            await finished(await tk.session(f"{tenant}/1").send("Go"))
        ).output == f"From {tenant}."
    for tenant, why in ("c", "returned a NoneType"), ("d", "raised KeyError"):
        state = await finished(await tk.session(f"{tenant}/1").send("Go"), "failed")
        assert f"The model function of desk {why}" in state.error


class Offered(ScriptedModel):
    def request_stream(self, messages, settings, parameters, *rest):
        vars(self).setdefault("offered", []).append([t.name for t in parameters.function_tools])
        return super().request_stream(messages, settings, parameters, *rest)


async def test_roles_choose_the_tools_and_the_approval(tk, serve):
    moved = []

    @tool(
        enabled=lambda ctx: "staff" in ctx.roles, approval=lambda ctx, args: "lead" not in ctx.roles
    )
    def move(ctx: Context) -> None:
        moved.append(ctx.session)

    @tool(approval=lambda args, strict=False: strict)
    def other() -> None: ...

    model = Offered(call("move"), call("other"), "Done.")
    await serve(Agent("desk", model=model, tools=[move, other]))
    await finished(await tk.session("guest").send("Go"))
    assert model.offered == [["other"]] * 3
    assert "The tools are: other." in (await results_of(tk.session("guest")))[0]
    await finished(await tk.session("lead").send("Go", roles=["staff", "lead"]))
    await next_ask(await tk.session("staff").send("Go", roles=["staff"]), "approval")
    assert moved == ["lead"]


async def test_a_tool_that_is_disabled_while_it_waits_does_not_run(tk, serve):
    flags = {"on": True}

    @tool(enabled=lambda ctx: flags["on"], approval=True)
    def move() -> str:
        return "Moved."

    await serve(app_of(call("move"), "Done.", "Fine.", tools=[move])[0], deploy_tries=1000)
    ask = await next_ask(turn := await tk.session("s").send("Go"))
    flags["on"] = False
    await tk.inbox.approve(ask.id, by="ana")
    await finished(turn)
    assert (await results_of(tk.session("s")))[0].startswith("Not run")
    flags.clear()
    state = await finished(await tk.session("s").send("Go"), "failed")
    assert "The `enabled` function of move raised KeyError" in state.error


async def test_roles_reach_subagents_and_retries_and_cannot_be_borrowed(tk, serve):
    seen, failures = [], [ModelFailure("Down.")]

    def instructions(ctx):
        seen.append((ctx.agent, *ctx.roles))
        return ""

    clerk = Agent("clerk", model=ScriptedModel("Fine."), instructions=instructions)
    script = (
        call("delegate_to_clerk", task="Go"),
        lambda _: failures.pop() if failures else call("ask_user", question="?"),
        "Done.",
        "Hello.",
    )
    await serve(app_of(*script, subagents=[clerk], tools=[ask_user], instructions=instructions)[0])
    await finished(turn := await tk.session("s").send("Go", roles=["lead"]), "failed")
    ask = await next_ask(await turn.retry())
    steer = await tk.session("s").send("Also", if_busy="steer")
    await tk.inbox.answer(ask.id, "Yes", by="ana")
    assert (await finished(steer)).output == "Hello."
    assert seen == [("desk", "lead"), ("clerk", "lead"), *[("desk", "lead")] * 3, ("desk",)]


@pytest.mark.parametrize("effect", ["read", "once"])
async def test_progress_is_live_and_comes_before_the_result(tk, serve, effect):
    release, contexts = asyncio.Event(), []

    class Share(BaseModel):
        done: float

    @tool(effect=effect)
    async def slow(ctx: Context) -> None:
        contexts.append(ctx)
        await ctx.progress("Asking")
        await release.wait()
        await ctx.progress(Share(done=0.5))

    @tool(effect=effect)
    def busy(ctx: Context) -> None:
        contexts[0].progress("Too late")
        for data in "x" * 10**6, *range(5000):
            ctx.progress(data)

    await serve(app_of(call("slow"), call("busy"), "Done.", tools=[slow, busy])[0])
    first = await first_event(turn := await tk.session("s").send("Go"), "tool.progress")
    assert first.data["call"] == contexts[0].idempotency_key
    release.set()
    told = [
        e.data.get("data", "end")
        for e in await events_of(turn)
        if e.type in ("tool.progress", "tool.completed")
    ]
    assert told[:3] == ["Asking", {"done": 0.5}, "end"]
    assert len(told[3]) < 17_000
    assert (told[4:1003], told[-1]) == (list(range(999)), "end")
    assert len(told) < 1100
