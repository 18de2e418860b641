"""A copy of the workflows' asks, so that they can be listed with no worker up."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from itertools import compress

from turnkeep.clock import now
from turnkeep.core.asks.audit import AuditRecord, position_of, records_of
from turnkeep.core.asks.models import Ask, Decision, LaterMessage
from turnkeep.core.asks.standing import Sent
from turnkeep.core.ids import is_within, root_of
from turnkeep.core.limits import INLINE_TEXT_BYTES, check_limit
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.snapshot import CallRecord
from turnkeep.core.turn.state import Event, TurnRecord
from turnkeep.core.wire import JsonObject, Wire, canonical
from turnkeep.store.audit import AuditIndex
from turnkeep.store.database import Database
from turnkeep.store.events import Events
from turnkeep.store.index import Index, IndexEntry
from turnkeep.store.markers import mark_ask
from turnkeep.store.script import Refused, Script, below, differs, equals

LAST_VERSION = 2**52
"""A withdrawn ask's version. No copy from the workflow is later, so none can reopen it."""
_UNSEEN = "[A message that the guards have yet to see.]"
_LATER_MESSAGES = 50
_PENDING_DECISIONS = 32


class _Pending(Wire):
    version: int
    """The ask's version when these were sent. A later one means that a worker has judged them."""
    decisions: list[Decision]
    sent: list[Sent] = []
    """Those of earlier versions too, so that a refusal can name its sender."""


def _pending_field(ask: Ask | IndexEntry) -> str:
    return f"v:{ask.id}:pending"


