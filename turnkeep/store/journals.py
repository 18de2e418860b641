"""An open turn's journal. Each step, with its entries, snapshot and events, is one write.

A writer claims the journal under a random name, and a write counts only while that name and the
snapshot that it built on are both still there. Neither is a counter, so a Redis that has lost writes
cannot give the turn back to a writer that was fenced out.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turnkeep.core.asks.models import Ask
from turnkeep.core.asks.pending import without_note
from turnkeep.core.limits import Spent
from turnkeep.core.session.chain import Head
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.snapshot import CallRecord, Snapshot, SnapshotRef
from turnkeep.core.turn.state import Event, TurnRecord
from turnkeep.core.turn.transaction import Change, Journal, TurnTransaction
from turnkeep.core.turn.waits import TurnWaits
from turnkeep.core.wire import digest
from turnkeep.store.chains import Chains
from turnkeep.store.database import Database
from turnkeep.store.events import Events
from turnkeep.store.inbox import LAST_VERSION, Inbox
from turnkeep.store.index import Index, IndexEntry
from turnkeep.store.markers import mark_turn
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
    digest: str
    """A hash of the snapshot. Redis keeps it in the field `version`."""
    head: Head
    holder: str | None = None
    """The turn at the front of the session's queue."""
    inputs_version: int = 0
    """The version of the newest inputs that the workflow has published."""
    cancel: bool = False

    @property
    def snapshot_ref(self) -> SnapshotRef | None:
        snapshot = self.snapshot
        if snapshot is None:
            return None
        return SnapshotRef(
            seq=snapshot.seq, digest=self.digest, tip=snapshot.tip, steps=snapshot.steps
        )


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
        """Read the journal without claiming it. A write through the result raises `Fenced`."""
        script = self._db.script_on(self._db.keys.session(session))
        return await self._read(script, session, turn, writer="")

    async def claim(self, session: str, turn: str, first_run_id: str) -> Claim:
        """Read the journal, and fence out every earlier writer if it is that workflow's."""
        keys = self._db.keys.session(session)
        journal, writer = keys.turn(turn).journal, secrets.token_hex(8)
        script = self._db.script_on(keys)
        with script.when(equals(first_run_id, "HGET", journal, "origin")):
            script.do("HSET", journal, "writer", writer)
        return await self._read(script, session, turn, writer)

    async def _read(self, script: Script, session: str, turn: str, writer: str) -> Claim:
        db, keys = self._db, self._db.keys.session(session)
        script.read("journal", "HGETALL", keys.turn(turn).journal)
        script.read("record", "HGET", keys.turns, turn)
        script.read("head", "HGET", keys.meta, "head")
        self._read_shared(script, session, turn)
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
                call_records=self._records(fields, "note:"),
                attempts=self._records(fields, "try:"),
                streaming=fields.get("streaming", b"").decode() or None,
                # The parents' totals come back with the write that reserves the first step.
                spent=[*(Spent() for _ in request.parents), own],
            )
        version = fields.get("version", b"").decode()
        head = self._chains.parse_head(read["head"])
        claim = Claim(session, turn, writer, record, journal, snapshot, version, head)
        _take_shared(claim, read)
        return claim

    def _records(self, fields: dict[str, bytes], prefix: str) -> dict[str, CallRecord]:
        return {
            name.removeprefix(prefix): self._db.unpack(CallRecord, value)
            for name, value in fields.items()
            if name.startswith(prefix)
        }

    def _read_shared(self, script: Script, session: str, turn: str) -> None:
        """What others may change while the journal is claimed: the queue and the inputs."""
        keys = self._db.keys.session(session)
        script.read("holder", "LINDEX", keys.queue, 0)
        script.read("steers", "LRANGE", keys.steers, 0, 15)
        script.read("inputs", "HMGET", keys.turn(turn).journal, "serial", "cancel")

    async def refresh(self, claim: Claim) -> None:
        await self.run_and_refresh(Script(), claim)

    async def run_and_refresh(self, script: Script, claim: Claim) -> None:
        """Run `script` and refresh `claim` in one round trip. One that writes waits out an outage."""
        self._read_shared(script, claim.session, claim.turn)
        _take_shared(claim, await self._db.run(script, retry_forever=script.writes))

    async def queue_position(self, session: str, turn: str) -> int | None:
        """0 for the turn that holds the session."""
        position: int | None = await self._db.read(
            "LPOS", self._db.keys.session(session).queue, turn
        )
        return position

    async def has_lost_writes(self, claim: Claim, ref: SnapshotRef | None) -> bool:
        """Whether Redis lacks the snapshot that Temporal knows it once had."""
        if ref is None or claim.digest == ref.digest:
            return False
        if claim.snapshot is None or claim.snapshot.seq <= ref.seq:
            return True
        return not await self._chains.holds(claim.session, ref.tip)

    async def emit(self, claim: Claim, events: Sequence[Event]) -> None:
        """Add events between steps, and note which message is being streamed."""
        assert claim.journal
        journal = self._db.keys.session(claim.session).turn(claim.turn).journal
        op, script = secrets.token_hex(8), Script()
        with script.when(differs(op, "HGET", journal, "op")):
            self._fence(script, claim)
            script.do("HSET", journal, "op", op, "streaming", claim.journal.streaming or "")
            self._events.add(script, claim.turn, claim.journal.request, events)
        await self._run(script, retry_forever=True)

    async def write(
        self, claim: Claim, tx: TurnTransaction, *, retry_forever: bool = True
    ) -> Change:
        """Write the transaction, whole or not at all. An ending also frees the session."""
        change, script = tx.flush(), Script()
        keys = self._db.keys.session(claim.session)
        journal = keys.turn(claim.turn).journal
        ending = tx.journal.snapshot.ending if tx.journal.snapshot else None
        by = ending.by if ending else None
        withdrawn = [
            ask.replace(
                status="withdrawn",
                closed_at=tx.now,
                withdrawn_by=by,
                version=LAST_VERSION,
                detail=without_note(ask),
            )
            for ask in await self._inbox.load(claim.session, change.withdrawn_asks)
            if ask.status in ("draft", "open")
        ]
        withdrawn = await self._inbox.audit.add(withdrawn)
        op = secrets.token_hex(8)
        with script.when(differs(op, "HGET", journal, "op")):
            self._fence(script, claim)
            if tx.journal.snapshot:
                script.require("holder", equals(claim.turn, "LINDEX", keys.queue, 0))
            if change.links:
                script.require(
                    "tip", equals(change.links[0].entry.parent, "HGET", keys.meta, "tip")
                )
            for other in change.merged:
                script.require(
                    "steer", equals(1, "HEXISTS", keys.turn(other.turn).journal, "request")
                )
            for id_ in change.notifications:
                script.require("event", equals(1, "HEXISTS", keys.notifications, id_))
            if change.notifications:
                script.do("HDEL", keys.notifications, *change.notifications)
            if change.request:
                script.do("HSET", journal, "request", self._db.pack(change.request))
            for other in change.merged:
                self._apply(script, other, other.flush(), [])
            version = self._apply(script, tx, change, withdrawn)
            script.do("HSET", journal, "op", op)
        self._read_shared(script, claim.session, claim.turn)
        lineage = [(p.session, p.turn) for p in tx.journal.request.parents]
        lineage.append((claim.session, claim.turn))
        for session, turn in lineage:
            script.read(turn, "HMGET", self._db.keys.session(session).turn(turn).journal, *_SPENT)
        read = await self._run(script, retry_forever=retry_forever)

        claim.digest, claim.snapshot = version, tx.journal.snapshot
        claim.record = tx.journal.record
        _take_shared(claim, read)
        tx.journal.spent = [Spent(*(float(n or 0) for n in read[turn])) for _, turn in lineage]
        states = [each.journal.record.state for each in (tx, *change.merged)]
        await self._index.close(
            turns=[IndexEntry.of(state) for state in states if state.ended],
            asks=map(IndexEntry.of, withdrawn),
        )
        return change

    def _fence(self, script: Script, claim: Claim) -> None:
        journal = self._db.keys.session(claim.session).turn(claim.turn).journal
        script.require("writer", equals(claim.writer, "HGET", journal, "writer"))
        script.require("version", equals(claim.digest, "HGET", journal, "version"))

    async def _run(self, script: Script, *, retry_forever: bool) -> dict[str, Any]:
        try:
            return await self._db.run(script, retry_forever=retry_forever)
        except Refused as refusal:
            raise Fenced(f"the turn's {refusal.label} has changed") from None

    def _apply(
        self, script: Script, tx: TurnTransaction, change: Change, withdrawn: list[Ask]
    ) -> str:
        db, journal = self._db, tx.journal
        request, state = journal.request, journal.record.state
        keys = db.keys.session(request.session)
        own = keys.turn(state.id)
        fields: list[Arg] = ["streaming", journal.streaming or ""]
        version = ""
        if journal.snapshot:
            data = journal.snapshot.encode()
            version = digest(data)
            fields += ["snapshot", db.cipher.encrypt(data), "version", version]
        gone = [f"{kind}:{each}" for each in change.dropped_attempts for kind in ("try", "entered")]
        for key, call_record in change.call_records.items():
            if call_record:
                fields += [f"note:{key}", db.pack(call_record)]
            else:
                gone.append(f"note:{key}")
        script.do("HSET", own.journal, *fields)
        if gone:
            script.do("HDEL", own.journal, *gone)
        script.do("HSET", keys.turns, state.id, db.pack(journal.record))
        mark_turn(db, script, keys, state.id)
        if change.links:
            self._chains.extend(script, keys, change.links, tx.snapshot.tip)
        if journal.snapshot and request.if_busy == "steer":
            script.do("LREM", keys.steers, 1, state.id)
        self._spend(script, tx, change.spent)
        if change.waits_changed:
            self._list_waits(script, tx)
        for child, child_request in change.subagents.items():
            self._turns.add_input(script, child, child_request)
            script.do("SADD", keys.subs, f"{db.keys.session(child_request.session).hashed}:{child}")
        for ask in change.drafted_asks:
            self._inbox.draft(script, ask)
        for ask in withdrawn:
            self._inbox.put(script, ask, request)
        self._events.add(script, state.id, request, change.events)
        if state.ended:
            script.do("LREM", keys.queue, 1, state.id)
            script.do("LREM", keys.steers, 1, state.id)
            script.do("HDEL", own.journal, "request", "origin", "writer")
            script.do("DEL", own.secrets)
            if request.due_at:
                script.do("SREM", keys.delayed, state.id)
            self._chains.mark_used(script, state.session, tx.now.timestamp())
            for key in own.journal, own.events:
                script.do("PEXPIRE", key, int(db.settings.events_ttl * 1000) or 1)
            script.publish(own.changes)
        return version

    def _list_waits(self, script: Script, tx: TurnTransaction) -> None:
        *parents, own = lineage = tx.lineage()
        key = self._db.keys.session(own.session).waits
        if waits := tx.snapshot.waits:
            listed = TurnWaits(turn=own.turn, parents=[each.turn for each in parents], waits=waits)
            script.do("HSET", key, own.turn, self._db.pack(listed))
        else:
            script.do("HDEL", key, own.turn)
        for each in lineage:
            script.publish(self._db.keys.session(each.session).turn(each.turn).changes)

    def _spend(self, script: Script, tx: TurnTransaction, spent: Spent) -> None:
        amounts = [(name, amount) for name in _SPENT if (amount := getattr(spent, name))]
        for turn in tx.lineage() if amounts else ():
            journal = self._db.keys.session(turn.session).turn(turn.turn).journal
            with script.when(equals(1, "HEXISTS", journal, "request")):
                for name, amount in amounts:
                    script.do("HINCRBYFLOAT", journal, name, amount)

    async def publish(
        self, claim: Claim, asks: Sequence[Ask], inputs_version: int, cancel: bool
    ) -> None:
        """Store the workflow's asks, and tell a running `advance` that there are new inputs."""
        assert claim.journal
        journal = self._db.keys.session(claim.session).turn(claim.turn).journal
        await self._index.add_asks(asks)
        asks = await self._inbox.audit.add(asks)
        script = Script()
        with script.when(equals(1, "HEXISTS", journal, "request")):
            # A late copy must not take back a pause that a running `advance` has yet to see.
            with script.when(below(inputs_version, "HGET", journal, "serial")):
                script.do("HSET", journal, "serial", inputs_version)
            if cancel:
                script.do("HSET", journal, "cancel", 1)
            script.publish(journal)
            for ask in asks:
                self._inbox.put(script, ask, claim.journal.request)
        await self._db.run(script)
        await self._index.close(asks=[IndexEntry.of(ask) for ask in asks if ask.status != "open"])


def _take_shared(claim: Claim, read: dict[str, Any]) -> None:
    inputs_version, cancel = read["inputs"]
    claim.holder = read["holder"] and read["holder"].decode()
    if claim.journal:
        claim.journal.steers = [
            id_ for raw in read["steers"] if (id_ := raw.decode()) != claim.turn
        ]
    claim.inputs_version, claim.cancel = int(inputs_version or 0), bool(cancel)
