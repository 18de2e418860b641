"""A connection for each tenant or user."""

import asyncio
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import httpx2
import psutil
import pytest
from fastmcp.client.transports import StdioTransport
from mcp.server.mcpserver import Context as Request
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel
from pydantic_ai import RunContext
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import FunctionToolset

from tests.agents.playing import CONTEXT, result_of
from tests.support.waiting import events_of, eventually, finished, next_ask, results_of
from tests.toolsets.test_servers import free_port, listening
from turnkeep import Agent, App, InvalidInput, Toolset, Unavailable
from turnkeep.agents.toolsets import keyed_pool
from turnkeep.agents.toolsets.pool import Pool
from turnkeep.testing import ScriptedModel, call

SECRET = "hunter22-hunter22"


def by(ctx):
    return ctx.by


def stdio(token):
    script = str(Path(__file__).with_name("bare_server.py"))
    transport = StdioTransport(sys.executable, ["-SI", script], env={"TOKEN": token})
    return MCPToolset(transport, init_timeout=60)


def agent(toolset, *calls):
    return Agent("clerk", model=ScriptedModel(*calls, "Done.", per_turn=True), tools=[toolset])


@pytest.fixture
async def pool():
    pool = Pool(2)
    yield pool
    await pool.close()


async def tool_of(pool, toolset, user):
    [tool] = await pool.tools(toolset, replace(CONTEXT, by=user))
    return tool


async def whoami(tool):
    token, pid = (await result_of(tool)).text.split()
    return token, int(pid)


class Accounts:
    """Makes toolsets that note when they are open. Their calls wait for `go`."""

    def __init__(self):
        self.made, self.open, self.calls, self.most = [], [], [], 0
        self.go = asyncio.Event()
        self.go.set()

    async def __call__(self, ctx):
        accounts = self
        self.made.append(ctx.by)

        class Account(FunctionToolset):
            async def __aenter__(self):
                accounts.open.append(ctx.by)
                accounts.most = max(accounts.most, len(accounts.open))
                return self

            async def __aexit__(self, *_):
                accounts.open.remove(ctx.by)

        async def work() -> str:
            self.calls.append(ctx.by)
            await self.go.wait()
            return ctx.by if ctx.by in self.open else "closed"

        return Account([work])


@asynccontextmanager
async def http_server():
    """Gives a way to connect with a token, and the tokens that its tool was called with."""
    server, port, seen = MCPServer("bank"), free_port(), []

    @server.tool()
    def pay(request: Request) -> str:
        seen.append(request.request_context.request.headers["x-token"])
        return "paid"

    def connect(token):
        url = f"http://127.0.0.1:{port}/mcp"
        return MCPToolset(url, headers={"x-token": token}, init_timeout=60)

    async with listening(server, port, stateless_http=True):
        yield connect, seen


async def test_a_call_approved_under_one_key_is_asked_about_again_under_another(tk, serve, caplog):
    caplog.set_level("DEBUG", "turnkeep")
    token = [f"{SECRET}-old"]
    async with http_server() as (connect, seen):
        toolset = Toolset(lambda _: connect(token[0]), key=lambda _: token[0], approval=True)
        worker = await serve(agent(toolset, call("pay")))
        turn = await tk.session("s").send("Pay")
        first = await next_ask(turn, "approval")
        token[0] = f"{SECRET}-new"
        await tk.inbox.approve(first.id, by="ana")
        second = await next_ask(turn, "approval")
        assert (second.id != first.id, seen) == (True, [])
        await tk.inbox.approve(second.id, by="ana")
        state = await finished(turn)
        await worker.aclose()
    assert seen == [f"{SECRET}-new"]
    kept = state, first, second, await events_of(turn), await tk.session("s").export("turnkeep")
    logged = [record.getMessage() for record in caplog.records if record.name == "turnkeep"]
    assert SECRET not in repr((kept, logged))


async def test_a_remembered_approval_covers_only_its_key(tk, serve):
    await serve(agent(Toolset(lambda ctx: stdio(ctx.by), key=by, approval=True), call("whoami")))
    session = tk.session("s")
    turn = await session.send("Who?", by="ana")
    await tk.inbox.approve((await next_ask(turn)).id, by="boss", remember=True)
    await finished(turn)
    await finished(await session.send("Who?", by="ana"))
    turn = await session.send("Who?", by="bob")
    await tk.inbox.approve((await next_ask(turn, "approval")).id, by="boss")
    await finished(turn)
    assert [text.split()[0] for text in await results_of(session)] == ["ana", "ana", "bob"]


