"""Runs a flow's code in a thread, and stops it if it goes on for too long without waiting."""

import asyncio
import ctypes
import sys
import threading
import traceback
from collections.abc import Callable
from typing import TypeVar

from turnkeep.agents.flows.run import FlowRun
from turnkeep.agents.flows.tracebacks import where
from turnkeep.agents.user_code import invoke
from turnkeep.core.errors import FlowFailed

T = TypeVar("T")

# Counted in ticks, so that a worker that was frozen does not blame the flow.
_TICKS = 10


class _Stop(BaseException):
    pass


async def watched(run: FlowRun, work: Callable[[], T], seconds: float) -> T:
    """`seconds` is for each round. Raises `FlowFailed` past it."""
    threads: list[int] = []

    def in_thread() -> T:
        threads.append(threading.get_ident())
        try:
            return work()
        finally:
            threads.clear()

    task = asyncio.ensure_future(invoke(in_thread))
    rounds, ticks = run.rounds, 0
    try:
        while not (await asyncio.wait([task], timeout=seconds / _TICKS))[0]:
            rounds, ticks = run.rounds, ticks + 1 if run.rounds == rounds else 0
            if ticks >= _TICKS and (frame := sys._current_frames().get(next(iter(threads), 0))):
                raise FlowFailed(
                    f"The flow {run.flow.name} ran for {seconds:g} s without waiting. Await one of "
                    "its context's methods in each loop, and do slow work in a tool."
                    + where(traceback.extract_stack(frame), run.flow.function)
                )
        result: T = task.result()
        return result
    finally:
        if not task.done():
            task.cancel()
            run.loop.stopped = True
            for thread in threads:
                # Python has no other way to end a thread that spins.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(_Stop)
                )
