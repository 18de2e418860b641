"""The connection to Redis, single or Cluster. Every way that it can fail becomes `Unavailable`.

Outside this package, "the database" means the SQL one, which is `service/database.py`.
"""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.wire import Wire
from turnkeep.settings import Settings
from turnkeep.store.encryption import Cipher
from turnkeep.store.failover import Failover, is_demotion
from turnkeep.store.failures import unavailable
from turnkeep.store.keys import Keys, SessionKeys
from turnkeep.store.script import Arg, Refused, Script, equals, pairs
from turnkeep.store.subscriptions import Subscriptions
from turnkeep.store.unreadable import Unreadable
from turnkeep.store.urls import endpoint

log = logging.getLogger("turnkeep")

W = TypeVar("W", bound=Wire)

_LUA = Path(__file__).with_name("apply.lua").read_text()
_SHA = hashlib.sha1(_LUA.encode(), usedforsecurity=False).hexdigest()
_ARCHIVED = "archived"
_CONNECTIONS = 64
_TIMEOUT_SECONDS = 5.0
_REPLICA_WAIT_MS = 2000
# The address may follow the primary a moment late.
_FAILOVER_WAITS = (0, 0.1, 0.3, 0.6)


class Database:
    def __init__(self, url: str, settings: Settings) -> None:
        self.settings = settings
        self.keys = Keys(settings.app)
        self.cipher = Cipher(settings.encryption_keys)
        self._url = url
        self._options: dict[str, Any] = {
            "protocol": 2,
            "socket_connect_timeout": 2,
            # redis-py's own timeout can swallow a cancellation on Python 3.11, so `_calling` has it.
            "socket_timeout": None,
            "socket_keepalive": True,
        }
        # One quick retry replaces a connection that a restart left dead, or that timed out only
        # because this process's event loop was blocked while it opened.
        retry = Retry(NoBackoff(), 1, (exceptions.ConnectionError, exceptions.TimeoutError))
        self._endpoint = endpoint(url, _CONNECTIONS, retry=retry, **self._options)
        self.address = self._endpoint.address
        self.version = ""
        """Redis's version, once the connection is open."""
        self._node = Redis.from_pool(self._endpoint.pool)
        self._client: Any = self._node
        self._slots = asyncio.Semaphore(_CONNECTIONS - 1)
        # A Cluster sends every published message to every node, so one node is enough to listen.
        self.subscriptions = Subscriptions(self._node)
        self._failover = Failover(self._endpoint.pool, self.subscriptions)
        self.unreadable = Unreadable(lambda: self.read("HGET", self.keys.about, "key"))
        self.marks_rows = settings.embedded or settings.database_url is not None
        """Whether writes leave markers for the SQL database. See `outbox`."""
        self.restore: Callable[[str], Awaitable[None]]
        """Brings an archived session back, given its hash."""

    async def open(self) -> None:
        async with self._calling():
            hello = await self._client.execute_command("HELLO")
        self.version = pairs(hello).get("version", b"").decode()
        if b"cluster" in hello:
            if self.settings.redis_replicas:
                raise InvalidInput("TURNKEEP_REDIS_REPLICAS does not work with Redis Cluster.")
            self._client = RedisCluster.from_url(self._url, **self._options)
            async with self._calling():
                await self._client.initialize()
        else:
            self._failover.watch()

    async def close(self) -> None:
        await self._failover.close()
        await self.subscriptions.close()
        if self._client is not self._node:
            await self._client.aclose()
        await self._node.aclose()
        if self._endpoint.sentinel:
            await self._endpoint.sentinel.aclose()

    def pack(self, model: Wire) -> bytes:
        return self.cipher.encrypt(model.encode())

    def unpack(self, kind: type[W], data: bytes) -> W:
        return kind.model_validate_json(self.cipher.decrypt(data))

    async def read(self, *command: Arg) -> Any:
        async with self._calling():
            return await self._client.execute_command(*command)

    def script_on(self, keys: SessionKeys) -> Script:
        """A script that first brings the session back, if it is archived."""
        script = Script()
        script.session_hash = keys.root_hash
        script.require(_ARCHIVED, equals(0, "HEXISTS", keys.root_meta, "archived"))
        return script

    async def read_in(self, keys: SessionKeys, *command: Arg) -> Any:
        """A read from a session that may be archived. The reply is as a script gives it."""
        script = self.script_on(keys)
        script.read("reply", *command)
        return (await self.run(script))["reply"]

    async def read_many(self, commands: Sequence[Sequence[Arg]]) -> list[Any]:
        """Reads from any sessions, in one round trip."""
        if not commands:
            return []
        async with self._calling():
            pipeline = self._client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            return list(await pipeline.execute())

    async def scan(self) -> AsyncIterator[str]:
        """Every key of the app, on every node. One may come twice."""
        for node in self._primaries():
            cursor = None
            while cursor != 0:
                async with self._calling():
                    cursor, keys = await self._client.scan(
                        cursor or 0, match=self.keys.prefix + "*", count=500, **node
                    )
                if isinstance(cursor, dict):
                    (cursor,) = cursor.values()
                for key in keys:
                    yield key.decode()

    async def ask_primaries(self, *commands: Sequence[Arg]) -> list[list[dict[str, Any]]]:
        """Each primary's replies. One is empty where a managed Redis forbids the command."""

        async def ask(command: Sequence[Arg], node: dict[str, Any]) -> dict[str, Any]:
            async with self._calling():
                try:
                    return dict(await self._client.execute_command(*command, **node))
                except exceptions.ResponseError:
                    return {}

        return [[await ask(command, node) for command in commands] for node in self._primaries()]

    def _primaries(self) -> list[dict[str, Any]]:
        """The options that send a command to each."""
        if self._client is self._node:
            return [{}]
        return [{"target_nodes": node} for node in self._client.get_primaries()]

    async def ask_node(self, *command: Arg) -> Any:
        """A command about the server itself; None where a managed Redis forbids it."""
        async with self._calling():
            try:
                node: Any = self._node
                return await node.execute_command(*command)
            except exceptions.ResponseError:
                return None

    async def run(self, script: Script, *, retry_forever: bool = False) -> dict[str, Any]:
        """The replies to the script's reads, by name. An empty script is not sent.

        `retry_forever` waits out an outage, for a script that has the only copy of a result.
        """
        if script.is_empty:
            return {}
        delay = 0.05
        while True:
            try:
                return script.parse(await self._evaluate(script))
            except Refused as refusal:
                if not (refusal.label == _ARCHIVED and script.session_hash):
                    raise
                await self.restore(script.session_hash)
            except Unavailable as error:
                if not retry_forever:
                    raise
                if delay == 0.05:
                    log.warning("A write is waiting: %s", error)
                await asyncio.sleep(delay)
                delay = min(delay * 2, 1.0)

    async def _evaluate(self, script: Script) -> Any:
        async with self._calling():
            for wait in _FAILOVER_WAITS:
                try:
                    return await self._load_and_send(script)
                except exceptions.ResponseError as error:
                    if not is_demotion(error):
                        raise
                await asyncio.sleep(wait)
                await self._failover.reconnect()
            return await self._load_and_send(script)

    async def _load_and_send(self, script: Script) -> Any:
        args = (len(script.keys), *script.keys, *script.args)
        try:
            return await self._send(script, "EVALSHA", _SHA, *args)
        except exceptions.NoScriptError:
            return await self._send(script, "EVAL", _LUA, *args)

    async def _send(self, script: Script, *command: Arg) -> Any:
        wanted = self.settings.redis_replicas
        if not (wanted and script.writes):
            return await self._client.execute_command(*command)
        pipeline = self._client.pipeline(transaction=False)
        pipeline.execute_command(*command)
        # WAIT covers this connection's writes. A repeated script makes none, so publish something.
        pipeline.publish(self.keys.shared + "ack", "")
        pipeline.execute_command("WAIT", wanted, _REPLICA_WAIT_MS)
        reply, _, replicas = await pipeline.execute()
        if replicas < wanted:
            # They may have left because one of them is now the primary.
            await self._failover.reconnect()
            raise Unavailable(
                f"Only {replicas} of {wanted} Redis replicas confirmed a write. "
                "Bring them back, or lower TURNKEEP_REDIS_REPLICAS."
            )
        return reply

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator[None]:
        try:
            async with self._slots, asyncio.timeout(_TIMEOUT_SECONDS):
                yield
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            raise unavailable(self.address, error) from None
