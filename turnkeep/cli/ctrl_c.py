"""Lets Ctrl-C end one wait, rather than the process."""

import asyncio
import signal
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from turnkeep.tasks import stop

T = TypeVar("T")


async def unless_interrupted(work: Coroutine[Any, Any, T]) -> T | None:
    loop, pressed = asyncio.get_running_loop(), asyncio.Event()
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(pressed.set))
    working, listening = asyncio.create_task(work), asyncio.create_task(pressed.wait())
    try:
        done, _ = await asyncio.wait([working, listening], return_when="FIRST_COMPLETED")
    finally:
        signal.signal(signal.SIGINT, before)
        await stop(working, listening)
    return working.result() if working in done else None


@contextmanager
def ignored() -> Iterator[None]:
    """For while a child process has the terminal. Unlike SIG_IGN, the child does not inherit it."""
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
