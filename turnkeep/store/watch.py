"""Wakes waiters when a channel is announced, over one connection however many there are.

An announcement is only a hint to read again: one that is lost costs a waiter its timeout.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError


class Bell:
    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, timeout: float) -> bool:
        """Whether it has rung since the last wait."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._rung.wait()
        rung = self._rung.is_set()
        self._rung.clear()
        return rung


class Watch:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._bells: dict[str, set[Bell]] = {}
        self._live: set[str] = set()
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def on(self, channel: str) -> Iterator[Bell]:
        """The bell also rings once the subscription is live, so nothing falls in the gap."""
        bell = Bell()
        if channel in self._bells or channel in self._live:
            bell.ring()  # no new subscription will confirm itself
        self._bells.setdefault(channel, set()).add(bell)
        self._changed.set()
        self._task = self._task or asyncio.create_task(self._listen())
        try:
            yield bell
        finally:
            self._bells[channel].discard(bell)
            if not self._bells[channel]:
                del self._bells[channel]
                self._changed.set()

    async def close(self) -> None:
        while self._task and not self._task.done():
            self._task.cancel()
            await asyncio.wait([self._task], timeout=0.1)

    async def _listen(self) -> None:
        while True:
            pubsub: Any = self._redis.pubsub()
            try:
                await pubsub.connect()
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._subscribe(pubsub))
                    group.create_task(self._ring(pubsub))
            except* (RedisError, OSError):
                await asyncio.sleep(0.5)
            finally:
                await pubsub.aclose()

    async def _subscribe(self, pubsub: Any) -> None:
        self._live = set()
        while True:
            self._changed.clear()
            before, self._live = self._live, set(self._bells)
            if new := self._live - before:
                await pubsub.subscribe(*new)
            if old := before - self._live:
                await pubsub.unsubscribe(*old)
            await self._changed.wait()

    async def _ring(self, pubsub: Any) -> None:
        while True:
            message = await pubsub.get_message(timeout=60)
            if message and message["channel"]:
                for bell in self._bells.get(message["channel"].decode(), ()):
                    bell.ring()
