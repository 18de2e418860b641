"""A turn's journal in memory, with the changes that its next Redis write must make.

The turn machine records its decisions here, and the store calls `flush` to write them.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal

from turnkeep.core.asks.models import Ask, AskKind
from turnkeep.core.limits import INLINE_ASKS_BYTES, Spent
from turnkeep.core.messages import Charge, Usage, UserMessage
from turnkeep.core.session.chain import Body, Entry, NewLink, Step, steps_of
from turnkeep.core.text import clip
from turnkeep.core.turn import endings
from turnkeep.core.turn.requests import Parent, Request
from turnkeep.core.turn.snapshot import CallRecord, Ending, Snapshot
from turnkeep.core.turn.state import PREVIEW_CHARS, Crashes, Event, TurnRecord, TurnState
from turnkeep.core.wire import JsonObject, canonical, digest


@dataclass
class Journal:
    """All that Redis holds for an open turn."""

    request: Request
    record: TurnRecord
    snapshot: Snapshot | None = None
    """None until the turn is admitted."""
    call_records: dict[str, CallRecord] = field(default_factory=dict)
    attempts: dict[str, CallRecord] = field(default_factory=dict)
    """Of `once` calls. One with no result is an intent marker: the tool may have begun."""
    streaming: str | None = None
    """The id of the message whose text is being streamed."""
    spent: list[Spent] = field(default_factory=list)
    """For each parent, then for the turn itself."""
    steers: list[str] = field(default_factory=list)
    """The queued turns that were sent with `if_busy="steer"`."""
    chain_state: JsonObject | None = None
    """The session's state at the tip. It is loaded only for an app that has state."""

    @property
    def session_state(self) -> JsonObject | None:
        """With the changes of finished calls that wait for an earlier call to join the chain."""
        for call in reversed(self.snapshot.calls if self.snapshot else []):
            if call.stage == "done" and (state := self.call_records[call.key].state) is not None:
                return state
        return self.chain_state


@dataclass
class Change:
    """What one atomic write adds."""

    links: list[NewLink] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    call_records: dict[str, CallRecord | None] = field(default_factory=dict)
    """None deletes one."""
    dropped_attempts: list[str] = field(default_factory=list)
    drafted_asks: list[Ask] = field(default_factory=list)
    withdrawn_asks: list[str] = field(default_factory=list)
    subagents: dict[str, Request] = field(default_factory=dict)
    merged: list["TurnTransaction"] = field(default_factory=list)
    """Ends the queued turns whose messages joined this one."""
    request: Request | None = None
    """Replaces the stored request."""
    waits_changed: bool = False
    notifications: list[str] = field(default_factory=list)
    """The ids of those that it consumes."""
    spent: Spent = field(default_factory=Spent)
    dirty: bool = False

    @cached_property
    def steps(self) -> list[Step]:
        """Read it only after the flush."""
        return steps_of(self.links)


