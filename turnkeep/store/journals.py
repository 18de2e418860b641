"""An open turn's journal. Each step, with its entries, snapshot and events, is one write.

A writer claims the journal under a random name, and a write counts only while that name and the
snapshot that it built on are both still there. Neither is a counter, so a Redis that went back in
time cannot hand a zombie its turn again.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from turnkeep.core.asks import Ask
from turnkeep.core.chain import Head
from turnkeep.core.ledger import Change, Journal, Ledger
from turnkeep.core.limits import Spent
from turnkeep.core.requests import Request
from turnkeep.core.snapshot import Mark, Note, Snapshot
from turnkeep.core.state import Event, TurnRecord
from turnkeep.core.wire import digest
from turnkeep.store.chains import Chains
from turnkeep.store.database import Database
from turnkeep.store.events import Events
from turnkeep.store.inbox import LAST_VERSION, Inbox
from turnkeep.store.index import Hint, Index
from turnkeep.store.script import Arg, Refused, Script, below, differs, equals, pairs
from turnkeep.store.turns import Turns

_SPENT = ("steps", "tokens", "cost")


class Fenced(Exception):
    """Another writer has the turn, or the journal is not as this one left it."""


@dataclass
class Claim:
    """A turn's journal as read, and the right to write it if it was claimed."""

    session: str
    turn: str
    writer: str
    record: TurnRecord | None
    journal: Journal | None
    """None once the turn has ended."""
    snapshot: Snapshot | None
    version: str
    head: Head
    holder: str | None = None
    steers: list[str] = field(default_factory=list)
    serial: int = 0
    """How much news the workflow has announced."""
    cancel: bool = False

    @property
    def mark(self) -> Mark | None:
        snapshot = self.snapshot
        if snapshot is None:
            return None
        return Mark(seq=snapshot.seq, version=self.version, tip=snapshot.tip, steps=snapshot.steps)


