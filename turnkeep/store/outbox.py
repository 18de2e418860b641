"""The rows that the SQL database has yet to get.

The script that changes a turn or an ask also sets its marker, in the session's own slot. A marker is
removed once the database has the rows. A session with markers is found through the index of open
turns. One that has no open turn is found through a hint: an entry in the `unsent` index.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime

from turnkeep.clock import now
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import StoreBehind
from turnkeep.core.ids import ticks
from turnkeep.core.reports.rows import DecisionRow, Deletion, TurnRows, decisions_of, rows_of
from turnkeep.core.turn.state import TurnRecord
from turnkeep.store.chains import Chains
from turnkeep.store.database import Database
from turnkeep.store.encryption import Damaged, MissingKey
from turnkeep.store.index import PAGE, Index, IndexEntry
from turnkeep.store.keys import SessionKeys
from turnkeep.store.markers import ASK, mark_ask, mark_turn
from turnkeep.store.passes import charges_of_passes
from turnkeep.store.script import Script, equals

BATCH = 100
"""Sessions in one transaction."""
UNREADABLE = MissingKey, Damaged, StoreBehind

# Hints are taken this early, since the clocks of processes differ.
_SKEW_SECONDS = 30
_LATER_SECONDS = 120
_MOST_MARKERS = 2 * PAGE


@dataclass
class Unsent:
    """Some or all of what is marked in one session and its sub-agents' sessions."""

    keys: SessionKeys
    markers: dict[bytes, bytes] = field(default_factory=dict)
    has_more: bool = False
    deletions: dict[bytes, Deletion] = field(default_factory=dict)
    """Oldest first. They come before the markers, which are of a later session with the same id."""
    records: list[TurnRecord] = field(default_factory=list)
    decisions: list[DecisionRow] = field(default_factory=list)