class Inbox:
    def __init__(self, db: Database, index: Index, events: Events) -> None:
        self._db = db
        self._index = index
        self._events = events
        self.audit = AuditIndex(db, index.audit)
        self._last_open: dict[IndexEntry, Ask] = {}

    def draft(self, script: Script, ask: Ask) -> None:
        """Store an ask's content. Nobody sees it until the workflow holds it."""
        script.do("HSETNX", self._db.keys.session(ask.session).asks, ask.id, self._db.pack(ask))

    def put(self, script: Script, ask: Ask, request: Request) -> None:
        """Write `ask` unless a later version is there, with the events that the change calls for."""
        keys = self._db.keys.session(ask.session)
        version = f"v:{ask.id}"

        def emit(type_: str) -> None:
            self._events.add(script, ask.turn, request, [Event(type=type_, data=_data(ask, type_))])

        with script.when(below(ask.version, "HGET", keys.asks, version)):
            # One that is withdrawn before it was ever published needs no events.
            if ask.status != "withdrawn":
                with script.when(equals(0, "HEXISTS", keys.asks, version)):
                    script.do("HSET", keys.open, ask.id, "")
                    emit("ask.opened")
            if ask.status == "open":
                with script.when(equals(0, "HEXISTS", keys.open, ask.id)):
                    script.do("HSET", keys.open, ask.id, "")
                    emit("ask.opened")
                if ask.decisions:
                    self._once(
                        script, ask, f"decided-{len(ask.decisions)}", lambda: emit("ask.updated")
                    )
                if ask.escalated:
                    self._once(script, ask, "escalated", lambda: emit("ask.escalated"))
            else:
                with script.when(equals(1, "HEXISTS", keys.open, ask.id)):
                    script.do("HDEL", keys.open, ask.id)
                    if not any(ask.judged.values()):
                        script.do("HDEL", keys.asks, _pending_field(ask))
                    emit("ask.closed")
            script.do("HSET", keys.asks, ask.id, self._db.pack(ask), version, ask.version)
            mark_ask(self._db, script, keys, ask.id)
            script.publish(self._index.inbox)
            script.publish(keys.turn(ask.turn).changes)
            for parent in request.parents:
                script.publish(self._db.keys.session(parent.session).turn(parent.turn).changes)

    def _once(self, script: Script, ask: Ask, what: str, emit: Callable[[], None]) -> None:
        """Emit only the first time for `what`, since an ask is published again for many reasons."""
        key, field = self._db.keys.session(ask.session).asks, f"v:{ask.id}:{what}"
        with script.when(equals(0, "HEXISTS", key, field)):
            script.do("HSET", key, field, 1)
            emit()

    async def add_pending(self, ask: Ask, decision: Decision, *, closes: bool) -> None:
        """Show a decision that Temporal has, until the workflow next changes the ask.

        `closes`: also hide the ask from lists, until the workflow has accepted or refused it.
        """
        keys, field = self._db.keys.session(ask.session), _pending_field(ask)
        while True:
            stored, script = await self._db.read("HGET", keys.asks, field), Script()
            decisions = [*self._pending_in(stored, ask), decision][-_PENDING_DECISIONS:]
            sent = [*self._sent_in(stored), Sent.of(decision)][-_PENDING_DECISIONS:]
            value = self._db.pack(_Pending(version=ask.version, decisions=decisions, sent=sent))
            with script.when(differs(value, "HGET", keys.asks, field)):
                script.require("changed", equals(stored or "", "HGET", keys.asks, field))
                with script.when(equals(1, "HEXISTS", keys.open, ask.id)):
                    script.do("HSET", keys.asks, field, value)
                    if closes:
                        script.do("HSET", keys.open, ask.id, decision.id or "")
                    script.publish(self._index.inbox)
            with suppress(Refused):
                await self._db.run(script)
                return

    def _pending_in(self, value: bytes | None, ask: Ask) -> list[Decision]:
        pending = self._db.unpack(_Pending, value) if value else None
        return pending.decisions if pending and pending.version == ask.version else []

    def _sent_in(self, value: bytes | None) -> list[Sent]:
        return self._db.unpack(_Pending, value).sent if value else []

    async def sent(self, ask: Ask) -> list[Sent]:
        """The latest decisions that clients sent. A closed ask keeps them if one was refused."""
        keys = self._db.keys.session(ask.session)
        return self._sent_in(await self._db.read("HGET", keys.asks, _pending_field(ask)))

    async def records(
        self, session: str | None, after: str, *, reverse: bool = False
    ) -> AsyncIterator[AuditRecord]:
        """The audit records past the position `after`, in the order that they were stored."""
        if session is None:
            await self.audit.backfill(self.every())
            async for record in self.audit.after(after, reverse=reverse):
                yield record
            return
        asks = [ask for ask in await self.of_session(session) if ask.belongs_to(session)]
        found = {position_of(r.id) or "": r for ask in asks for r in records_of(ask)}
        for position in sorted(found, reverse=reverse):
            if not after or (position < after if reverse else position > after):
                yield found[position]

    async def load(self, session: str, ids: Sequence[str]) -> list[Ask]:
        """Those of `ids` that are stored, drafts too."""
        if not ids:
            return []
        keys = self._db.keys.session(session)
        values = await self._db.read_in(keys, "HMGET", keys.asks, *ids)
        return [self._db.unpack(Ask, value) for value in values if value]

    async def count(self) -> int:
        """About how many asks are open."""
        return int(await self._db.read("ZCARD", self._index.inbox))

    async def of_session(self, session: str) -> list[Ask]:
        """Every ask that was ever opened there, its sub-agents' too, oldest first."""
        keys = self._db.keys.session(session)
        flat = await self._db.read_in(keys, "HGETALL", keys.asks)
        fields = dict(zip(flat[::2], flat[1::2], strict=True))
        asks = [ask for ask in asks_in(self._db, fields) if ask.status != "draft"]
        return _in_order(asks)

    async def find(self, id_: str, *, prefix: bool = False) -> list[Ask]:
        found = await self._index.locate("ask", id_, prefix=prefix)
        places = [(self._db.keys.at(hashed), ask) for ask, hashed in found]
        values = [await self._db.read_in(keys, "HGET", keys.asks, ask) for keys, ask in places]
        asks = [self._db.unpack(Ask, value) for value in values if value]
        return await self.with_updates([ask for ask in asks if ask.status != "draft"])

    async def undecided(self, session: str, open_asks: Mapping[str, bytes]) -> list[Ask]:
        """The asks of a session's `open` hash that still need a person."""
        asks = await self.load(session, list(open_asks))
        return await self.with_updates(
            _in_order([a for a in asks if _needs_a_person(a, open_asks[a.id])])
        )

    async def list_open(
        self,
        session: str | None,
        labels: Mapping[str, str],
        limit: int | None,
        after: Ask | None,
        prefix: str = "",
    ) -> list[Ask]:
        check_limit(limit)
        cursor = IndexEntry.of(after) if after else None

        def wanted(ask: Ask) -> bool:
            return labels.items() <= ask.labels.items() and is_within(ask.session, prefix)

        if session is not None:
            open_asks = await self._db.read("HGETALL", self._db.keys.session(session).open)
            return [
                ask
                for ask in await self.undecided(
                    session, {k.decode(): v for k, v in open_asks.items()}
                )
                if wanted(ask)
                and ask.belongs_to(session)
                and (not cursor or IndexEntry.of(ask).member > cursor.member)
            ][:limit]
        found: list[Ask] = []
        async for page in self._index.pages(self._index.inbox, cursor, size=limit):
            found += [
                ask
                for ask, pending_decision in await self.check(page)
                if ask and _needs_a_person(ask, pending_decision) and wanted(ask)
            ]
            if limit is not None and len(found) >= limit:
                break
        return await self.with_updates(found[:limit])

    async def all_open(self) -> list[Ask]:
        """Every ask that no worker has closed, with its pending decisions, oldest first.

        Only those whose version has changed since the last call are read and parsed again.
        """
        db, known = self._db, self._last_open
        entries = [entry async for page in self._index.pages(self._index.inbox) for entry in page]
        read = await db.read_many(
            [
                (
                    "HMGET",
                    db.keys.at(entry.session_hash).asks,
                    f"v:{entry.id}",
                    _pending_field(entry),
                )
                for entry in entries
            ]
        )
        published = {e: fields for e, fields in zip(entries, read, strict=True) if fields[0]}
        asks = {
            entry: ask
            for entry, (version, _) in published.items()
            if (ask := known.get(entry)) and ask.version == int(version)
        }
        changed = [entry for entry in published if entry not in asks]
        for entry, (ask, _) in zip(changed, await self.check(changed), strict=True):
            if ask:
                asks[entry] = ask
        self._last_open = asks
        return [
            ask.replace(pending_decisions=self._pending_in(pending, ask)) if pending else ask
            for entry, (_, pending) in published.items()
            if (ask := asks.get(entry)) and ask.status == "open"
        ]

    async def with_pending(self) -> list[Ask]:
        """The open asks with a decision that no worker has judged. No other ask is read."""
        db = self._db
        entries = [entry async for page in self._index.pages(self._index.inbox) for entry in page]
        sent = await db.read_many(
            [("HEXISTS", db.keys.at(e.session_hash).asks, _pending_field(e)) for e in entries]
        )
        found = await self.check(list(compress(entries, sent)))
        asks = await self.with_updates([ask for ask, _ in found if ask])
        return [ask for ask in asks if ask.pending_decisions]

    async def every(self, *, reverse: bool = False) -> AsyncIterator[Ask]:
        """Open and closed asks by the time they opened."""
        async for page in self._index.pages(self._index.asks, reverse=reverse):
            for ask, _ in await self.check(page):
                if ask and ask.status != "draft":
                    yield ask

    async def check(self, entries: Sequence[IndexEntry]) -> list[tuple[Ask | None, bytes | None]]:
        """For each entry, its ask, and the id of a decision that is on its way to it."""
        hashes = [(self._db.keys.at(entry.session_hash), entry.id) for entry in entries]
        values = await self._db.read_many(
            [("HGET", key, id_) for keys, id_ in hashes for key in (keys.asks, keys.open)]
        )
        asks: list[Ask | None] = [None] * len(entries)
        for at, value in enumerate(values[::2]):
            async with self._db.unreadable.listing(entries[at].session_hash):
                asks[at] = self._db.unpack(Ask, value) if value else None
        return [
            (ask if ask and IndexEntry.of(ask) == entry else None, pending_decision)
            for entry, ask, pending_decision in zip(entries, asks, values[1::2], strict=True)
        ]

    async def with_updates(self, asks: list[Ask], *, only_decisions: bool = False) -> list[Ask]:
        """Add what a person should know that happened after each open ask was made.

        That is the decisions that no worker has judged, later messages, and a call's late result.
        """
        db = self._db
        live = [(a, db.keys.session(root_of(a.session))) for a in asks if a.status == "open"]
        in_full = [] if only_decisions else live
        reads = await db.read_many(
            [("HGET", root.asks, _pending_field(ask)) for ask, root in live]
            + [("LRANGE", root.queue, 1, _LATER_MESSAGES) for _, root in in_full]
        )
        updated = {
            ask.id: ask.replace(pending_decisions=decisions)
            for (ask, _), value in zip(live, reads[: len(live)], strict=True)
            if (decisions := self._pending_in(value, ask))
        }
        for (ask, root), queue in zip(in_full, reads[len(live) :], strict=True):
            if queue:
                values = await db.read("HMGET", root.turns, *queue)
                records = [db.unpack(TurnRecord, value) for value in values if value]
                later = [
                    LaterMessage(turn=t.id, text=t.text or _UNSEEN, by=t.by, sent_at=t.created_at)
                    for t in (r.state for r in records if r.state.text or r.text_hidden)
                ]
                updated[ask.id] = updated.get(ask.id, ask).replace(later_messages=later)
            if ask.attempt:
                journal = db.keys.session(ask.session).turn(ask.turn).journal
                if value := await db.read("HGET", journal, f"try:{ask.attempt}"):
                    late = db.unpack(CallRecord, value).result
                    updated[ask.id] = updated.get(ask.id, ask).replace(late_result=late)
        return [updated.get(ask.id, ask) for ask in asks]


