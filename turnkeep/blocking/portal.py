"""An event loop in a thread of its own, for code that has no `await`."""

import asyncio
import atexit
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

from turnkeep.core.errors import TurnkeepError, first_of

T = TypeVar("T")

_CLOSED = "This client is closed. Get a new one from turnkeep.blocking.connect()."


class Portal:
    """Holds an async context open on a loop in its own thread, and runs calls on that loop."""

    def __init__(self, context: AbstractAsyncContextManager[Any]) -> None:
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._closed = False
        self._calls: set[Future[Any]] = set()
        self._entered: Future[Any] = Future()
        self._failure: BaseException | None = None
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._run, args=(context,), name="turnkeep", daemon=True
        )
        self._thread.start()
        try:
            self.value = self._entered.result()
        except BaseException:
            self._close_quietly()
            raise
        atexit.register(self._close_quietly)

    def _run(self, context: AbstractAsyncContextManager[Any]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._keep_open(context))

    async def _keep_open(self, context: AbstractAsyncContextManager[Any]) -> None:
        try:
            async with context as value:
                self._entered.set_result(value)
                await self._closing.wait()
        except BaseException as error:
            if self._entered.done():
                self._failure = error
            else:
                self._entered.set_exception(error)
        finally:
            # A call that came after this would wait for ever on a loop that has stopped.
            with self._lock:
                self._closed = True

    def _closed_error(self) -> TurnkeepError:
        error = self._failure and first_of(self._failure)
        return TurnkeepError(f"{_CLOSED} It was ended by {error!r}." if error else _CLOSED)

    def check(self) -> None:
        if os.getpid() != self._pid:
            raise TurnkeepError(
                "This client was opened before a fork, and its thread stayed in the parent. "
                "Call turnkeep.blocking.connect() in each process, after the fork."
            )
        if self._closed:
            raise self._closed_error()

    def _check_thread(self) -> None:
        if threading.current_thread() is self._thread:
            raise TurnkeepError(
                "A blocking call here would stop the client's own loop. "
                "In an async tool, use turnkeep.connect() and await."
            )

    def call(self, start: Callable[[], Awaitable[T]]) -> T:
        async def run() -> T:
            return await start()

        self.check()  # before the lock, which a fork may have copied while it was held
        self._check_thread()
        with self._lock:
            self.check()
            # The task gets a copy of this thread's context variables.
            future = asyncio.run_coroutine_threadsafe(run(), self._loop)
            self._calls.add(future)
        try:
            return future.result()
        except CancelledError:
            raise self._closed_error() from None
        finally:
            future.cancel()  # after Ctrl-C, it is still running
            with self._lock:
                self._calls.discard(future)

    def iterate(self, items: AsyncIterator[Any]) -> Iterator[Any]:
        # The loop closes a generator that is dropped half read.
        end = object()
        while (item := self.call(lambda: anext(items, end))) is not end:
            yield item

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        self._check_thread()
        with self._lock:
            self._closed = True
            for future in self._calls:
                future.cancel()
        with suppress(RuntimeError):  # the loop has closed already
            self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        atexit.unregister(self._close_quietly)
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _close_quietly(self) -> None:
        with suppress(Exception):
            self.close()
