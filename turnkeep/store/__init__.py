"""All that turnkeep keeps in Redis.

Other packages import only this module, so Redis's keys and commands stay inside the package.
"""

from turnkeep.core.errors import Unavailable
from turnkeep.settings import Settings
from turnkeep.store.attempts import ToolAttempts
from turnkeep.store.chains import Chains
from turnkeep.store.channels import Channels
from turnkeep.store.database import Database
from turnkeep.store.encryption import Cipher
from turnkeep.store.events import Events, check_cursor
from turnkeep.store.inbox import Inbox
from turnkeep.store.index import Index
from turnkeep.store.index_sweep import IndexSweep
from turnkeep.store.inspection import Inspection
from turnkeep.store.journals import Claim, Fenced, Journals
from turnkeep.store.key_rotation import reseal
from turnkeep.store.notifications import Notifications
from turnkeep.store.schedules import Schedules
from turnkeep.store.script import Script
from turnkeep.store.secrets import Secrets
from turnkeep.store.sessions import Sessions
from turnkeep.store.todos import TodoLists
from turnkeep.store.tokens import END_USER, STAFF_ROLES, TOKEN_PREFIX, Token, Tokens, token_id
from turnkeep.store.tombstones import Tombstones
from turnkeep.store.turns import TurnLookup, Turns
from turnkeep.store.workers import WorkerInfo, WorkerRegistry

__all__ = [
    "END_USER",
    "FORMAT",
    "STAFF_ROLES",
    "TOKEN_PREFIX",
    "Chains",
    "Cipher",
    "Claim",
    "Fenced",
    "Store",
    "Token",
    "TurnLookup",
    "WorkerInfo",
    "check_cursor",
    "token_id",
]

FORMAT = 1
"""Raised only with a change that an earlier release would misread, and with its migration."""


class Store:
    def __init__(self, url: str, settings: Settings) -> None:
        self._db = db = Database(url, settings)
        self._index = index = Index(db)
        self.address = db.address
        self.cipher = db.cipher
        self.subscribe = Channels(db, index)
        self.chains = Chains(db, index)
        self.events = Events(db)
        self.inbox = Inbox(db, index, self.events)
        self.turns = Turns(db, index, self.chains, self.inbox)
        self.journals = Journals(db, index, self.chains, self.events, self.inbox, self.turns)
        self.attempts = ToolAttempts(db, index)
        self.tombstones = Tombstones(db)
        self.sessions = Sessions(db, index, self.chains, self.tombstones)
        self.todos = TodoLists(db, self.events)
        self.notifications = Notifications(db)
        self.schedules = Schedules(db)
        self.secrets = Secrets(db)
        self.tokens = Tokens(db)
        self.workers = WorkerRegistry(db)
        self.inspection = Inspection(db)
        self.unreadable = db.unreadable
        self._metadata = db.keys.about

    async def open(self) -> None:
        await self.connect()
        await self.check_format()

    async def connect(self) -> None:
        await self._db.open()

    async def check_format(self) -> None:
        found = await self.metadata("format")
        if found is None:
            await self.set_metadata("format", str(FORMAT))
        elif found != str(FORMAT):
            raise Unavailable(
                f"The data in Redis has format {found}, and this turnkeep reads format {FORMAT}. "
                "Upgrade turnkeep."
            )

    async def check_writable(self) -> None:
        """Raises why Redis takes no writes, if it takes none. It changes no stored value."""
        script = Script()
        script.do("HSETNX", self._metadata, "format", FORMAT)
        await self._db.run(script)

    async def close(self) -> None:
        await self._db.close()

    async def metadata(self, name: str) -> str | None:
        """A fact about the whole app: its `format`, or its workers' `temporal` namespace or `key`."""
        value = await self._db.read("HGET", self._metadata, name)
        return value.decode() if value else None

    async def set_metadata(self, name: str, value: str) -> None:
        script = Script()
        script.do("HSET", self._metadata, name, value)
        await self._db.run(script)

    def index_sweep(self) -> IndexSweep:
        return IndexSweep(self._db, self._index)

    async def reseal(self) -> int:
        return await reseal(self._db)
