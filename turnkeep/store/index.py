"""The indexes that span sessions.

Each is a hint: added before the fact, removed after it, and checked by whoever reads it. Members
sort by time as text, so a page can start exactly after any item.
"""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from turnkeep.core.asks import Ask
from turnkeep.core.errors import InvalidInput
from turnkeep.core.state import TurnState
from turnkeep.core.wire import digest
from turnkeep.store.database import Database
from turnkeep.store.keys import place_of
from turnkeep.store.script import Script

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
PAGE = 200


@dataclass(frozen=True, slots=True)
class Hint:
    at: datetime
    place: str
    id: str

    @classmethod
    def of(cls, item: TurnState | Ask) -> "Hint":
        at = item.opened_at if isinstance(item, Ask) else item.created_at
        return cls(at, place_of(item.session), item.id)

    @classmethod
    def parse(cls, member: bytes) -> "Hint":
        ticks, place, id_ = member.decode().split(":", 2)
        return cls(_EPOCH + int(ticks) * _TICK, place, id_)

    @property
    def member(self) -> str:
        return f"{(self.at - _EPOCH) // _TICK:017d}:{self.place}:{self.id}"

    @property
    def lookup(self) -> str:
        return f"{self.id}\0{self.place}"


class Index:
    def __init__(self, db: Database) -> None:
        self._db = db
        shared = db.keys.shared
        self.turns = shared + "turns"
        self.open_turns = shared + "open"
        self.inbox = shared + "inbox"
        self.asks = shared + "asks"
        self.turn_ids = shared + "turn-ids"
        self.ask_ids = shared + "ask-ids"
        self.sessions = shared + "sessions"
        """Places, scored by a time no later than their last use."""

    def label(self, name: str, value: str) -> str:
        return f"{self._db.keys.shared}label:{digest(name, value)}"

    def _lists_of(self, turn: TurnState) -> list[str]:
        labels = [self.label(name, value) for name, value in turn.labels.items()]
        return [self.turns, self.open_turns, *labels]

    async def add_turn(self, turn: TurnState) -> list[str]:
        """Returns the other places where this id has been used."""
        hint, script = Hint.of(turn), Script()
        for key in self._lists_of(turn):
            script.do("ZADD", key, 0, hint.member)
        script.do("ZADD", self.turn_ids, 0, hint.lookup)
        if not turn.parent:
            script.do("ZADD", self.sessions, turn.created_at.timestamp(), hint.place)
        script.read("uses", "ZRANGEBYLEX", self.turn_ids, f"[{turn.id}\0", f"({turn.id}\1")
        uses = (await self._db.run(script))["uses"]
        return [place for use in uses if (place := _split(use)[1]) != hint.place]

    async def add_asks(self, asks: Iterable[Ask]) -> None:
        script = Script()
        for hint in map(Hint.of, asks):
            script.do("ZADD", self.inbox, 0, hint.member)
            script.do("ZADD", self.asks, 0, hint.member)
            script.do("ZADD", self.ask_ids, 0, hint.lookup)
        await self._run(script)

    async def touch(self, place: str, at: float) -> None:
        script = Script()
        script.do("ZADD", self.sessions, at, place)
        await self._run(script)

    async def close(self, *, turns: Iterable[Hint] = (), asks: Iterable[Hint] = ()) -> None:
        script = Script()
        for hint in turns:
            script.do("ZREM", self.open_turns, hint.member)
        for hint in asks:
            script.do("ZREM", self.inbox, hint.member)
        if script.writes:
            script.announce(self.inbox)
        await self._run(script)

    async def forget(self, items: Iterable[TurnState | Ask]) -> None:
        script = Script()
        for item in items:
            hint = Hint.of(item)
            is_ask = isinstance(item, Ask)
            for key in [self.inbox, self.asks] if isinstance(item, Ask) else self._lists_of(item):
                script.do("ZREM", key, hint.member)
            script.do("ZREM", self.ask_ids if is_ask else self.turn_ids, hint.lookup)
        await self._run(script)

    async def drop(self, key: str, member: str) -> None:
        script = Script()
        script.do("ZREM", key, member)
        await self._run(script)

    async def _run(self, script: Script) -> None:
        if script.writes:
            await self._db.run(script)

    async def locate(self, key: str, id_: str, *, prefix: bool = False) -> list[tuple[str, str]]:
        """The ids that match, each with its place."""
        start = id_.encode(errors="replace") + (b"" if prefix else b"\0")
        members = await self._db.read(
            "ZRANGEBYLEX", key, b"[" + start, b"(" + start + b"\xff", "LIMIT", 0, 20
        )
        return [_split(member) for member in members]

    async def pages(
        self, key: str, after: Hint | None = None, *, reverse: bool = False, size: int | None = None
    ) -> AsyncIterator[list[Hint]]:
        command, start, end = ("ZREVRANGEBYLEX", "+", "-") if reverse else ("ZRANGEBYLEX", "-", "+")
        size = min(size or PAGE, PAGE)
        while True:
            start = "(" + after.member if after else start
            members = await self._db.read(command, key, start, end, "LIMIT", 0, size)
            if members:
                page = [Hint.parse(member) for member in members]
                after = page[-1]
                yield page
            if len(members) < size:
                return
            size = PAGE


def _split(member: bytes) -> tuple[str, str]:
    id_, _, place = member.decode().rpartition("\0")
    return id_, place


def check_limit(limit: int | None) -> None:
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise InvalidInput(f"limit is {limit!r}; give a whole number, or None for everything.")