class Outbox:
    def __init__(self, db: Database, index: Index, chains: Chains) -> None:
        self._db = db
        self._index = index
        self._chains = chains
        self._cursor: IndexEntry | None = None

    # Finding sessions

    async def hints(self) -> list[str]:
        """The oldest hints that are due. Each is a root session's hash, a colon and a random part."""
        last = now().timestamp() + _SKEW_SECONDS
        page = "LIMIT", 0, BATCH
        found = await self._db.read("ZRANGEBYSCORE", self._index.unsent, "-inf", last, *page)
        return [member.decode() for member in found]

    async def settle(self, done: Collection[str], later: Collection[str] = ()) -> None:
        script = Script()
        if done:
            script.do("ZREM", self._index.unsent, *done)
        for hint in later:
            script.do("ZADD", self._index.unsent, "XX", now().timestamp() + _LATER_SECONDS, hint)
        await self._db.run(script)

    async def open_sessions(self, *, newest: bool) -> list[str]:
        """The roots of the newest open turns, or of the next page in a walk through all of them."""
        key = self._index.open_turns
        pages = self._index.pages(key, None if newest else self._cursor, reverse=newest)
        page: list[IndexEntry] = await anext(pages, [])
        if not newest:
            self._cursor = page[-1] if len(page) == PAGE else None
        return [entry.session_hash.partition(".")[0] for entry in page]

    async def with_markers(self, roots: Collection[str]) -> list[str]:
        places = [self._db.keys.at(root) for root in roots]
        counts = await self._db.read_many([("EXISTS", k.unsent, k.deleted) for k in places])
        return [root for root, count in zip(roots, counts, strict=True) if count]

    @asynccontextmanager
    async def hinting(self, keys: SessionKeys) -> AsyncIterator[None]:
        """Put this around a write that sets markers in a session that may have no open turn.

        The hint comes first, in case this process dies, and is not due until the write is done.
        """
        hint = f"{keys.root_hash}:{secrets.token_hex(4)}"

        async def add(delay: float) -> None:
            if self._db.marks_rows:
                script = Script()
                script.do("ZREM", self._index.unsent, hint)  # See `Script.allow_when_full`.
                script.do("ZADD", self._index.unsent, now().timestamp() + delay, hint)
                await self._db.run(script)

        await add(_LATER_SECONDS)
        try:
            yield
        finally:
            await add(0)

    async def lag(self) -> tuple[int, float]:
        """How many hints wait, and for how many seconds the oldest has."""
        count, oldest = await self._db.read_many(
            [
                ("ZCARD", self._index.unsent),
                ("ZRANGEBYSCORE", self._index.unsent, "-inf", "+inf", "WITHSCORES", "LIMIT", 0, 1),
            ]
        )
        return count, max(0, now().timestamp() - float(oldest[1])) if oldest else 0

    # Reading their rows

    async def read(self, root: str, most: int = _MOST_MARKERS) -> Unsent:
        db, keys, script = self._db, self._db.keys.at(root), Script()
        script.read("markers", "HRANDFIELD", keys.unsent, most, "WITHVALUES")
        script.read("deleted", "HGETALL", keys.deleted)
        markers, deleted = (
            dict(zip(flat[::2], flat[1::2], strict=True))
            for flat in (await db.run(script)).values()
        )
        unsent = Unsent(keys, markers, has_more=len(markers) == most)
        unsent.deletions = {name: db.unpack(Deletion, deleted[name]) for name in sorted(deleted)}
        marked = [marker.decode().split(":", 1) for marker in markers]
        values = await db.read_many(
            [("HGET", keys.asks if at == ASK else db.keys.at(at).turns, id_) for at, id_ in marked]
        )
        for (at, _), value in zip(marked, values, strict=True):
            if value and at == ASK:
                unsent.decisions += decisions_of(db.unpack(Ask, value))
            elif value:
                unsent.records.append(db.unpack(TurnRecord, value))
        return unsent

    async def rows(self, record: TurnRecord, after_rev: int = 0) -> TurnRows:
        """An ended turn is always read whole, so its rows never depend on what was sent before."""
        state = record.state
        first = record.first_rev if state.ended else max(record.first_rev, after_rev + 1)
        links = await self._chains.read(state.session, first, record.last_rev)
        passes = await charges_of_passes(self._db, state)
        return rows_of(record, links, passes)

    async def clear(self, sent: Sequence[Unsent]) -> None:
        async def clear(unsent: Unsent) -> None:
            script, keys = Script(), unsent.keys
            for marker, value in unsent.markers.items():
                with script.when(equals(value, "HGET", keys.unsent, marker)):
                    script.do("HDEL", keys.unsent, marker)
            for name in unsent.deletions:
                script.do("HDEL", keys.deleted, name)
            await self._db.run(script)

        await asyncio.gather(*map(clear, sent))

    # Whole sessions

    async def mark_all(self, root: str) -> None:
        """Mark every turn and ask of a session. The caller must see that the markers are found."""
        db, keys, script = self._db, self._db.keys.at(root), Script()
        subs, asks = await db.read_many([("SMEMBERS", keys.subs), ("HKEYS", keys.asks)])
        family = [keys, *map(db.keys.at, {each.decode().partition(":")[0] for each in subs})]
        turns = await db.read_many([("HKEYS", each.turns) for each in family])
        script.allow_when_full(keys.unsent)
        with script.when(equals(1, "EXISTS", keys.meta)):
            for each, ids in zip(family, turns, strict=True):
                for turn in ids:
                    mark_turn(db, script, each, turn.decode())
            for ask in asks:
                if not ask.startswith(b"v:"):
                    mark_ask(db, script, keys, ask.decode())
        await db.run(script)

    async def deletion_of(self, root: str, keep_audit_until: datetime | None) -> dict[str, bytes]:
        """The field for the session's `deleted` hash. Empty if the app has no database."""
        db = self._db
        database, backfill = await db.read("HMGET", db.keys.about, "database", "backfill")
        db.marks_rows |= bool(database)
        if not db.marks_rows:
            return {}
        if backfill != b"done":
            await self.mark_all(root)
        unsent, spend = await self.read(root, most=2**31), []
        for record in unsent.records:
            try:
                rows = await self.rows(record)
            except StoreBehind:  # Damage must not keep a session from being deleted.
                rows = rows_of(record, [], [])
            spend += [rows.spend] if rows.spend.charges else []
        deletion = Deletion(
            spend=spend,
            keep_audit_until=keep_audit_until,
            decisions=unsent.decisions if keep_audit_until else [],
        )
        return {f"{ticks(now())}:{secrets.token_hex(4)}": db.pack(deletion)}

    async def backfill(self, cursor: str) -> str:
        """Mark a page of the app's sessions. Returns the next cursor, or "0" after the last."""
        following, found = await self._db.read(
            "ZSCAN", self._index.sessions, cursor, "COUNT", BATCH
        )

        async def mark(root: str, used: float) -> None:
            await self.mark_all(root)
            script = Script()
            script.do(
                "ZADD", self._index.unsent, now().timestamp(), f"{root}:{secrets.token_hex(4)}"
            )
            script.do("ZADD", self._index.resident, "NX", int(used * 1000), root)
            await self._db.run(script)

        await asyncio.gather(*(mark(root.decode(), used) for root, used in found))
        return str(following)
