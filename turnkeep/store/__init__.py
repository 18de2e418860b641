"""All that turnkeep keeps in Redis.

Other packages import only this module, so Redis's keys and commands stay inside the package.
"""

from turnkeep.core.errors import Unavailable
from turnkeep.settings import Settings
from turnkeep.store import archiving
from turnkeep.store.archive import Archive, SessionCopy
from turnkeep.store.archiving import Archiving, IdleSession
from turnkeep.store.attempts import ToolAttempts
from turnkeep.store.budgets import Budgets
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
from turnkeep.store.open_turns import OpenTurns
from turnkeep.store.outbox import BATCH, UNREADABLE, Outbox, Unsent
from turnkeep.store.schedules import Schedules
from turnkeep.store.script import Script, equals
from turnkeep.store.secrets import Secrets
from turnkeep.store.sessions import Sessions
from turnkeep.store.sign_ins import SIGN_IN_PREFIX, SignIn, SignIns
from turnkeep.store.todos import TodoLists
from turnkeep.store.tokens import (
    END_USER,
    STAFF_ROLES,
    TOKEN_PREFIX,
    Token,
    Tokens,
    hash_of,
    token_id,
)
from turnkeep.store.tombstones import Tombstones
from turnkeep.store.turns import TurnLookup, Turns
from turnkeep.store.unreadable import Unreadable
from turnkeep.store.workers import WorkerInfo, WorkerRegistry

__all__ = [
    "BATCH",
    "END_USER",
    "FORMAT",
    "SIGN_IN_PREFIX",
    "STAFF_ROLES",
    "TOKEN_PREFIX",
    "UNREADABLE",
    "Archive",
    "Chains",
    "Cipher",
    "Claim",
    "Fenced",
    "IdleSession",
    "SessionCopy",
    "SignIn",
    "Store",
    "Token",
    "TurnLookup",
    "Unreadable",
    "Unsent",
    "WorkerInfo",
    "check_cursor",
    "hash_of",
    "token_id",
]

FORMAT = 1
"""The data format of a new app. Raise it only for a change that an earlier release would misread."""


class Store:
    def __init__(self, url: str, settings: Settings, archive: Archive) -> None:
        self._db = db = Database(url, settings)
        self._index = index = Index(db, archive)
        self.address = db.address
        self.cipher = db.cipher
        self.subscribe = Channels(db, index)
        self.chains = Chains(db, index)
        self.archiving = Archiving(db, index, self.chains, archive)
        db.restore = self.archiving.restore
        self.outbox = Outbox(db, index, self.chains)
        self.budgets = Budgets(db)
        self.events = Events(db)
        self.inbox = Inbox(db, index, self.events)
        self.turns = Turns(db, index, self.chains, self.inbox)
        self.journals = Journals(db, index, self.chains, self.events, self.inbox, self.turns)
        self.open_turns = OpenTurns(db, self.turns)
        self.attempts = ToolAttempts(db, index, self.journals)
        self.tombstones = Tombstones(db)
        self.sessions = Sessions(db, index, self.chains, self.tombstones, self.outbox)
        self.todos = TodoLists(db, self.events, self.outbox)
        self.notifications = Notifications(db)
        self.schedules = Schedules(db)
        self.secrets = Secrets(db)
        self.tokens = Tokens(db)
        self.sign_ins = SignIns(db)
        self.workers = WorkerRegistry(db)
        self.inspection = Inspection(db)
        self.unreadable = db.unreadable
        self._metadata = db.keys.about

    async def open(self) -> None:
        await self.connect()
        await self.check_format()

    async def connect(self) -> None:
        await self._db.open()

    async def check_format(self) -> int:
        stored, database = await self._db.read("HMGET", self._metadata, "format", "database")
        # A process that was given no database must still mark what it writes, for those that were.
        self._db.marks_rows |= bool(database)
        if stored is None:
            await self.check_writable()
            return FORMAT
        if (found := stored.decode()) not in (str(FORMAT), str(archiving.FORMAT)):
            raise Unavailable(
                f"The data in Redis has format {found}, and this turnkeep reads up to format "
                f"{archiving.FORMAT}. Upgrade turnkeep."
            )
        return int(found)

    async def check_writable(self) -> None:
        """Raises why Redis takes no writes, if it takes none. It changes no stored value."""
        script = Script()
        script.do("HSETNX", self._metadata, "format", FORMAT)
        await self._db.run(script)

    async def close(self) -> None:
        await self._db.close()

    async def metadata(self, name: str) -> str | None:
        """A fact about the whole app, such as its `format` or its workers' `temporal` namespace."""
        value = await self._db.read("HGET", self._metadata, name)
        return value.decode() if value else None

    async def set_metadata(self, name: str, value: str) -> None:
        script = Script()
        script.allow_when_full(self._metadata)
        script.do("HSET", self._metadata, name, value)
        await self._db.run(script)

    async def replace_metadata(self, name: str, old: str, new: str) -> None:
        script = Script()
        with script.when(equals(old, "HGET", self._metadata, name)):
            script.do("HSET", self._metadata, name, new)
        await self._db.run(script)

    @property
    def marks_rows(self) -> bool:
        return self._db.marks_rows

    async def is_partial(self) -> bool:
        return await self._index.is_partial()

    def index_sweep(self) -> IndexSweep:
        return IndexSweep(self._db, self._index)

    async def reseal(self) -> int:
        return await reseal(self._db)