class Journals:
    def __init__(
        self, db: Database, index: Index, chains: Chains, events: Events, inbox: Inbox, turns: Turns
    ) -> None:
        self._db = db
        self._index = index
        self._chains = chains
        self._events = events
        self._inbox = inbox
        self._turns = turns

    async def read(self, session: str, turn: str) -> Claim:
        return await self._read(Script(), session, turn, writer="")

    async def claim(self, session: str, turn: str, origin: str) -> Claim:
        """Read the journal, and fence out every earlier writer if it is that workflow's."""
        journal = self._db.keys.session(session).turn(turn).journal
        writer, script = secrets.token_hex(8), Script()
        with script.when(equals(origin, "HGET", journal, "origin")):
            script.do("HSET", journal, "writer", writer)
        return await self._read(script, session, turn, writer)

    async def _read(self, script: Script, session: str, turn: str, writer: str) -> Claim:
        db, keys = self._db, self._db.keys.session(session)
        script.read("journal", "HGETALL", keys.turn(turn).journal)
        script.read("record", "HGET", keys.turns, turn)
        script.read("head", "HGET", keys.meta, "head")
        self._read_news(script, session, turn)
        read = await db.run(script)
        fields = pairs(read["journal"])
        record = db.unpack(TurnRecord, read["record"]) if read["record"] else None
        snapshot = db.unpack(Snapshot, fields["snapshot"]) if "snapshot" in fields else None
        journal = None
        if record and "request" in fields:
            request = db.unpack(Request, fields["request"])
            own = Spent(*(float(fields.get(name, 0)) for name in _SPENT))
            journal = Journal(
                request=request,
                record=record,
                snapshot=snapshot,
                notes=self._notes(fields, "note:"),
                tries=self._notes(fields, "try:"),
                streaming=fields.get("streaming", b"").decode() or None,
                # The parents' totals come back with the write that reserves the first step.
                spent=[*(Spent() for _ in request.parents), own],
            )
        version = fields.get("version", b"").decode()
        head = self._chains.parse_head(read["head"])
        claim = Claim(session, turn, writer, record, journal, snapshot, version, head)
        _take_news(claim, read)
        return claim

    def _notes(self, fields: dict[str, bytes], prefix: str) -> dict[str, Note]:
        return {
            name.removeprefix(prefix): self._db.unpack(Note, value)
            for name, value in fields.items()
            if name.startswith(prefix)
        }

    def _read_news(self, script: Script, session: str, turn: str) -> None:
        keys = self._db.keys.session(session)
        script.read("holder", "LINDEX", keys.queue, 0)
        script.read("steers", "LRANGE", keys.steers, 0, 15)
        script.read("mail", "HMGET", keys.turn(turn).journal, "serial", "cancel")

    async def refresh(self, claim: Claim) -> None:
        script = Script()
        self._read_news(script, claim.session, claim.turn)
        _take_news(claim, await self._db.run(script))

    async def is_behind(self, claim: Claim, mark: Mark | None) -> bool:
        """Whether Redis lacks the snapshot that Temporal knows it once had."""
        if mark is None or claim.version == mark.version:
            return False
        if claim.snapshot is None or claim.snapshot.seq <= mark.seq:
            return True
        return not await self._chains.holds(claim.session, mark.tip)

    async def emit(self, claim: Claim, events: Sequence[Event]) -> None:
        """Add events between steps, and note which message is being streamed."""
        assert claim.journal
        journal = self._db.keys.session(claim.session).turn(claim.turn).journal
        op, script = secrets.token_hex(8), Script()
        with script.when(differs(op, "HGET", journal, "op")):
            self._fence(script, claim)
            script.do("HSET", journal, "op", op, "streaming", claim.journal.streaming or "")
            self._events.add(script, claim.turn, claim.journal.request, events)
        await self._run(script, patient=True)

    async def write(self, claim: Claim, ledger: Ledger, *, patient: bool = True) -> Change:
        """Make the ledger's change, whole or not at all. An ending also frees the session."""
        change, script = ledger.take(), Script()
        keys = self._db.keys.session(claim.session)
        journal = keys.turn(claim.turn).journal
        withdrawn = [
            ask.but(status="withdrawn", closed_at=ledger.now, version=LAST_VERSION)
            for ask in await self._inbox.load(claim.session, change.withdrawn)
            if ask.status in ("draft", "open")
        ]
        op = secrets.token_hex(8)
        with script.when(differs(op, "HGET", journal, "op")):
            self._fence(script, claim)
            if ledger.journal.snapshot:
                script.require("holder", equals(claim.turn, "LINDEX", keys.queue, 0))
            if change.links:
                script.require(
                    "tip", equals(change.links[0].entry.parent, "HGET", keys.meta, "tip")
                )
            for other in change.absorbed:
                script.require(
                    "steer", equals(1, "HEXISTS", keys.turn(other.turn).journal, "request")
                )
            if claim.snapshot is None and ledger.journal.request.text is not None:
                ledger.journal.request = ledger.journal.request.but(text=None, attachments=None)
                script.do("HSET", journal, "request", self._db.pack(ledger.journal.request))
            for other in change.absorbed:
                self._apply(script, other, other.take(), [])
            version = self._apply(script, ledger, change, withdrawn)
            script.do("HSET", journal, "op", op)
        self._read_news(script, claim.session, claim.turn)
        holders = [(p.session, p.turn) for p in ledger.journal.request.parents]
        holders.append((claim.session, claim.turn))
        for session, turn in holders:
            script.read(turn, "HMGET", self._db.keys.session(session).turn(turn).journal, *_SPENT)
        read = await self._run(script, patient=patient)

        claim.version, claim.snapshot = version, ledger.journal.snapshot
        claim.record = ledger.journal.record
        _take_news(claim, read)
        ledger.journal.spent = [Spent(*(float(n or 0) for n in read[turn])) for _, turn in holders]
        states = [each.journal.record.state for each in (ledger, *change.absorbed)]
        await self._index.close(
            turns=[Hint.of(state) for state in states if state.ended], asks=map(Hint.of, withdrawn)
        )
        return change

    def _fence(self, script: Script, claim: Claim) -> None:
        journal = self._db.keys.session(claim.session).turn(claim.turn).journal
        script.require("writer", equals(claim.writer, "HGET", journal, "writer"))
        script.require("version", equals(claim.version, "HGET", journal, "version"))

    async def _run(self, script: Script, *, patient: bool) -> dict[str, Any]:
        try:
            return await self._db.run(script, patient=patient)
        except Refused as refusal:
            raise Fenced(f"the turn's {refusal.label} has changed") from None

    def _apply(self, script: Script, ledger: Ledger, change: Change, withdrawn: list[Ask]) -> str:
        db, journal = self._db, ledger.journal
        request, state = journal.request, journal.record.state
        keys = db.keys.session(request.session)
        own = keys.turn(state.id)
        fields: list[Arg] = ["streaming", journal.streaming or ""]
        version = ""
        if journal.snapshot:
            data = journal.snapshot.encode()
            version = digest(data)
            fields += ["snapshot", db.sealer.seal(data), "version", version]
        gone = [f"{kind}:{each}" for each in change.spent_tries for kind in ("try", "entered")]
        for key, note in change.notes.items():
            if note:
                fields += [f"note:{key}", db.pack(note)]
            else:
                gone.append(f"note:{key}")
        script.do("HSET", own.journal, *fields)
        if gone:
            script.do("HDEL", own.journal, *gone)
        script.do("HSET", keys.turns, state.id, db.pack(journal.record))
        if change.links:
            self._chains.extend(script, keys, change.links, ledger.snapshot.tip)
        if journal.snapshot and request.if_busy == "steer":
            script.do("LREM", keys.steers, 1, state.id)
        self._spend(script, ledger, change.spent)
        for child, child_request in change.children.items():
            self._turns.stage(script, child, child_request)
            script.do("SADD", keys.subs, f"{db.keys.session(child_request.session).place}:{child}")
        for ask in change.drafts:
            self._inbox.draft(script, ask)
        for ask in withdrawn:
            self._inbox.settle(script, ask, request)
        self._events.add(script, state.id, request, change.events)
        if state.ended:
            script.do("LREM", keys.queue, 1, state.id)
            script.do("LREM", keys.steers, 1, state.id)
            script.do("HDEL", own.journal, "request", "origin", "writer")
            self._chains.mark_used(script, state.session, ledger.now.timestamp())
            for key in own.journal, own.events:
                script.do("PEXPIRE", key, int(db.settings.events_ttl * 1000) or 1)
            script.announce(own.changes)
        return version

    def _spend(self, script: Script, ledger: Ledger, spent: Spent) -> None:
        amounts = [(name, amount) for name in _SPENT if (amount := getattr(spent, name))]
        for holder in ledger.lineage() if amounts else ():
            journal = self._db.keys.session(holder.session).turn(holder.turn).journal
            with script.when(equals(1, "HEXISTS", journal, "request")):
                for name, amount in amounts:
                    script.do("HINCRBYFLOAT", journal, name, amount)

    async def publish(self, claim: Claim, asks: Sequence[Ask], serial: int, cancel: bool) -> None:
        """Project the workflow's asks, and tell a running `advance` that there is news."""
        assert claim.journal
        journal = self._db.keys.session(claim.session).turn(claim.turn).journal
        await self._index.add_asks(asks)
        script = Script()
        with script.when(equals(1, "HEXISTS", journal, "request")):
            # A late copy must not take back a pause that a running `advance` has yet to see.
            with script.when(below(serial, "HGET", journal, "serial")):
                script.do("HSET", journal, "serial", serial)
            if cancel:
                script.do("HSET", journal, "cancel", 1)
            script.announce(journal)
            for ask in asks:
                self._inbox.settle(script, ask, claim.journal.request)
        await self._db.run(script)
        await self._index.close(asks=[Hint.of(ask) for ask in asks if ask.status != "open"])


def _take_news(claim: Claim, read: dict[str, Any]) -> None:
    serial, cancel = read["mail"]
    claim.holder = read["holder"] and read["holder"].decode()
    claim.steers = [id_ for raw in read["steers"] if (id_ := raw.decode()) != claim.turn]
    claim.serial, claim.cancel = int(serial or 0), bool(cancel)
