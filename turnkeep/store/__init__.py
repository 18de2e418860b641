"""All that turnkeep keeps in Redis. Nothing here knows of Temporal."""

from turnkeep.core.errors import Unavailable
from turnkeep.settings import Settings
from turnkeep.store.chains import Chains
from turnkeep.store.database import Database
from turnkeep.store.events import Events
from turnkeep.store.inbox import Inbox
from turnkeep.store.index import Index
from turnkeep.store.journals import Journals
from turnkeep.store.roster import Roster
from turnkeep.store.script import Script
from turnkeep.store.sessions import Sessions
from turnkeep.store.todos import TodoLists
from turnkeep.store.tokens import Tokens
from turnkeep.store.tries import Tries
from turnkeep.store.turns import Turns

FORMAT = 1
"""Raised only with a change that an earlier release would misread, and with its migration."""

_DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
HIDDEN_SETTINGS = "Redis hides its settings. Check with its provider that it has: {}.".format(
    ", ".join(f"{name} {value}" for name, value in _DURABLE.items())
)


class Store:
    def __init__(self, url: str, settings: Settings) -> None:
        self.db = db = Database(url, settings)
        self.index = Index(db)
        self.chains = Chains(db, self.index)
        self.events = Events(db)
        self.inbox = Inbox(db, self.index, self.events)
        self.turns = Turns(db, self.index, self.chains, self.inbox)
        self.journals = Journals(db, self.index, self.chains, self.events, self.inbox, self.turns)
        self.tries = Tries(db, self.index)
        self.sessions = Sessions(db, self.index, self.chains)
        self.todos = TodoLists(db, self.events)
        self.tokens = Tokens(db)
        self.roster = Roster(db)
        self._about = db.keys.shared + "about"

    async def open(self) -> None:
        await self.db.open()
        await self.check_format()

    async def check_format(self) -> None:
        found = await self.about("format")
        if found is None:
            await self.declare("format", str(FORMAT))
        elif found != str(FORMAT):
            raise Unavailable(
                f"The data in Redis has format {found}, and this turnkeep reads format {FORMAT}. "
                "Upgrade turnkeep."
            )

    async def close(self) -> None:
        await self.db.close()

    async def about(self, name: str) -> str | None:
        value = await self.db.read("HGET", self._about, name)
        return value.decode() if value else None

    async def declare(self, name: str, value: str) -> None:
        script = Script()
        script.do("HSET", self._about, name, value)
        await self.db.run(script)

    async def weaknesses(self) -> list[str]:
        """The settings with which this Redis can lose what it has acknowledged."""
        nodes = await self.db.configuration(*_DURABLE)
        if not nodes or not all(nodes):
            return [HIDDEN_SETTINGS]
        return [
            f"Redis has `{name} {found}` and can lose sessions. Set `{name} {value}`."
            for name, value in _DURABLE.items()
            for found in sorted({str(node.get(name)) for node in nodes} - {value})
        ]
