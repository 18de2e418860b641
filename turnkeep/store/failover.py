"""Moves a process's connections to the new primary. A failover can leave them open on the old."""

import asyncio
from contextlib import suppress
from typing import Any

from redis.asyncio import ConnectionPool
from redis.exceptions import MasterDownError, ReadOnlyError, RedisError, ResponseError

from turnkeep.store.subscriptions import Subscriptions
from turnkeep.tasks import stop

_CHECK_SECONDS = 2.0
_TIMEOUT_SECONDS = 5.0


def is_demotion(error: ResponseError) -> bool:
    """Whether a replica gave this reply. UNBLOCKED ends a `WAIT` when its server becomes one."""
    return isinstance(error, ReadOnlyError | MasterDownError) or str(error).startswith("UNBLOCKED")


class Failover:
    def __init__(self, pool: ConnectionPool, subscriptions: Subscriptions) -> None:
        self._pool: Any = pool
        self._subscriptions = subscriptions
        self._task: asyncio.Task[None] | None = None

    async def reconnect(self) -> None:
        """Commands that are under way finish first."""
        self._subscriptions.reconnect()
        await self._pool.update_active_connections_for_reconnect()
        with suppress(RedisError, OSError):
            await self._pool.disconnect(inuse_connections=False)

    def watch(self) -> None:
        """A replica refuses only writes, so a process that reads or listens would never notice."""
        self._task = self._task or asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._task:
            await stop(self._task)

    async def _watch(self) -> None:
        connection, lost = self._pool.make_connection(), False
        try:
            while True:
                if not await _reaches_a_primary(connection):
                    lost = True
                    await connection.disconnect(nowait=True)
                elif lost:
                    lost = False
                    await self.reconnect()
                await asyncio.sleep(_CHECK_SECONDS)
        finally:
            await connection.disconnect(nowait=True)


async def _reaches_a_primary(connection: Any) -> bool:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await connection.connect()
            await connection.send_command("HELLO")
            return b"replica" not in await connection.read_response()
    except (RedisError, OSError):
        return False
