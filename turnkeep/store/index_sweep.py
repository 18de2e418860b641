"""Walks the indexes of open turns and asks, a page at a time, and removes stale entries."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TypeVar

from turnkeep.clock import now
from turnkeep.core.asks.models import Ask
from turnkeep.core.turn.state import TurnRecord
from turnkeep.core.turn.waits import TurnWaits, Waiting
from turnkeep.store.database import Database
from turnkeep.store.index import PAGE, Index, IndexEntry
from turnkeep.store.keys import SessionKeys

# An entry is added before its data. One this old with no data is from a writer that died between.
_ORPHANED = timedelta(hours=1)

Item = TypeVar("Item", TurnRecord, Ask)


class IndexSweep:
    def __init__(self, db: Database, index: Index) -> None:
        self._db = db
        self._index = index
        self._cursors: dict[str, IndexEntry | None] = {}

    async def next_open_turns(self) -> list[TurnRecord]:
        records = await self._next_page(self._index.open_turns, TurnRecord, lambda keys: keys.turns)
        await self._index.close(turns=[entry for entry, r in records.items() if r.state.ended])
        return [record for record in records.values() if not record.state.ended]

    async def asleep(self, records: Sequence[TurnRecord]) -> list[bool]:
        """For each, whether it or a sub-agent waits for a time or an event that has not come.

        False if its session has an open ask, which must not outlast a dead turn in the inbox.
        """
        db, at = self._db, now()
        sessions = [db.keys.session(record.state.session) for record in records]
        read = await db.read_many(
            [
                command
                for keys in sessions
                for command in (
                    ("HVALS", keys.waits),
                    ("HLEN", keys.open),
                    ("HLEN", keys.notifications),
                )
            ]
        )
        found = []
        for record, keys, values, asks, events in zip(
            records, sessions, read[::3], read[1::3], read[2::3], strict=True
        ):
            waits: list[Waiting] = []
            with db.unreadable.passing_over(keys.hashed):
                for each in (db.unpack(TurnWaits, value) for value in values):
                    waits += each.waits if record.state.id in (each.turn, *each.parents) else []
            due = any(
                (wait.until and wait.until <= at) or (wait.event and events) for wait in waits
            )
            found.append(bool(waits) and not (due or asks))
        return found

    async def prune_inbox(self) -> None:
        asks = await self._next_page(self._index.inbox, Ask, lambda keys: keys.asks)
        await self._index.close(
            asks=[entry for entry, ask in asks.items() if ask.status not in ("draft", "open")]
        )

    async def _next_page(
        self, key: str, kind: type[Item], hash_of: Callable[[SessionKeys], str]
    ) -> dict[IndexEntry, Item]:
        """Drops orphans. An entry whose data cannot be read is not one."""
        db = self._db
        page: list[IndexEntry] = await anext(self._index.pages(key, self._cursors.get(key)), [])
        self._cursors[key] = page[-1] if len(page) == PAGE else None
        values = await db.read_many(
            [("HGET", hash_of(db.keys.at(entry.session_hash)), entry.id) for entry in page]
        )
        items, orphans = {}, []
        for entry, value in zip(page, values, strict=True):
            with db.unreadable.passing_over(entry.session_hash):
                item = db.unpack(kind, value) if value else None
                if item and IndexEntry.of(item if isinstance(item, Ask) else item.state) == entry:
                    items[entry] = item
                elif now() - entry.at > _ORPHANED:
                    orphans.append(entry.member)
        if orphans:
            await self._index.drop(key, *orphans)
        return items
