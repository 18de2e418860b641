"""Turns' records, and the queue that lets one turn at a time hold a session."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass

from turnkeep.core import limits
from turnkeep.core.ids import is_within, session_hash
from turnkeep.core.limits import check_limit
from turnkeep.core.session.chain import Head
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.state import ENDINGS, TurnRecord, TurnState
from turnkeep.core.turn.waits import TurnWaits, describe
from turnkeep.store.chains import Chains
from turnkeep.store.database import Database
from turnkeep.store.inbox import Inbox
from turnkeep.store.index import Index, IndexEntry
from turnkeep.store.keys import SessionKeys
from turnkeep.store.markers import mark_turn
from turnkeep.store.script import Refused, Script, below, equals, pairs

_UNCLAIMED_INPUT_SECONDS = 30 * 86400


@dataclass(frozen=True, slots=True)
class TurnLookup:
    """A turn's record, if any, and the state of its session."""

    record: TurnRecord | None
    holder: str | None
    """The turn at the front of the session's queue."""
    queued: int
    head: Head
    open_asks: dict[str, bytes]
    """The session's, each with the id of a decision that is on its way to it."""
    waits: list[TurnWaits]
    """Those of the session's turns, sub-agents' too."""
    delayed: int
    """How many of its turns are not due yet."""


