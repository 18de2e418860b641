"""Real MCP servers, over stdio and HTTP."""

import asyncio
import socket
import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Annotated

import psutil
import pytest
import uvicorn
from fastmcp.client.transports import StdioTransport
from mcp.server.mcpserver import MCPServer
from pydantic import Field
from pydantic_ai.mcp import MCPToolset

from tests.agents.playing import CONTEXT, result_of
from tests.releases.record import at_rest
from tests.support.processes import Ledger, WorkerProcess
from tests.support.waiting import eventually, finished, next_ask, results_of
from tests.toolsets import till
from turnkeep import Agent, App, Settings, Toolset
from turnkeep.agents.toolsets import mcp_server
from turnkeep.agents.toolsets.pool import Pool
from turnkeep.testing import ScriptedModel, call


def stdio(*args):
    return MCPToolset(StdioTransport(sys.executable, list(map(str, args))), init_timeout=60)


def agent(tools, *calls):
    return Agent("clerk", model=ScriptedModel(*calls, "Done."), tools=tools)


def lines(path):
    return path.read_text().split() if path.exists() else []


def git(repo, *words):
    command = ["git", "-C", repo, "-c", "user.name=A", "-c", "user.email=a@example.com", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def committer(ledger):
    repo = str(ledger.folder / "repo")
    server = Toolset(stdio("-m", "mcp_server_git", "-r", repo), approval={"git_commit": True})
    add = call("git_add", repo_path=repo, files=["note"])
    return App(agent([server], add, call("git_commit", repo_path=repo, message="Draft")))


async def test_a_cold_worker_commits_through_the_git_server_after_a_kill(tk, env, tmp_path):
    repo = tmp_path / "repo"
    git(tmp_path, "init", "repo")
    git(repo, "commit", "--allow-empty", "-m", "First")
    (repo / "note").write_text("hello")
    settings = Settings(
        app=tk.app, redis_url=env["TURNKEEP_REDIS_URL"], temporal_address=env["TEMPORAL_ADDRESS"]
    )
    workers = [WorkerProcess(committer, Ledger(tmp_path), settings)]
    try:
        turn = await tk.session("s").send("Commit")
        ask = await next_ask(turn, "approval")
        assert (ask.tool, git(repo, "log", "--format=%s")) == ("git_commit", "First\n")
        # A kill in the middle of a task would only add the wait for its timeout.
        await eventually(lambda: at_rest(tk))
        workers[0].kill()
        workers.append(WorkerProcess(committer, Ledger(tmp_path), settings))
        await tk.inbox.approve(ask.id, by="ana", args={**ask.args, "message": "Add a note"})
        await finished(turn)
        assert git(repo, "log", "--format=%s") == "Add a note\nFirst\n"
    finally:
        for worker in workers:
            worker.kill()


async def test_a_drop_in_mid_call_asks_a_person_and_the_connection_comes_back(tk, serve, tmp_path):
    calls = [call("pay", cents=cents) for cents in ("many", -1, 1, 13, 2)]
    worker = await serve(agent([stdio(till.__file__, tmp_path)], *calls))
    turn = await tk.session("s").send("Pay")
    ask = await next_ask(turn, "unknown_outcome")
    assert lines(tmp_path / "paid") == ["1", "13"]
    await tk.inbox.resolve(ask.id, outcome="happened", by="ana")
    await finished(turn)
    results = await results_of(tk.session("s"))
    assert "invalid arguments" in results[0]
    assert "no negative amounts" in results[1]
    assert lines(tmp_path / "paid") == ["1", "13", "2"]
    _, second = lines(tmp_path / "pids")
    assert psutil.pid_exists(int(second))
    await worker.aclose()
    assert not psutil.pid_exists(int(second))


@asynccontextmanager
async def listening(server, port, **options):
    config = uvicorn.Config(
        server.streamable_http_app(**options),
        host="127.0.0.1",
        port=port,
        log_config=None,
        timeout_graceful_shutdown=0,
    )
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve())
    try:
        await eventually(lambda: server.started)
        yield
    finally:
        server.should_exit = True
        await serving


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
async def pool():
    pool = Pool(8)
    yield pool
    await pool.close()


async def offered(pool, toolset):
    return {tool.name: tool for tool in await pool.tools(toolset, CONTEXT)}


@pytest.mark.seam
async def test_a_redeployed_http_server_gives_a_fresh_list(pool, tmp_path):
    port, redeployed = free_port(), MCPServer("till")
    toolset = Toolset(MCPToolset(f"http://127.0.0.1:{port}/mcp", init_timeout=60))

    @redeployed.tool()
    def refund(cents: int) -> str:
        return "refunded"

    async with listening(till.build(tmp_path), port, stateless_http=True):
        assert list(await offered(pool, toolset)) == ["pay"]
    async with listening(redeployed, port, stateless_http=True):
        tools = await offered(pool, toolset)
        assert list(tools) == ["refund"]
        assert (await result_of(tools["refund"], cents=1)).text == "refunded"


