"""Wakes waiters when something is published on their channel. All of them share one connection.

A message has no content, and only says to read again. One that is lost costs a waiter its timeout.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, RedisError

from turnkeep.store.failures import FIX_ACL
from turnkeep.tasks import stop

log = logging.getLogger("turnkeep")


class Subscription:
    def __init__(self) -> None:
        self._notified = asyncio.Event()

    def notify(self) -> None:
        self._notified.set()

    async def wait(self, timeout: float) -> bool:
        """Whether a message has come since the last wait."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._notified.wait()
        notified = self._notified.is_set()
        self._notified.clear()
        return notified


class Subscriptions:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._subscriptions: dict[str, set[Subscription]] = {}
        self._live: set[str] = set()
        self._changed = asyncio.Event()
        self._moved = asyncio.Event()
        self._refused = False
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def to(self, channel: str) -> Iterator[Subscription]:
        """The waiter is also woken once Redis confirms, so that it misses nothing meanwhile."""
        subscription = Subscription()
        if channel in self._subscriptions or channel in self._live:
            subscription.notify()  # no new subscription will confirm itself
        self._subscriptions.setdefault(channel, set()).add(subscription)
        self._changed.set()
        self._task = self._task or asyncio.create_task(self._listen())
        try:
            yield subscription
        finally:
            self._subscriptions[channel].discard(subscription)
            if not self._subscriptions[channel]:
                del self._subscriptions[channel]
                self._changed.set()

    def reconnect(self) -> None:
        self._moved.set()

    async def close(self) -> None:
        if self._task:
            await stop(self._task)

    async def _listen(self) -> None:
        while True:
            self._moved.clear()
            pubsub: Any = self._redis.pubsub()
            try:
                await pubsub.connect()
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._subscribe(pubsub))
                    group.create_task(self._dispatch(pubsub))
                    await self._moved.wait()
                    raise ConnectionResetError
            except* NoPermissionError:
                if not self._refused:
                    log.warning("Redis refuses subscriptions, so waits are slow. %s", FIX_ACL)
                self._refused = True
                await asyncio.sleep(5)
            except* (RedisError, OSError):
                await asyncio.sleep(0.5)
            finally:
                await pubsub.aclose()

    async def _subscribe(self, pubsub: Any) -> None:
        self._live = set()
        while True:
            self._changed.clear()
            before, self._live = self._live, set(self._subscriptions)
            if new := self._live - before:
                await pubsub.subscribe(*new)
            if old := before - self._live:
                await pubsub.unsubscribe(*old)
            await self._changed.wait()

    async def _dispatch(self, pubsub: Any) -> None:
        while True:
            message = await pubsub.get_message(timeout=60)
            if message and message["channel"]:
                for subscription in self._subscriptions.get(message["channel"].decode(), ()):
                    subscription.notify()