class Turns:
    def __init__(self, db: Database, index: Index, chains: Chains, inbox: Inbox) -> None:
        self._db = db
        self._index = index
        self._chains = chains
        self._inbox = inbox

    async def lookup(self, session: str, turn: str) -> TurnLookup:
        return await self._lookup(self._script_on(session), session, turn)

    def _script_on(self, session: str) -> Script:
        return self._db.script_on(self._db.keys.session(session))

    async def _lookup(self, script: Script, session: str, turn: str) -> TurnLookup:
        keys = self._db.keys.session(session)
        script.read("record", "HGET", keys.turns, turn)
        script.read("holder", "LINDEX", keys.queue, 0)
        script.read("queued", "LLEN", keys.queue)
        script.read("head", "HGET", keys.meta, "head")
        script.read("open_asks", "HGETALL", keys.open)
        script.read("waits", "HVALS", keys.waits)
        script.read("delayed", "SCARD", keys.delayed)
        try:
            read = await self._db.run(script)
        except Refused:  # by `_require_schedule`
            raise LookupError(turn) from None
        return TurnLookup(
            record=read["record"] and self._db.unpack(TurnRecord, read["record"]),
            holder=read["holder"] and read["holder"].decode(),
            queued=read["queued"],
            head=self._chains.parse_head(read["head"]),
            open_asks=pairs(read["open_asks"]),
            waits=[self._db.unpack(TurnWaits, value) for value in read["waits"]],
            delayed=read["delayed"],
        )

    async def add_to_indexes(self, record: TurnRecord) -> tuple[TurnRecord, bool]:
        """Call this before `enqueue`.

        Returns the record to queue, without its text if a message guard must see that first, and
        whether another session has a turn with this id.
        """
        others, guarded = await self._index.add_turn(record.state, record.task_queue)
        reused = any(await self.records([(record.state.id, hashed) for hashed in others]))
        return record.with_text_hidden() if guarded else record, reused

    async def keep_in_indexes(self, state: TurnState) -> None:
        """Call this after `enqueue`. A deletion since `add_to_indexes` would have unlisted the turn."""
        if not await self._index.has_turn(state):
            await self._index.add_turn(state)

    async def enqueue(
        self, record: TurnRecord, request: Request, *, max_queued: int | None = None
    ) -> TurnLookup:
        """Queue a turn unless it has a record. With `max_queued` or more ahead of it, write nothing.

        A delayed turn is only recorded. `release` queues it. `LookupError` if the schedule that
        sent it is gone.
        """
        state, script = record.state, self._script_on(record.state.session)
        keys = self._db.keys.session(state.session)
        journal = keys.turn(state.id).journal
        _require_schedule(script, keys, state.id, request)
        has_room = (
            below(limits.MAX_QUEUED_TURNS, "SCARD", keys.delayed)
            if record.is_delayed
            else below(max_queued or limits.MAX_QUEUED_TURNS, "LLEN", keys.queue)
        )
        with script.when(equals(0, "HEXISTS", keys.turns, state.id)), script.when(has_room):
            script.do("DEL", journal)
            script.do(
                "HSET", journal, "request", self._db.pack(request), "origin", record.first_run_id
            )
            if record.is_delayed:
                script.do("SADD", keys.delayed, state.id)
            else:
                _push(script, keys, state.id, request)
            self._add(script, record)
        return await self._lookup(script, state.session, state.id)

    async def release(
        self, record: TurnRecord, request: Request, *, max_queued: int | None = None
    ) -> TurnLookup:
        """Queue a delayed turn. With `max_queued` or more ahead of it, it stays delayed."""
        state, script = record.state, self._script_on(record.state.session)
        keys = self._db.keys.session(state.session)
        with (
            script.when(equals(1, "SISMEMBER", keys.delayed, state.id)),
            script.when(below(max_queued or limits.MAX_QUEUED_TURNS, "LLEN", keys.queue)),
        ):
            script.do("SREM", keys.delayed, state.id)
            script.do("HSET", keys.turns, state.id, self._db.pack(record.replace(is_delayed=None)))
            # A writer that read the record before this would store it as delayed again.
            script.do("HDEL", keys.turn(state.id).journal, "writer")
            _push(script, keys, state.id, request)
        return await self._lookup(script, state.session, state.id)

    async def delayed(self, session: str) -> list[str]:
        found = await self._db.read("SMEMBERS", self._db.keys.session(session).delayed)
        return [turn.decode() for turn in found]

    async def reject(self, record: TurnRecord, request: Request) -> TurnLookup:
        """Record a turn that ended before it was queued, unless it has a record."""
        state, script = record.state, self._script_on(record.state.session)
        keys = self._db.keys.session(state.session)
        _require_schedule(script, keys, state.id, request)
        with script.when(equals(0, "HEXISTS", keys.turns, state.id)):
            script.do("DEL", keys.turn(state.id).journal)
            self._add(script, record)
            script.publish(keys.turn(state.id).changes)
        return await self._lookup(script, state.session, state.id)

    def _add(self, script: Script, record: TurnRecord) -> None:
        state = record.state
        keys = self._db.keys.session(state.session)
        script.do("HSET", keys.turns, state.id, self._db.pack(record))
        mark_turn(self._db, script, keys, state.id)
        script.do("ZADD", keys.order, 0, IndexEntry.of(state).member)
        self._chains.mark_used(script, state.session, state.created_at.timestamp())

    def add_input(self, script: Script, turn: str, request: Request) -> None:
        """Store a request that is too large for Temporal, ahead of its workflow."""
        journal = self._db.keys.session(request.session).turn(turn).journal
        script.do("HSET", journal, f"input:{request.fingerprint}", self._db.pack(request))

    async def store_input(self, turn: str, request: Request) -> None:
        keys, script = self._db.keys.session(request.session), Script()
        with script.when(equals(0, "HEXISTS", keys.turns, turn)):
            self.add_input(script, turn, request)
            # Until it is queued, nobody has been told that it was sent.
            script.do("EXPIRE", keys.turn(turn).journal, _UNCLAIMED_INPUT_SECONDS)
        await self._db.run(script)

    async def stored_input(self, turn: str, without_content: Request) -> Request | None:
        journal = self._db.keys.session(without_content.session).turn(turn).journal
        value = await self._db.read("HGET", journal, f"input:{without_content.fingerprint}")
        return self._db.unpack(Request, value) if value else None

    async def records(self, wanted: Sequence[tuple[str, str]]) -> list[TurnRecord | None]:
        """By turn id and session hash."""
        values = await self._packed(wanted)
        return [self._db.unpack(TurnRecord, value) if value else None for value in values]

    async def _packed(self, wanted: Sequence[tuple[str, str]]) -> list[bytes | None]:
        return await self._db.read_many(
            [("HGET", self._db.keys.at(hashed).turns, id_) for id_, hashed in wanted]
        )

    async def queued(self, session: str, *, with_holder: bool = False) -> list[TurnRecord]:
        """The turns that are queued behind the holder."""
        keys = self._db.keys.session(session)
        ids = await self._db.read("LRANGE", keys.queue, 0 if with_holder else 1, -1)
        return [r for r in await self.records([(id_.decode(), keys.hashed) for id_ in ids]) if r]

    async def of_subagents(self, session: str) -> list[TurnRecord]:
        """The turns of every sub-agent in a session's family, oldest first."""
        keys = self._db.keys.session(session)
        members = await self._db.read_in(keys, "SMEMBERS", keys.subs)
        hashes = (member.decode().partition(":") for member in members)
        records = await self.records([(turn, hashed) for hashed, _, turn in hashes])
        return sorted(filter(None, records), key=lambda record: record.state.created_at)

    async def all_open(self) -> list[TurnRecord]:
        """Every turn that has not ended, sub-agents' and delayed ones too, oldest first."""
        pages = self._index.pages(self._index.open_turns)
        return [r async for page in pages for r in await self._listed(page) if not r.state.ended]

    async def find(
        self, id_: str, *, prefix: bool = False, archived: bool = True
    ) -> list[TurnRecord]:
        """`archived`: also look in archived sessions, and bring back those that match."""
        found = []
        for turn, hashed in await self._index.locate("turn", id_, prefix=prefix, archived=archived):
            keys = self._db.keys.at(hashed)
            if value := await self._db.read_in(keys, "HGET", keys.turns, turn):
                found.append(self._db.unpack(TurnRecord, value))
        return found

    async def newest(self) -> AsyncIterator[list[TurnRecord]]:
        """Pages of every turn in the index, newest first."""
        async for page in self._index.pages(self._index.turns, reverse=True):
            yield await self._listed(page)

    async def _listed(self, entries: Sequence[IndexEntry]) -> list[TurnRecord]:
        """The entries' records. Stale entries, and records that cannot be decrypted, are skipped."""
        values = await self._packed([(entry.id, entry.session_hash) for entry in entries])
        records = []
        for entry, value in zip(entries, values, strict=True):
            async with self._db.unreadable.listing(entry.session_hash):
                record = self._db.unpack(TurnRecord, value) if value else None
                if record and IndexEntry.of(record.state) == entry:
                    records.append(record)
        return records

    async def state(
        self, record: TurnRecord, open_asks: Mapping[str, bytes], waits: Sequence[TurnWaits]
    ) -> TurnState:
        """The record's state with its open asks and its waits."""
        state = record.state
        if record.is_delayed and state.due_at:
            due = state.due_at.isoformat(timespec="seconds")
            return state.replace(waiting_for=f"its due time, {due}")
        if own := [
            w for each in waits if state.id in (each.turn, *each.parents) for w in each.waits
        ]:
            state = state.replace(waits=own, waiting_for=describe(own))
        if state.ended or not open_asks:
            return state
        asks = await self._inbox.undecided(state.session, open_asks)
        asks = [ask for ask in asks if state.id in (ask.turn, *ask.parents)]
        return state.replace(status="waiting", asks=asks) if asks else state

    async def list_states(
        self,
        *,
        status: str | None,
        session: str | None,
        labels: Mapping[str, str],
        limit: int | None,
        after: TurnState | None,
        reverse: bool,
        prefix: str = "",
    ) -> list[TurnState]:
        check_limit(limit)
        if session is not None:
            keys = self._db.keys.session(session)
            await self._db.restore(keys.root_hash)
            key = keys.order
        elif status and status not in ENDINGS:
            key = self._index.open_turns
        else:
            key = self._index.label(*min(labels.items())) if labels else self._index.turns
        found: list[TurnState] = []
        cursor = IndexEntry.of(after) if after else None
        async for page in self._index.pages(key, cursor, reverse=reverse, size=limit):
            records = [
                record
                for record in await self._listed(page)
                if labels.items() <= record.state.labels.items()
                and is_within(record.state.session, prefix)
            ]
            found += [s for s in await self.states(records) if status in (None, s.status)]
            if limit is not None and len(found) >= limit:
                return found[:limit]
        return found

    async def states(self, records: Sequence[TurnRecord]) -> list[TurnState]:
        """With their open asks and their waits. One that cannot be read is left out."""
        live = {
            r.state.id: self._db.keys.session(r.state.session) for r in records if not r.state.ended
        }
        read = await self._db.read_many(
            [
                each
                for keys in live.values()
                for each in (("HGETALL", keys.open), ("HVALS", keys.waits))
            ]
        )
        pending = dict(zip(live, zip(read[::2], read[1::2], strict=True), strict=True))
        found = []
        for record in records:
            async with self._db.unreadable.listing(session_hash(record.state.session)):
                asks, waits = pending.get(record.state.id, ({}, []))
                found.append(
                    await self.state(
                        record,
                        {name.decode(): decision for name, decision in asks.items()},
                        [self._db.unpack(TurnWaits, value) for value in waits],
                    )
                )
        return found


def _require_schedule(script: Script, keys: SessionKeys, turn: str, request: Request) -> None:
    """A session's schedules are deleted with it, so a late firing cannot bring it back."""
    if request.schedule:
        with script.when(equals(0, "HEXISTS", keys.turns, turn)):
            script.require("schedule", equals(1, "HEXISTS", keys.schedules, request.schedule))


def _push(script: Script, keys: SessionKeys, turn: str, request: Request) -> None:
    script.do("RPUSH", keys.queue, turn)
    if request.if_busy == "steer" and request.text is not None:
        script.do("RPUSH", keys.steers, turn)
