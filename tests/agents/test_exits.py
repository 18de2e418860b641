"""Users' code that exits, or raises what is no `Exception`, fails only its own call."""

import argparse
import asyncio
import concurrent.futures
import sys
from typing import Annotated

import anyio
import pytest
from pydantic import AfterValidator
from pydantic_ai import FunctionToolset

from tests.agents.playing import CONTEXT, play, result_of, start
from tests.support.waiting import finished, next_ask
from turnkeep import Agent, App, Toolset, connect, tool
from turnkeep.agents.toolsets.pool import Pool
from turnkeep.agents.user_code import invoke
from turnkeep.core.errors import Unavailable
from turnkeep.testing import ScriptedModel, call
from turnkeep.workers import running


class Abort(BaseException):
    pass


async def parse():
    argparse.ArgumentParser().parse_args(["--nonsense"])


async def under_gather():
    await asyncio.gather(parse())


async def in_a_task_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(under_gather())


async def under_anyio():
    async with anyio.create_task_group() as group:
        group.start_soon(parse)


async def in_a_thread():
    await asyncio.to_thread(sys.exit)


async def cancels_itself():
    asyncio.current_task().cancel()
    await asyncio.Event().wait()


def raising(kind):
    def sync():
        raise kind

    async def not_sync():
        raise kind

    return [pytest.param(each, id=f"{each.__name__}-{kind.__name__}") for each in (sync, not_sync)]


KINDS = KeyboardInterrupt, Abort, GeneratorExit, concurrent.futures.CancelledError


def on_its_own_loop(function):
    """If an exit does escape, it then ends that loop and not the tests' own."""

    def run():
        try:
            return asyncio.run(function())
        except BaseException as error:
            raise AssertionError(f"{error!r} escaped") from error

    with concurrent.futures.ThreadPoolExecutor() as threads:
        return threads.submit(run).result()


@pytest.mark.parametrize(
    "body",
    [
        *(under_gather, in_a_task_group, under_anyio, in_a_thread, cancels_itself),
        *(each for kind in KINDS for each in raising(kind)),
    ],
)
def test_an_exit_fails_a_read_and_leaves_an_effect_in_doubt(body):
    async def statuses():
        pool = Pool(8)
        tools = [tool(body, effect="read"), tool(body)]
        if asyncio.iscoroutinefunction(body):
            tools += await pool.tools(Toolset(FunctionToolset([body])), CONTEXT)
        found = [(await result_of(each)).status for each in tools]
        await pool.close()
        return found

    read, *effects = on_its_own_loop(statuses)
    assert (read, set(effects)) == ("error", {"unknown"})


def test_a_toolset_that_exits_as_it_opens_or_lists_is_unavailable():
    class Exits(FunctionToolset):
        async def __aenter__(self):
            await under_gather()

    async def load():
        pool = Pool(8)
        for toolset in Exits(), FunctionToolset([parse]).filtered(lambda *_: sys.exit()):
            with pytest.raises(Unavailable, match="SystemExit"):
                await pool.tools(Toolset(toolset), CONTEXT)
        await pool.close()

    on_its_own_loop(load)


def test_the_programs_own_tasks_can_still_exit_it():
    async def main():
        await result_of(tool(in_a_thread))
        await asyncio.create_task(parse())

    with pytest.raises(AssertionError, match="SystemExit"):
        on_its_own_loop(main)


def abort(value=None):
    raise Abort


async def abort_async(first=None, second=None):
    raise Abort


async def test_a_read_a_validator_and_an_approval_function_fail_one_call(tk, serve):
    @tool
    def checked(n: Annotated[int, AfterValidator(abort)]): ...

    tools = [tool(abort_async, effect="read"), checked, tool(parse, approval=abort_async)]
    calls = [call("abort_async"), call("checked", n=1), call("parse")]
    assert ["Abort" in each for each in await play(tk, serve, tools, calls)] == [True] * 3


async def test_a_lookup_that_aborts_leaves_it_to_a_person(tk, serve):
    turn, _ = await start(tk, serve, [tool(abort, lookup=abort_async)], call("abort"))
    assert "Abort" in (await next_ask(turn, "unknown_outcome")).detail


async def test_instructions_that_abort_fail_the_turn(tk, serve):
    turn, _ = await start(tk, serve, [], instructions=abort_async)
    assert "Abort" in (await finished(turn, "failed")).error


async def test_an_exit_that_no_task_raises_ends_the_worker(env):
    @tool
    async def leave():
        asyncio.get_running_loop().call_soon(sys.exit, 3)
        await asyncio.Event().wait()

    async def work():
        app = App(Agent("helper", model=ScriptedModel(call("leave")), tools=[leave]))
        async with connect() as tk, running(app, tk):
            await tk.session("s").send("Go")
            await asyncio.Event().wait()

    with pytest.raises(RuntimeError, match=r"SystemExit\(3\)"):
        await asyncio.wait_for(invoke(asyncio.run, work()), 30)