class TurnTransaction:
    def __init__(self, journal: Journal, now: datetime) -> None:
        self.journal = journal
        self.now = now
        self.change = Change()

    @property
    def state(self) -> TurnState:
        return self.journal.record.state

    @property
    def turn(self) -> str:
        return self.state.id

    @property
    def snapshot(self) -> Snapshot:
        assert self.journal.snapshot, "the turn has not been admitted"
        return self.journal.snapshot

    def update_snapshot(self, **changes: Any) -> Snapshot:
        self.journal.snapshot = self.snapshot.replace(**changes)
        self.change.dirty = True
        return self.journal.snapshot

    def update_state(self, **changes: Any) -> TurnState:
        """Change what readers see of the turn."""
        self.journal.record = self.journal.record.replace(state=self.state.replace(**changes))
        self.change.dirty = True
        return self.state

    def hide_text(self) -> None:
        """Until `set_message`, readers see nothing of the turn's message."""
        if self.state.text is not None:
            self.journal.record = self.journal.record.with_text_hidden()
            self.change.dirty = True

    def set_message(self, message: UserMessage) -> None:
        """The turn's message as its guards passed it."""
        journal = self.journal
        journal.request = journal.request.replace(
            text=message.text, attachments=message.attachments, is_args=message.is_args
        )
        journal.record = journal.record.replace(text_hidden=None)
        self.update_state(text=clip(message.text, PREVIEW_CHARS))

    def call_record(self, key: str) -> CallRecord:
        return self.journal.call_records.get(key) or CallRecord()

    def update_call_record(self, key: str, /, **changes: Any) -> CallRecord:
        record = self.call_record(key).replace(**changes)
        self.journal.call_records[key] = self.change.call_records[key] = record
        return record

    def drop_call_record(self, key: str) -> CallRecord:
        for name in [each for each in self.journal.call_records if each.startswith(f"{key}:")]:
            self.change.call_records[name] = None
            del self.journal.call_records[name]
        self.change.call_records[key] = None
        self.change.dropped_attempts += [a for a in self.journal.attempts if a.startswith(key)]
        return self.journal.call_records.pop(key)

    def emit(self, type_: str, /, **data: Any) -> None:
        self.change.events.append(Event(type=type_, data={**data, "at": self.now.isoformat()}))
        self.change.dirty = True

    def append(
        self,
        body: Body,
        agent: str,
        *,
        started_at: datetime | None = None,
        ended_at: datetime | None = None,
        retries: list[str] | None = None,
        state: JsonObject | None = None,
    ) -> None:
        """Add an entry to the session's chain."""
        snapshot = self.snapshot
        is_step = not isinstance(body, UserMessage)
        link = NewLink.of(
            Entry(
                parent=snapshot.tip.ref,
                rev=snapshot.tip.rev + 1,
                body=body,
                turn=self.turn,
                agent=agent,
                step=snapshot.steps if is_step else None,
                started_at=started_at,
                ended_at=ended_at or self.now,
                retries=retries,
                state=state,
            )
        )
        if state is not None:
            self.journal.chain_state = state
        self.change.links.append(link)
        self.update_snapshot(tip=snapshot.tip.after(link), steps=snapshot.steps + is_step)

    def discard_stream(self) -> None:
        """Tell readers that the text that was being streamed will not be a message."""
        if self.journal.streaming:
            self.emit("text.discarded", message_id=self.journal.streaming)
            self.journal.streaming = None

    def new_ask(self, kind: AskKind, agent: str, subject: str) -> Ask:
        """An ask whose id is bound to this turn, this step and `subject`. Pass it to `draft`."""
        request, snapshot = self.journal.request, self.snapshot
        return Ask(
            id="a" + digest(self.turn, snapshot.tip.ref, snapshot.asks_made, kind, subject)[:23],
            kind=kind,
            session=request.session,
            turn=self.turn,
            agent=agent,
            checkpoint=snapshot.tip.checkpoint,
            parents=[parent.turn for parent in request.parents],
            labels=request.labels,
            requested_by=request.by,
            # Asks made together are listed in the model's order.
            opened_at=self.now + timedelta(microseconds=len(self.change.drafted_asks)),
        )

    def draft(self, ask: Ask) -> Ask:
        """Store an ask, unlisted until the workflow opens it. Returns the snapshot's copy."""
        self.change.drafted_asks.append(ask)
        self.update_snapshot(asks_made=self.snapshot.asks_made + 1)
        inline = sum(len(canonical(each.args)) for each in self.snapshot.asks if each.args)
        return ask.for_temporal(INLINE_ASKS_BYTES - inline)

    def count_breakpoint(self, name: str, *, step: bool) -> None:
        counts = self.snapshot.skip_counts
        self.update_snapshot(
            skip_counts={**counts, name: counts.get(name, 0) + 1},
            break_at_next_step=step or self.snapshot.break_at_next_step,
        )

    def count_bad_reply(self, reason: str) -> None:
        count = self.snapshot.bad_replies + 1
        self.update_snapshot(bad_replies=count, bad_reply_reason=clip(reason, 1000))

    def set_crashes(self, crashes: Crashes | None) -> None:
        if crashes != self.journal.record.crashes:
            self.journal.record = self.journal.record.replace(crashes=crashes)
            self.change.dirty = True

    def lineage(self) -> list[Parent]:
        """The turns whose limits apply to this one: its parents, then itself."""
        request, snapshot = self.journal.request, self.snapshot
        own = Parent(
            turn=self.turn,
            session=request.session,
            limits=snapshot.limits,
            deadline=snapshot.deadline,
            retried_by=request.retry.by if request.retry else None,
        )
        return [*request.parents, own]

    def add_usage(self, usage: Usage) -> None:
        self.change.spent += Spent(tokens=usage.total_tokens, cost=usage.cost)
        self.update_state(usage=self.state.usage + usage)

    def charge(self, kind: Literal["model", "compaction"], model: str, usage: Usage) -> None:
        """Keep, for reports, the usage of requests that leave no entry in the chain."""
        record, snapshot = self.journal.record, self.snapshot
        earlier = record.charges or []
        charge = Charge(
            id=f"{snapshot.seq}.{len(earlier)}",
            kind=kind,
            agent=snapshot.agent,
            model=model,
            at=self.now,
            usage=usage,
        )
        self.journal.record = record.replace(charges=[*earlier, charge])
        self.change.dirty = True

    def over_limit(self, steps: int = 0) -> Ending | None:
        """The limit that forbids taking `steps` more, counting those already reserved."""
        pending = self.change.spent + Spent(steps=steps)
        every = [*(parent.limits for parent in self.journal.request.parents), self.snapshot.limits]
        for limits, spent in zip(every, self.journal.spent, strict=True):
            if name := limits.passed_by(spent + pending):
                return endings.limit_reached(name, limits)
        return None

    def reserve_step(self) -> Ending | None:
        """Count a step before it is taken, so that parallel sub-agents cannot pass the limit."""
        ending = self.over_limit(1)
        if not ending:
            self.change.spent += Spent(steps=1)
        return ending

    def flush(self) -> Change:
        """Hand over the change for writing, and start a new one."""
        change, self.change = self.change, Change()
        journal, snapshot = self.journal, self.journal.snapshot
        if change.dirty and snapshot:
            journal.snapshot = snapshot.replace(seq=snapshot.seq + 1)
            state = self.state.replace(agent=snapshot.agent, steps=snapshot.steps)
            journal.record = journal.record.replace(state=state, last_rev=snapshot.tip.rev)
        return change
