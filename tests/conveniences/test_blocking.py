import asyncio
import contextvars
import inspect
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import get_args, get_type_hints

import pytest

from turnkeep import Agent, App, NotFound, Turn, TurnkeepError, blocking
from turnkeep.blocking import handles
from turnkeep.testing import ScriptedModel


async def test_threads_share_a_client_inside_a_running_loop(env):
    with blocking.dev(App(Agent("a", model=ScriptedModel("Hi.")))) as tk:
        with ThreadPoolExecutor(4) as pool:
            turns = list(pool.map(lambda name: tk.session(name).send("hello"), "abcd"))
            assert list(pool.map(lambda turn: turn.result(60).output, turns)) == ["Hi."] * 4
        assert [event.type for event in turns[0].events()][-1] == "turn.ended"
        with pytest.raises(NotFound):
            tk.inbox.get("nothing")
    with pytest.raises(TurnkeepError, match="is closed"):
        turns[0].state()


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def is_handle(kind):
    """Whether it is a class with async methods, or holds one."""
    ours = inspect.isclass(kind) and kind.__module__.startswith("turnkeep")
    return (ours and inspect.getmembers(kind, inspect.iscoroutinefunction)) or any(
        map(is_handle, get_args(kind))
    )


def test_the_blocking_client_has_every_member_of_the_async_one(env):
    with blocking.connect() as tk:
        twins = [tk, tk.session("s"), tk.turn("t")]
    for twin in twins:
        target = twin._target
        assert public(target) == public(twin) - {"close"}, "Add it to blocking/handles.py."
        for name in public(target):
            theirs, ours = getattr(target, name), getattr(twin, name)
            if inspect.ismethod(theirs):
                assert ours.__wrapped__ is theirs.__func__
                wrap = inspect.getclosurevars(ours.__func__).nonlocals["wrap"]
                unwrapped = wrap.__qualname__.startswith("_value")
                assert unwrapped != bool(
                    is_handle(get_type_hints(theirs)["return"])
                    or inspect.isasyncgenfunction(theirs)
                ), f"{name} needs another kind of twin."
            elif is_handle(type(theirs)):
                assert isinstance(ours, handles.Handle)
                twins.append(ours)
            else:
                assert ours == theirs
    assert tk.inbox in twins


def test_a_call_sees_its_callers_context_and_ends_on_ctrl_c_or_close(env, monkeypatch):
    trace, seen = contextvars.ContextVar("trace"), []
    entered, left = threading.Event(), threading.Event()
    result = Turn.result

    async def watched(self):
        seen.append(trace.get(None))
        entered.set()
        try:
            return await result(self)
        finally:
            left.set()

    def interrupt():
        entered.wait(60)
        turn.state(diagnose=False)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setattr(Turn, "result", watched)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor(1) as pool, blocking.connect() as tk:
        turn = tk.session("s").send("no worker takes this")
        trace.set("mine")
        pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            turn.result()
        signal.signal(signal.SIGINT, before)
        assert left.wait(60)
        assert seen == ["mine"]
        entered.clear()
        waiting = pool.submit(turn.result)
        assert entered.wait(60)
    with pytest.raises(TurnkeepError, match="is closed"):
        waiting.result()


def test_a_forked_child_is_told_to_connect_again(env):
    with blocking.connect() as tk:
        if not (child := os.fork()):
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                tk.inbox.list()
            except TurnkeepError as error:
                os._exit(0 if "after the fork" in str(error) else 1)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert tk.inbox.list() == []


def test_a_failure_in_the_background_is_named_by_every_later_call():
    broken = asyncio.Event()

    async def work():
        await broken.wait()
        raise RuntimeError("the worker broke")

    @asynccontextmanager
    async def working():
        async with asyncio.TaskGroup() as group:
            group.create_task(work())
            yield

    async def break_and_wait():
        broken.set()
        await asyncio.Event().wait()

    portal = blocking.Portal(working())
    for _ in range(2):
        with pytest.raises(TurnkeepError, match="the worker broke"):
            portal.call(break_and_wait)
    with pytest.raises(ExceptionGroup):
        portal.close()
