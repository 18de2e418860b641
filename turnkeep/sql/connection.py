"""The connection to SQLite or Postgres. Every way that it can fail becomes `Unavailable`."""

import asyncio
import base64
import re
import secrets
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Executable, Row, Table, event, exc, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from turnkeep.core.errors import InvalidInput, Misconfigured, Unavailable, unavailable_at
from turnkeep.core.text import clip
from turnkeep.sql import schema, tables
from turnkeep.store import Cipher

T = TypeVar("T")
Rows = Sequence[Row[*tuple[Any, ...]]]

TIMEOUT_SECONDS = 30.0
_CONNECT_SECONDS = 5
_UPGRADING = threading.Lock()
_REFUSED = re.compile(r"authentication failed|no password|no pg_hba|does not exist")


@dataclass
class Transaction:
    """Holds the app's one write lock, so writers never overtake each other."""

    db: "Connection"
    _connection: AsyncConnection
    database_id: str = ""
    """Made with the app's first row. It tells this database from another."""
    number: int = 0
    """Counts the app's transactions. It tells a database that was restored from an older backup."""

    async def run(
        self, statement: Executable, rows: Sequence[Mapping[str, Any]] | None = None
    ) -> Rows:
        if rows is not None and not rows:
            return []
        result = await self._connection.execute(statement, rows)
        return result.all() if result.returns_rows else []

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        return (sqlite if self.db.is_sqlite else postgresql).insert(table)  # type: ignore[no-any-return]


class Connection:
    def __init__(self, url: str | None, app: str, cipher: Cipher) -> None:
        self.app = app
        self.cipher = cipher
        self._engine = _engine(url)
        self.is_sqlite = self._engine.dialect.name == "sqlite"
        place = self._engine.url
        host = f"{place.host}:{place.port or 5432}/" if place.host else ""
        self.address = f"{host}{place.database or ''}"
        self._is_migrated = False
        self._writing = asyncio.Lock()
        self._running: set[asyncio.Task[Any]] = set()

    def seal(self, json: bytes) -> str:
        data = self.cipher.encrypt(json)
        return (
            "encrypted:" + base64.b64encode(data).decode() if self.cipher.enabled else data.decode()
        )

    def unseal(self, sealed: str) -> bytes:
        return self.cipher.decrypt(stored_bytes(sealed))

    async def read(self, query: Executable, *, timeout: float = TIMEOUT_SECONDS) -> Rows:
        async def read() -> Rows:
            async with self._engine.connect() as connection:
                return (await connection.execute(query)).all()

        return await self._bounded(read, timeout)

    async def id(self) -> str | None:
        query = select(tables.apps.c.id).where(tables.apps.c.app == self.app)
        return next((row.id for row in await self.read(query)), None)

    async def write(
        self, work: Callable[[Transaction], Awaitable[T]], *, timeout: float = TIMEOUT_SECONDS
    ) -> T:
        """Commits what `work` did, unless it raises."""

        async def write() -> T:
            async with self._writing, self._engine.begin() as connection:
                tx, apps = Transaction(self, connection), tables.apps
                first = tx.insert(apps).values(app=self.app, id=secrets.token_hex(8), writes=1)
                lock = first.on_conflict_do_update(
                    index_elements=["app"], set_={"writes": apps.c.writes + 1}
                )
                ((tx.database_id, tx.number),) = await tx.run(
                    lock.returning(apps.c.id, apps.c.writes)
                )
                return await work(tx)

        return await self._bounded(write, timeout)

    async def _bounded(self, work: Callable[[], Coroutine[Any, Any, T]], timeout: float) -> T:
        """In a task of its own, since a driver that is cancelled still waits for its server."""

        async def migrated() -> T:
            await self._migrate()
            return await work()

        task = asyncio.create_task(migrated())
        self._running.add(task)
        task.add_done_callback(self._ended)
        try:
            await asyncio.wait([task], timeout=timeout)
            if not task.done():
                raise self._unavailable("timed out")
            return task.result()
        except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
            raise self._unavailable(str(getattr(error, "orig", error))) from None
        finally:
            task.cancel()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        _ = task.cancelled() or task.exception()

    async def _migrate(self) -> None:
        if self._is_migrated:
            return
        async with self._writing, self._engine.connect() as connection:
            found = await connection.run_sync(schema.version)
            if found > schema.VERSION:
                raise unavailable_at(
                    "The database",
                    self.address,
                    f"has schema {found}, and this turnkeep knows "
                    f"up to {schema.VERSION}. Upgrade turnkeep.",
                    Misconfigured,
                )
            if found < schema.VERSION:
                await _upgrade(connection)
        self._is_migrated = True

    def _unavailable(self, reason: str) -> Unavailable:
        # Later lines can quote a row.
        reason = clip(reason.partition("\n")[0].rpartition("failed: ")[2].rstrip("."), 200)
        kind = Misconfigured if _REFUSED.search(reason) else Unavailable
        return unavailable_at(
            "The database",
            self.address,
            f"cannot be used ({reason}). Check it, and TURNKEEP_DATABASE_URL.",
            kind,
        )

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=2)
        await self._engine.dispose()


async def _upgrade(connection: AsyncConnection) -> None:
    """One at a time in a process, on any event loop: Alembic keeps its context in globals."""
    while not _UPGRADING.acquire(blocking=False):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    try:
        await connection.run_sync(schema.upgrade)
    finally:
        _UPGRADING.release()


def stored_bytes(sealed: str) -> bytes:
    kind, _, rest = sealed.partition(":")
    return base64.b64decode(rest) if kind == "encrypted" else sealed.encode()


def _engine(url: str | None) -> AsyncEngine:
    try:
        given = make_url(url or "sqlite://")
    except (exc.ArgumentError, ValueError):
        raise InvalidInput(
            "TURNKEEP_DATABASE_URL cannot be read. Give postgresql://USER:PASSWORD@HOST:PORT/NAME."
        ) from None
    if given.get_backend_name() == "sqlite":
        engine = create_async_engine(
            given.set(drivername="sqlite+aiosqlite"),
            connect_args={"timeout": 10},
            hide_parameters=True,
        )
        # Readers do not wait for the writer, and what is deleted is overwritten.
        _on_connect(engine, "PRAGMA journal_mode = WAL", "PRAGMA secure_delete = ON")
        return engine
    # The last two end a connection whose network has gone.
    options = {
        "connect_timeout": _CONNECT_SECONDS,
        "keepalives_idle": 15,
        "tcp_user_timeout": 30_000,
    }
    engine = create_async_engine(
        given.set(drivername="postgresql+psycopg"),
        # A prepared statement's one plan would not suit both a rare tool and a common one.
        connect_args={"prepare_threshold": None}
        | {name: value for name, value in options.items() if name not in given.query},
        pool_pre_ping=True,
        hide_parameters=True,
    )
    # A frozen worker must not keep the write lock.
    _on_connect(engine, f"SET idle_in_transaction_session_timeout = '{TIMEOUT_SECONDS:g}s'")
    return engine


def _on_connect(engine: AsyncEngine, *statements: str) -> None:
    @event.listens_for(engine.sync_engine, "connect")
    def run(connection: Any, _: object) -> None:
        cursor = connection.cursor()
        for statement in statements:
            cursor.execute(statement)
        cursor.close()
        connection.commit()