async def test_a_server_that_is_never_idle_gives_a_fresh_list(pool, monkeypatch):
    monkeypatch.setattr(mcp_server, "_BUSY_LIST_SECONDS", 0, raising=False)
    server, started, release = MCPServer("till"), asyncio.Event(), asyncio.Event()
    toolset = Toolset(MCPToolset(server, init_timeout=60))

    @server.tool()
    async def slow() -> None:
        started.set()
        await release.wait()

    running = asyncio.create_task(result_of((await offered(pool, toolset))["slow"]))
    await started.wait()
    server.add_tool(lambda: "new", name="new")
    names = list(await offered(pool, toolset))
    release.set()
    assert (names, (await running).status) == (["slow", "new"], "ok")


@pytest.mark.parametrize(("options", "status"), [({}, "error"), ({"on_error": "ask"}, "unknown")])
async def test_a_servers_error_result_is_in_doubt_if_asked(pool, tmp_path, options, status):
    toolset = Toolset(MCPToolset(till.build(tmp_path), init_timeout=60), **options)
    result = await result_of((await offered(pool, toolset))["pay"], cents=-1)
    assert (result.status, "no negative amounts" in result.shown) == (status, True)


async def test_a_tool_whose_schemas_have_ecma_patterns_can_be_called(pool):
    server = MCPServer("names")

    @server.tool()
    def greet(name: Annotated[str, Field(pattern=r"^\p{L}+$")]) -> str:
        return name

    @server.tool()
    def whose() -> Annotated[str, Field(pattern=r"^\p{L}+$")]:
        return "Zoë"

    tools = await offered(pool, Toolset(MCPToolset(server, init_timeout=60)))
    assert (await result_of(tools["greet"], name="Zoë")).text == "Zoë"
    assert (await result_of(tools["whose"])).shown == "Zoë"


async def waits_for_the_server(turn):
    blocked = (await turn.state()).blocked
    return blocked and "The MCP server till is not available" in blocked.detail


async def test_an_approved_call_waits_for_an_http_server_that_went_down(tk, serve, tmp_path):
    port = free_port()
    server = MCPToolset(f"http://127.0.0.1:{port}/mcp", id="till", init_timeout=60)
    await serve(agent([server.approval_required()], call("pay", cents=5)))
    async with listening(till.build(tmp_path), port):
        turn = await tk.session("s").send("Pay")
        ask = await next_ask(turn, "approval")
    await tk.inbox.approve(ask.id, by="ana")
    await eventually(lambda: waits_for_the_server(turn))

    other = await tk.session("other").send("Pay")
    await eventually(lambda: waits_for_the_server(other))
    await other.cancel()
    assert (await finished(other, "cancelled")).blocked is None

    async with listening(till.build(tmp_path), port):
        assert (await finished(turn)).blocked is None
    assert lines(tmp_path / "paid") == ["5"]


async def test_a_key_in_a_servers_url_is_in_no_error(tk, serve, caplog):
    async def blocked():
        return (await turn.state()).blocked

    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as refusing:
        threading.Thread(target=refusing.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{refusing.server_port}"
        await serve(agent([MCPToolset(f"{url}/hunter22/sse", init_timeout=60)]))
        turn = await tk.session("s").send("Pay")
        detail = (await eventually(blocked)).detail
        await turn.cancel()
        refusing.shutdown()
    logged = [record.getMessage() for record in caplog.records if record.name == "turnkeep"]
    assert ("501" in detail, url in detail) == (True, True)
    assert "hunter22" not in f"{detail} {logged}"


def two_tills(folder):
    for name in "ab":
        (folder / name).mkdir()
        yield MCPToolset(till.build(Path(folder, name)), init_timeout=60)


async def test_two_servers_that_offer_one_name_fail_the_turn_and_name_the_cure(tk, serve, tmp_path):
    await serve(agent(two_tills(tmp_path), call("pay", cents=1)))
    state = await finished(await tk.session("s").send("Pay"), "failed")
    assert "two tools named 'pay'" in state.error
    assert "prefix=" in state.error


async def test_an_approval_for_one_server_does_not_cover_its_namesake(tk, serve, tmp_path):
    a, b = two_tills(tmp_path)
    tools = [Toolset(a, prefix="a", approval=True), Toolset(b, prefix="b", approval={"pay": True})]
    await serve(agent(tools, call("a_pay", cents=1), call("b_pay", cents=1)))
    turn = await tk.session("s").send("Pay")
    await tk.inbox.approve((await next_ask(turn)).id, by="ana", remember=True)
    assert (await next_ask(turn, "approval")).tool == "b_pay"
    assert (lines(tmp_path / "a/paid"), lines(tmp_path / "b/paid")) == (["1"], [])
