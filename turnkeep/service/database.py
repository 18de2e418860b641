"""The app's SQL database, opened on first use. A process that needs none never imports it."""

import asyncio
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote

from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.embedded.home import Home
from turnkeep.settings import Settings
from turnkeep.store import Cipher, SessionCopy, Store

if TYPE_CHECKING:
    from turnkeep.sql import Sql


class Database:
    def __init__(self, settings: Settings) -> None:
        self._app = settings.app
        self._url = settings.database_url
        if self._url is None and settings.embedded:
            self._url = f"sqlite:///{quote(str(Home(settings.home).database))}"
        if self._url and self._url.startswith("postgres") and not find_spec("psycopg"):
            raise InvalidInput(
                'Postgres needs an extra. In turnkeep\'s folder: pip install ".[postgres]"'
            )
        self.is_set = self._url is not None
        self.store: Store
        """Set once the store is made, since each needs the other."""
        self._sql: Sql | None = None

    async def sql(self) -> "Sql":
        if not self.is_set:
            raise Unavailable(
                "Part of this app's data is in its database, and this process has none. "
                "Set TURNKEEP_DATABASE_URL as the workers have it."
            )
        if self._sql is None:
            made = await self._make(self._url, self.store.cipher)
            self._sql = self._sql or made
        return self._sql

    async def in_memory(self) -> "Sql":
        """An empty database in memory. The caller closes its connection."""
        return await self._make(None, Cipher())

    async def _make(self, url: str | None, cipher: Cipher) -> "Sql":
        module = await asyncio.to_thread(import_module, "turnkeep.sql")
        sql: Sql = module.Sql(url, self._app, cipher, self.store.unreadable)
        return sql

    async def copy_of(self, root_hash: str) -> SessionCopy | None:
        return await (await self.sql()).archives.read(root_hash)

    async def locate(
        self, kind: Literal["turn", "ask"], id_: str, *, prefix: bool
    ) -> list[tuple[str, str]]:
        return await (await self.sql()).listing.locate(kind, id_, prefix=prefix)

    async def close(self) -> None:
        if self._sql:
            await self._sql.connection.close()