async def test_a_once_call_whose_connection_cannot_be_reopened_waits_and_runs_once(tk, serve):
    first, second, listed = Accounts(), Accounts(), []

    def key(ctx):
        listed.append(ctx)
        return "k"

    async def flaky(ctx):
        # The agent's second toolset has taken the only slot, so this is the call's own reopening.
        if len(first.made) == len(listed) and not failed:
            failed.append(True)
            raise ConnectionRefusedError
        return await first(ctx)

    failed = []
    tools = [Toolset(flaky, key=key, on_error="ask"), Toolset(second, key=by, prefix="other")]
    clerk = Agent("clerk", model=ScriptedModel(call("work"), "Done."), tools=tools)
    await serve(clerk, toolset_connections=1)
    state = await (await tk.session("s").send("Go", by="ana")).wait(60)
    assert (state.status, failed, first.calls) == ("completed", [True], ["ana"])
    assert await results_of(tk.session("s")) == ["ana"]


async def test_the_least_recently_used_process_ends_and_its_tool_reopens_it(pool):
    toolset = Toolset(lambda ctx: stdio(ctx.by), key=by)
    ana, bob = [await tool_of(pool, toolset, user) for user in ("ana", "bob")]
    (_, bobs), (_, anas) = await whoami(bob), await whoami(ana)
    await tool_of(pool, toolset, "cy")
    assert (psutil.pid_exists(anas), psutil.pid_exists(bobs)) == (True, False)
    token, reopened = await whoami(bob)
    await pool.close()
    assert (token, psutil.pid_exists(reopened)) == ("bob", False)


async def test_keys_share_no_connection_even_to_one_object(pool):
    shared = stdio("all")
    toolset = Toolset(lambda _: shared.prefixed("x"), key=by)
    users = [(Toolset(shared), "any"), (toolset, "ana"), (toolset, "bob")]
    assert len({await whoami(await tool_of(pool, *each)) for each in users}) == 3


async def test_a_connection_that_failed_is_made_anew(pool):
    tokens = iter(["old", "new"])
    toolset = Toolset(lambda _: stdio(next(tokens)), key=by)
    _, pid = await whoami(await tool_of(pool, toolset, "ana"))
    psutil.Process(pid).kill()
    await eventually(lambda: not psutil.pid_exists(pid))
    assert (await whoami(await tool_of(pool, toolset, "ana")))[0] == "new"


async def test_concurrent_turns_share_one_make_and_a_cancel_does_not_stop_it(pool):
    accounts, go = Accounts(), asyncio.Event()

    async def make(ctx):
        made = await accounts(ctx)
        await go.wait()
        return made

    toolset = Toolset(make, key=lambda ctx: (ctx.by, 1))
    first, *rest = [asyncio.create_task(tool_of(pool, toolset, "ana")) for _ in range(5)]
    await eventually(lambda: accounts.made)
    first.cancel()
    go.set()
    await asyncio.gather(*rest)
    assert accounts.made == accounts.open == ["ana"]


async def test_more_busy_keys_than_the_bound_take_turns(pool, monkeypatch):
    accounts, users = Accounts(), list("abcdef")
    toolset = Toolset(accounts, key=by)
    tools = [await tool_of(pool, toolset, user) for user in users]
    accounts.go.clear()
    running = asyncio.gather(*map(result_of, tools))
    await eventually(lambda: len(accounts.calls) >= 2)
    monkeypatch.setattr(keyed_pool, "_SLOT_SECONDS", 0.01)
    with pytest.raises(Unavailable, match=r"All 2 .* toolset_connections"):
        await tool_of(pool, toolset, "late")
    accounts.go.set()
    assert [result.text for result in await asyncio.wait_for(running, 60)] == users
    assert (accounts.most, "late" in accounts.made) == (2, False)


async def test_a_server_that_never_answers_holds_up_no_other_key(pool):
    accounts, opening = Accounts(), asyncio.Event()

    class Dead(FunctionToolset):
        async def __aenter__(self):
            opening.set()
            await asyncio.Event().wait()

    toolset = Toolset(lambda ctx: Dead() if ctx.by == "dead" else accounts(ctx), key=by)
    stuck = asyncio.create_task(tool_of(pool, toolset, "dead"))
    await opening.wait()
    for user in "abc":
        assert (await result_of(await tool_of(pool, toolset, user))).text == user
    assert not stuck.done()
    stuck.cancel()


