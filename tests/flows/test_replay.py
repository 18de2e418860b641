"""A flow's function and its record, with no server."""

import asyncio
import logging
import os
import random
import socket
import sqlite3
import subprocess
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import SecretStr

from tests.flows.apps import agent
from turnkeep import Agent, App, InvalidInput, Limits, flow, tool
from turnkeep.agents.flows.context import SecretHandle
from turnkeep.agents.flows.run import FlowRun, Returned
from turnkeep.agents.flows.watchdog import watched
from turnkeep.clock import now
from turnkeep.core.errors import FlowChanged, FlowFailed
from turnkeep.core.flows.record import Round
from turnkeep.core.messages import ToolCall, ToolResult, UserMessage
from turnkeep.core.session.chain import Entry
from turnkeep.core.turn.requests import Request


@tool
def echo(text: str) -> str:
    return text


@tool
def undeclared() -> None: ...


def start(function):
    entry = Entry(parent="", rev=1, body=UserMessage(text="Go"), ended_at=now())
    return FlowRun(flow(uses=[echo], name="f")(function), Request(session="s"), entry, None)


def record(function, most=100):
    """Its rounds, in which each call's result is its arguments, and what it returns."""
    run, rounds = start(function), []
    while len(rounds) < most:
        if isinstance(made := run.step(at := now(), str(len(rounds))), Returned):
            return rounds, made.value
        calls = [ToolCall("id", each.tool, each.args) for each in made]
        results = {n: ToolResult(text=each.args) for n, each in enumerate(calls)}
        rounds.append(Round(str(len(rounds)), at, calls, list(results), results))
        run.replay(rounds[-1:])
    run.close()
    return rounds, None


async def busy(ctx):
    order, lock = [ctx.now()], asyncio.Semaphore(2)

    async def branch(name):
        async with lock:
            order.append(await ctx.call(echo, text=name))
        order.append(await ctx.call(echo, text=name * 2))

    async with asyncio.TaskGroup() as group:
        for name in "abc":
            group.create_task(branch(name))
    await asyncio.sleep(0)
    for done in asyncio.as_completed([ctx.call(echo, text=str(n)) for n in range(20)]):
        order.append(await done)
    return [*order, ctx.now() > order[0]]


def test_a_replay_takes_the_same_path_in_the_same_order():
    rounds, value = record(busy)
    assert [len(each.calls) for each in rounds] == [2, 3, 1, 20]
    for _ in range(5):
        (run := start(busy)).replay(rounds)
        assert run.step(now(), "end").value == value


async def first(ctx):
    await asyncio.gather(ctx.call(echo, text="a"), ctx.call(echo, text="x" * 1000 + "b"))
    await ctx.sleep(5)


async def fewer(ctx):
    await ctx.call(echo, text="a")


async def more(ctx):
    await asyncio.gather(first(ctx), ctx.event("e"))


async def other(ctx):
    await asyncio.gather(ctx.call(echo, text="a"), ctx.call(echo, text="x" * 1000 + "c"))


async def early(ctx):
    return "Done."


async def raises(ctx):
    await ctx.call(undeclared)


@pytest.mark.parametrize(
    ("changed", "shown"),
    [
        (fewer, "does not make it"),
        (more, "also calls wait_for_event"),
        (other, 'xb"}\n.*xc"}'),
        (early, "and 1 more\n  the code now returns"),
        (raises, "does not declare"),
    ],
)
def test_other_code_is_never_fed_the_record(changed, shown):
    rounds, _ = record(first)
    with pytest.raises(FlowChanged, match=shown):
        (run := start(changed)).replay(rounds)
    run.close()


def asking(type_):
    async def ask(ctx):
        return await ctx.ask("How many?", type_)

    return ask


def test_a_question_for_another_kind_of_answer_is_another_question():
    rounds, _ = record(asking(dict[str, object]))
    start(asking(dict)).replay(rounds)
    with pytest.raises(FlowChanged, match="date"):
        start(asking(date)).replay(rounds)


def test_a_decimal_answer_keeps_its_digits():
    run, typed = start(asking(list[Decimal])), "12345678901234567.89"
    (made,) = run.step(now(), "")
    assert made.read(ToolResult(text=f"[{typed}]")) == [Decimal(typed)]
    run.close()


def test_a_random_value_is_noticed():
    async def dice(ctx):
        await ctx.call(echo, text=str(random.random()))

    with pytest.raises(FlowChanged, match="random value"):
        (run := start(dice)).replay(record(dice)[0])
    run.close()


def caught(work):
    with suppress(Exception):
        work()


