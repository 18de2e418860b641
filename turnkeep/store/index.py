"""The indexes that span sessions.

They are in another slot than the data, so no script can write both. An entry is therefore added
before its data, removed after it, and checked against the data by whoever reads it. Members
sort by time as text, so a page can start exactly after any item.
"""

import json
import secrets
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from turnkeep.clock import now
from turnkeep.core.asks.models import Ask
from turnkeep.core.ids import EPOCH, session_hash, sort_key
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import digest
from turnkeep.store.archive import Archive
from turnkeep.store.audit import members_of
from turnkeep.store.database import Database
from turnkeep.store.script import Arg, Script

_TICK = timedelta(microseconds=1)
PAGE = 200


@dataclass(frozen=True, slots=True)
class IndexEntry:
    at: datetime
    session_hash: str
    id: str

    @classmethod
    def of(cls, item: TurnState | Ask) -> "IndexEntry":
        at = item.opened_at if isinstance(item, Ask) else item.created_at
        return cls(at, session_hash(item.session), item.id)

    @classmethod
    def parse(cls, member: bytes) -> "IndexEntry":
        ticks, hashed, id_ = member.decode().split(":", 2)
        return cls(EPOCH + int(ticks) * _TICK, hashed, id_)

    @property
    def member(self) -> str:
        return sort_key(self.at, self.session_hash, self.id)

    @property
    def lookup(self) -> str:
        return f"{self.id}\0{self.session_hash}"