@pytest.mark.parametrize("later", [ConnectionResetError(), FunctionToolset()])
async def test_a_tool_that_is_not_there_on_reopening_has_surely_not_run(pool, later):
    accounts = Accounts()

    async def make(ctx):
        if ctx.by not in accounts.made:
            return await accounts(ctx)
        if isinstance(later, Exception):
            raise later
        return later

    toolset = Toolset(make, key=by, on_error="ask")
    evicted, *_ = [await tool_of(pool, toolset, user) for user in "abc"]
    result = await result_of(evicted)
    assert (result.status, result.note, "was not called" in result.text) == ("error", None, True)


def raising(error):
    def function(_):
        raise error

    return function


async def asks_a_vault_that_is_down(_):
    async with httpx2.AsyncClient(trust_env=False) as client:
        await client.get(f"http://127.0.0.1:{free_port()}/{SECRET}")


@pytest.mark.parametrize(
    ("make", "key", "kind", "said"),
    [
        (None, lambda _: None, InvalidInput, "returned None"),
        (None, lambda _: (SECRET, object()), InvalidInput, "tuple that is not plain data"),
        (None, raising(KeyError("x")), InvalidInput, "key function raised KeyError"),
        (None, raising(TimeoutError()), Unavailable, "key function raised TimeoutError"),
        (raising(KeyError(SECRET)), None, InvalidInput, r"raised KeyError: '\[key\]'"),
        (asks_a_vault_that_is_down, None, Unavailable, "raised ConnectError"),
        (lambda _: SECRET, None, InvalidInput, "returned a str"),
        (lambda _: MCPToolset(StdioTransport(f"/no/{SECRET}", [])), None, Unavailable, "not avail"),
    ],
)
async def test_a_fault_in_either_function_is_named_without_the_key(
    pool, caplog, make, key, kind, said
):
    toolset = Toolset(make or Accounts(), key=key or (lambda _: ("acme", SECRET)))
    with pytest.raises(kind, match=said) as raised:
        await pool.tools(toolset, CONTEXT)
    assert SECRET not in f"{raised.value} {caplog.text}"


@pytest.mark.parametrize(
    ("given", "key", "said"),
    [
        (by, None, "needs key="),
        (FunctionToolset(), by, "needs a function"),
        (lambda: None, by, r"makes the toolset takes \(\)"),
        (by, lambda a, b: None, r"key takes \(a, b\)"),
        (by, "acme", r"Give a function of \(ctx\)"),
        (FunctionToolset, None, "not a"),
    ],
)
def test_a_wrong_pair_is_refused_at_once(given, key, said):
    with pytest.raises(InvalidInput, match=said):
        Toolset(given, key=key)


async def test_a_toolset_that_is_not_enabled_is_neither_made_nor_called(tk, serve):
    accounts = Accounts()
    await serve(agent(Toolset(accounts, key=by, enabled=by), call("work")))
    for user in None, "ana":
        await finished(await tk.session("s").send("Go", by=user))
    refused, ran = await results_of(tk.session("s"))
    assert ("no tool 'work'" in refused, ran, accounts.made) == (True, "ana", ["ana"])


async def test_a_toolsets_functions_get_the_context_and_its_tools_keep_state(tk, serve):
    class Booking(BaseModel):
        seat: str = ""

    @asynccontextmanager
    async def deps():
        yield "12A"

    def book(ctx: RunContext) -> None:
        ctx.deps.state.seat = ctx.deps.deps

    toolset = (
        FunctionToolset([book])
        .filtered(lambda ctx, _: ctx.deps.by == "ana")
        .approval_required(lambda ctx, *_: "lead" not in ctx.deps.roles)
    )
    await serve(App(agent(toolset, call("book")), deps=deps, state=Booking))
    session = tk.session("s")
    for user, seat in ("bob", ""), ("ana", "12A"):
        state = await (await session.send("Book", by=user, roles=["lead"])).wait(60)
        assert (state.status, (await session.state()).get("seat", "")) == ("completed", seat)
    await next_ask(await session.send("Book", by="ana"), "approval")
