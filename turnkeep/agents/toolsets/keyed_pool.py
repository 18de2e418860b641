"""A connection for each key, and no more than so many at once.

A connection is closed only while nothing uses it. Nothing waits for a slot while it uses a
connection, so busy keys take turns and cannot deadlock.
"""

import asyncio
import contextvars
from collections import OrderedDict
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

from pydantic_ai.toolsets import AbstractToolset

from turnkeep.agents.toolsets.connection import Key
from turnkeep.agents.toolsets.connections import Connections, Listing
from turnkeep.agents.toolsets.factory import make
from turnkeep.agents.toolsets.toolset import Toolset
from turnkeep.core.errors import InvalidInput, Unavailable

T = TypeVar("T")

_SLOT_SECONDS = 10.0
# A dead server can take long to close. After this, another key gets its slot.
_HAND_OVER_SECONDS = 5.0


def _detached(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """The task outlives the turn that starts it, so it must not inherit that turn's context."""
    return asyncio.create_task(work, context=contextvars.Context())


class Entry:
    """One key's connection, from its wait for a slot until it is closed."""

    def __init__(self, toolset: Toolset, key: Key, slots: asyncio.Semaphore) -> None:
        self.users = 0
        self.has_worked = False
        self.has_failed = False
        self.has_slot = asyncio.Event()
        self._slots = slots
        self._connections = Connections(key)
        self._made = _detached(self._make(toolset, key))

    async def _make(self, toolset: Toolset, key: Key) -> AbstractToolset[Any] | Exception:
        await self._slots.acquire()
        self.has_slot.set()
        try:
            return await make(toolset, key)
        except (Unavailable, InvalidInput) as error:
            self.has_failed = True
            return error

    async def list(self, key: Key) -> Listing:
        await asyncio.wait([self._made])
        if self._made.cancelled():
            raise Unavailable("The worker is shutting down.")
        if isinstance(made := self._made.result(), Exception):
            raise made
        try:
            listing = await self._connections.list(made, key.ctx)
        except Unavailable:
            self.has_failed = True
            raise
        self.has_worked = True
        return listing

    async def close(self) -> None:
        self._made.cancel()
        closing = asyncio.create_task(self._connections.close())
        await asyncio.wait([self._made, closing], timeout=_HAND_OVER_SECONDS)
        if self.has_slot.is_set():
            self._slots.release()
        await closing


class KeyedPool:
    def __init__(self, most: int) -> None:
        self._most = max(most, 1)
        self._slots = asyncio.Semaphore(self._most)
        self._newest: dict[tuple[int, int, str], Entry] = {}
        # Least recently used first. A failed entry stays until its last call has ended.
        self._entries: OrderedDict[Entry, tuple[int, int, str]] = OrderedDict()
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def use(
        self, toolset: Toolset, key: Key, *, patient: bool = False
    ) -> AsyncIterator[tuple[Entry, Listing]]:
        """Keep the key's connection open. Unless `patient`, the wait for a slot is brief."""
        for may_retry in True, False:
            with self._using(toolset, key) as entry:
                await self._wait_for_slot(entry, None if patient else _SLOT_SECONDS)
                try:
                    listing = await entry.list(key)
                except Unavailable:
                    # It may have dropped while idle, or its credentials may have been rotated.
                    if may_retry and entry.has_worked:
                        continue
                    raise
                yield entry, listing
                return

    async def _wait_for_slot(self, entry: Entry, seconds: float | None) -> None:
        try:
            async with asyncio.timeout(seconds):
                await entry.has_slot.wait()
        except TimeoutError:
            raise Unavailable(
                f"All {self._most} of the worker's toolset connections are in use. The turn goes "
                "on when one is free. To allow more, raise Tuning's toolset_connections."
            ) from None

    @contextmanager
    def _using(self, toolset: Toolset, key: Key) -> Iterator[Entry]:
        # By the functions, which the app keeps alive, since a `Toolset` may be copied.
        name = id(toolset.toolset), id(toolset._key), key.digest
        entry = self._newest.get(name)
        if entry is None or entry.has_failed:
            entry = self._newest[name] = Entry(toolset, key, self._slots)
            self._entries[entry] = name
        entry.users += 1
        try:
            self._evict()
            yield entry
        finally:
            entry.users -= 1
            if entry in self._entries:
                self._entries.move_to_end(entry)
            self._evict()

    def _evict(self) -> None:
        idle = [entry for entry in self._entries if not entry.users]
        for entry in idle:
            if entry.has_failed or not entry.has_slot.is_set():
                self._remove(entry)
        for entry in idle:
            if entry in self._entries and len(self._entries) > self._most:
                self._remove(entry)

    def _remove(self, entry: Entry) -> None:
        name = self._entries.pop(entry)
        if self._newest.get(name) is entry:
            del self._newest[name]
        task = _detached(entry.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        for entry in list(self._entries):
            self._remove(entry)
        await asyncio.gather(*self._closing)