class Index:
    def __init__(self, db: Database, archive: Archive) -> None:
        self._db = db
        self._archive = archive
        shared = db.keys.shared
        self.turns = shared + "turns"
        self.open_turns = shared + "open"
        self.inbox = shared + "inbox"
        self.asks = shared + "asks"
        self.audit = shared + "audit"
        self.turn_ids = shared + "turn-ids"
        self.ask_ids = shared + "ask-ids"
        self.sessions = shared + "sessions"
        """Session hashes, scored by a time no later than their last use."""
        self.resident = shared + "resident"
        """Sessions that are not archived, scored by the millisecond from which each counts as idle."""
        self.unsent = shared + "unsent"
        """`HASH:RANDOM` for sessions that may have markers but no open turn, scored by time."""

    def label(self, name: str, value: str) -> str:
        return f"{self._db.keys.shared}label:{digest(name, value)}"

    def _lists_of(self, turn: TurnState) -> list[str]:
        labels = [self.label(name, value) for name, value in turn.labels.items()]
        return [self.turns, self.open_turns, *labels]

    def _unended(self, hashed: str) -> str:
        """Hash: the lists of each turn of a session's family, until it ends.

        A send that fails leaves entries and no record, and a deletion finds them here.
        """
        return f"{self._db.keys.shared}unended:{hashed.partition('.')[0]}"

    async def add_turn(self, turn: TurnState, task_queue: str = "") -> tuple[list[str], bool]:
        """Returns the hashes of other sessions in which this turn id has been used, and whether
        the queue's app has a message guard. That is read here to save a send a round trip."""
        keys = self._db.keys
        entry, script = IndexEntry.of(turn), Script()
        lists = self._lists_of(turn)
        for key in lists:
            script.do("ZADD", key, 0, entry.member)
        script.do("HSET", self._unended(entry.session_hash), entry.member, json.dumps(lists))
        script.do("ZADD", self.turn_ids, 0, entry.lookup)
        if not turn.parent:
            script.do("ZADD", self.sessions, turn.created_at.timestamp(), entry.session_hash)
        script.read("uses", "ZRANGEBYLEX", self.turn_ids, f"[{turn.id}\0", f"({turn.id}\1")
        script.read("guarded", "HEXISTS", keys.about, keys.guards_messages(task_queue))
        read = await self._db.run(script)
        others = [h for use in read["uses"] if (h := _split(use)[1]) != entry.session_hash]
        return others, bool(read["guarded"])

    async def has_turn(self, turn: TurnState) -> bool:
        entry = IndexEntry.of(turn)
        listed, session = await self._db.read_many(
            [("ZSCORE", self.turns, entry.member), ("ZSCORE", self.sessions, entry.session_hash)]
        )
        return listed is not None and (session is not None or turn.parent is not None)

    async def unended(self, hashed: str) -> dict[IndexEntry, list[str]]:
        fields = await self._db.read("HGETALL", self._unended(hashed))
        return {IndexEntry.parse(member): json.loads(lists) for member, lists in fields.items()}

    async def add_asks(self, asks: Iterable[Ask]) -> None:
        script = Script()
        for entry in map(IndexEntry.of, asks):
            script.do("ZADD", self.inbox, 0, entry.member)
            script.do("ZADD", self.asks, 0, entry.member)
            script.do("ZADD", self.ask_ids, 0, entry.lookup)
        await self._db.run(script)

    async def touch(self, hashed: str, at: float) -> None:
        script = Script()
        script.do("ZADD", self.sessions, at, hashed)
        if self._db.marks_rows:
            script.do("ZADD", self.resident, int(at * 1000), hashed)
        await self._db.run(script)

    async def unlist(self, hashed: str) -> None:
        script = Script()
        for key in self.sessions, self.resident:
            script.do("ZREM", key, hashed)
        await self._db.run(script)

    async def close(
        self, *, turns: Iterable[IndexEntry] = (), asks: Iterable[IndexEntry] = ()
    ) -> None:
        script, turns, asks = Script(), list(turns), list(asks)
        for entry in turns:
            script.do("ZREM", self.open_turns, entry.member)
            script.do("HDEL", self._unended(entry.session_hash), entry.member)
        for entry in asks:
            script.do("ZREM", self.inbox, entry.member)
        if self._db.marks_rows:
            at = now().timestamp()
            for root in {entry.session_hash.partition(".")[0] for entry in (*turns, *asks)}:
                script.do("ZADD", self.unsent, at, f"{root}:{secrets.token_hex(4)}")
                script.do("ZADD", self.resident, int(at * 1000), root)
        if script.writes:
            script.publish(self.inbox)
        await self._db.run(script)

    async def forget(
        self, items: Iterable[TurnState | Ask], unended: Mapping[IndexEntry, list[str]]
    ) -> None:
        script, turns = Script(), dict(unended)
        for item in items:
            entry = IndexEntry.of(item)
            if isinstance(item, Ask):
                script.do("ZREM", self.inbox, entry.member)
                script.do("ZREM", self.asks, entry.member)
                script.do("ZREM", self.ask_ids, entry.lookup)
                for member in members_of(item):
                    script.do("ZREM", self.audit, member)
            else:
                turns[entry] = self._lists_of(item)
        for entry, lists in turns.items():
            for key in lists:
                script.do("ZREM", key, entry.member)
            script.do("ZREM", self.turn_ids, entry.lookup)
            script.do("HDEL", self._unended(entry.session_hash), entry.member)
        await self._db.run(script)

    async def drop(self, key: str, *members: str) -> None:
        script = Script()
        script.do("ZREM", key, *members)
        await self._db.run(script)

    async def locate(
        self, kind: Literal["turn", "ask"], id_: str, *, prefix: bool = False, archived: bool = True
    ) -> list[tuple[str, str]]:
        """The ids that match, each with its session's hash."""
        key = self.turn_ids if kind == "turn" else self.ask_ids
        start = id_.encode(errors="replace") + (b"" if prefix else b"\0")
        members = await self._db.read(
            "ZRANGEBYLEX", key, b"[" + start, b"(" + start + b"\xff", "LIMIT", 0, 20
        )
        found = [_split(member) for member in members]
        if archived and id_ not in dict(found) and await self.is_partial():
            found += await self._archive.locate(kind, id_, prefix=prefix)
        return list(dict.fromkeys(found))

    async def set_partial(self, *fields: Arg) -> None:
        """Record that `is_partial` is true. `fields` are more names and values for the same hash."""
        script = Script()
        script.allow_when_full(self._db.keys.about)
        script.do("HSET", self._db.keys.about, "partial", 1, *fields)
        await self._db.run(script)

    async def is_partial(self) -> bool:
        """Whether the database has turns or audit records that these indexes have dropped."""
        return bool(await self._db.read("HEXISTS", self._db.keys.about, "partial"))

    async def pages(
        self,
        key: str,
        after: IndexEntry | None = None,
        *,
        reverse: bool = False,
        size: int | None = None,
    ) -> AsyncIterator[list[IndexEntry]]:
        command, start, end = ("ZREVRANGEBYLEX", "+", "-") if reverse else ("ZRANGEBYLEX", "-", "+")
        size = min(size or PAGE, PAGE)
        while True:
            start = "(" + after.member if after else start
            members = await self._db.read(command, key, start, end, "LIMIT", 0, size)
            if members:
                page = [IndexEntry.parse(member) for member in members]
                after = page[-1]
                yield page
            if len(members) < size:
                return
            size = PAGE


def _split(member: bytes) -> tuple[str, str]:
    id_, _, hashed = member.decode().rpartition("\0")
    return id_, hashed