MISUSES = {
    "Use ctx.sleep": lambda ctx: asyncio.sleep(1),
    "timers": lambda ctx: asyncio.wait_for(asyncio.Future(), 1),
    "a thread": lambda ctx: asyncio.to_thread(print),
    "the network": lambda ctx: asyncio.open_connection("127.0.0.1", 9),
    "in a tool": lambda ctx: ctx.sleep(
        caught(lambda: socket.create_connection(("127.0.0.1", 9))) or 1
    ),
    "a process": lambda ctx: subprocess.run(["true"], check=False),
    "changed a file": lambda ctx: open(os.devnull, "a"),  # noqa: PTH123, SIM115
    "file or a database": lambda ctx: sqlite3.connect(":memory:"),
    "can never happen": lambda ctx: asyncio.Event().wait(),
    r"does not declare undeclared.*uses=": lambda ctx: ctx.call(undeclared),
    "does not declare stranger": lambda ctx: ctx.run(agent("stranger"), "Go"),
    "Use ctx.run": lambda ctx: ctx.call(agent("stranger")),
    "must fit in JSON": lambda ctx: ctx.call(echo, text=object()),
    "cannot hold a secret": lambda ctx: ctx.call(echo, text=[SecretStr("x")]),
    "cannot be asked": lambda ctx: ctx.ask("?", socket.socket),
    "secret=True": lambda ctx: ctx.ask("?", list[SecretStr]),
    "cannot be compared": lambda ctx: SecretHandle("h") == "1234",
    "Name each argument": lambda ctx: ctx.call(echo, "x"),
    "Name the timeout": lambda ctx: ctx.event("paid", 30),
    "not called directly": lambda ctx: flow(busy)(ctx, "x"),
    "Do that in a tool": lambda ctx: Path(os.devnull, "folder").mkdir(),
    "positive seconds": lambda ctx: ctx.sleep("1h"),
    "raised ZeroDivisionError": lambda ctx: 1 / 0,
    "raised SystemExit": lambda ctx: exit(3),
}


@pytest.mark.parametrize("way_out", MISUSES)
def test_a_misuse_names_its_line_and_the_way_out(way_out):
    async def misuse(ctx):
        await MISUSES[way_out](ctx)

    with pytest.raises(FlowFailed, match=way_out) as failure:
        (run := start(misuse)).step(now(), "")
    run.close()
    assert "\nAt test_replay.py:" in str(failure.value)


def test_a_flow_may_import_log_and_read(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    monkeypatch.syspath_prepend(tmp_path)
    (source := tmp_path / "late_import.py").write_text("NAME = 'late'")
    logger = logging.Logger("flow")  # noqa: LOG001
    logger.addHandler(handler := logging.FileHandler(tmp_path / "log", delay=True))

    async def harmless(ctx):
        logger.warning("Started.")
        return __import__("late_import").NAME in source.read_text()

    assert record(harmless)[1] is True
    handler.close()


def test_one_limit_does_not_bring_back_an_agents_others():
    limits = flow(limits=Limits(cost=5, depth=3))(early).limits
    assert (limits.cost, limits.depth, limits.steps, limits.denials) == (5, 3, None, None)
    assert flow(limits=Limits(steps=500))(early).limits.steps == 500


@pytest.mark.parametrize("yields", [False, True])
async def test_a_loop_that_never_waits_is_stopped(yields):
    ended, loop = asyncio.Event(), asyncio.get_running_loop()

    async def spin(ctx):
        while True:
            if yields:
                await asyncio.sleep(0)

    def work():
        try:
            run.step(now(), "")
        finally:
            loop.call_soon_threadsafe(ended.set)

    run = start(spin)
    with pytest.raises(FlowFailed, match="without waiting"):
        await watched(run, work, 0.2)
    await ended.wait()


async def no_context(topic: str): ...


MISTAKES = {
    "async def": lambda: flow(lambda ctx: None),
    "ctx: FlowContext": lambda: flow(no_context),
    "not the name": lambda: flow(uses=["echo"])(early),
    r"uses=\[": lambda: flow(uses=echo)(early),
    "in tools=, not in handoffs": lambda: Agent("a", model="m", handoffs=[flow(early)]),
    "early is a flow": lambda: App(Agent("a", model="m", subagents=["early"]), flow(early)),
}


@pytest.mark.parametrize("way_out", MISTAKES)
def test_a_mistake_is_refused_with_the_way_out(way_out):
    with pytest.raises(InvalidInput, match=way_out):
        MISTAKES[way_out]()