def _needs_a_person(ask: Ask, pending_decision: bytes | None) -> bool:
    if ask.status != "open" or pending_decision is None or ask.expired_by(now()):
        return False
    return not pending_decision or pending_decision.decode() in ask.judged


def asks_in(db: Database, fields: dict[bytes, bytes]) -> list[Ask]:
    """A session's hash of asks also holds their versions and pending decisions."""
    return [db.unpack(Ask, value) for name, value in fields.items() if not name.startswith(b"v:")]


def _in_order(asks: list[Ask]) -> list[Ask]:
    return sorted(asks, key=lambda ask: IndexEntry.of(ask).member)


def _data(ask: Ask, type_: str) -> JsonObject:
    shown = {"kind", "agent", "tool", "call", "turn", "detail", "expires_at"}
    data = {"ask": ask.id, "id": ask.id, **ask.model_dump(mode="json", include=shown)}
    if len(canonical(ask.args)) <= 2 * INLINE_TEXT_BYTES:
        data["args"] = ask.args
    if type_ == "ask.opened":
        return {**data, "at": ask.opened_at.isoformat()}
    if type_ != "ask.closed":
        votes = {"votes": [vote.by for vote in ask.votes], "quorum": ask.policy.quorum}
        return {**data, **votes, "at": now().isoformat()}
    last = ask.decisions[-1] if ask.status == "decided" else None
    return {
        **data,
        "status": ask.status,
        "verdict": last and last.verdict,
        "by": last.by if last else ask.withdrawn_by,
        "at": ask.closed_at and ask.closed_at.isoformat(),
    }
