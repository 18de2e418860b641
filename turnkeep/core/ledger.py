"""One turn's books: its snapshot and record, and the change that the next Redis write must make.

`Machine` and `Batch` decide; this module only keeps the two in step.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from turnkeep.core.asks import Ask, AskKind
from turnkeep.core.chain import Body, Entry, NewLink, Step, steps_of
from turnkeep.core.limits import Bounds, Spent
from turnkeep.core.messages import Usage, UserMessage
from turnkeep.core.requests import Parent, Request
from turnkeep.core.snapshot import Note, Snapshot, Stop
from turnkeep.core.state import Event, TurnRecord
from turnkeep.core.wire import digest


@dataclass
class Journal:
    """All that Redis holds for an open turn."""

    request: Request
    record: TurnRecord
    snapshot: Snapshot | None = None
    notes: dict[str, Note] = field(default_factory=dict)
    tries: dict[str, Note] = field(default_factory=dict)
    """By attempt. One without a result is an intent marker: the body may have been entered."""
    streaming: str | None = None
    """The message whose deltas are out and whose reply is not."""
    spent: list[Spent] = field(default_factory=list)
    """For each parent, then for the turn itself."""


@dataclass
class Change:
    """What one atomic write adds."""

    links: list[NewLink] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    notes: dict[str, Note | None] = field(default_factory=dict)
    spent_tries: list[str] = field(default_factory=list)
    drafts: list[Ask] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)
    children: dict[str, Request] = field(default_factory=dict)
    absorbed: list["Ledger"] = field(default_factory=list)
    spent: Spent = field(default_factory=Spent)
    dirty: bool = False

    @cached_property
    def steps(self) -> list[Step]:
        """For a change that has been taken."""
        return steps_of(self.links)


def limit_reached(name: str, limits: Bounds) -> Stop:
    value = getattr(limits, name)
    error = f"The turn reached its {name} limit of {value:g}. Raise it with Limits({name}=...)."
    return Stop(status="failed", error=error, code="limit", limit=name)


class Ledger:
    def __init__(self, journal: Journal, now: datetime) -> None:
        self.journal = journal
        self.now = now
        self.change = Change()

    @property
    def turn(self) -> str:
        return self.journal.record.state.id

    @property
    def snapshot(self) -> Snapshot:
        assert self.journal.snapshot, "the turn has not been admitted"
        return self.journal.snapshot

    def set(self, **changes: Any) -> None:
        self.journal.snapshot = self.snapshot.but(**changes)
        self.change.dirty = True

    def say(self, **changes: Any) -> None:
        self.journal.record = self.journal.record.saying(**changes)
        self.change.dirty = True

    def emit(self, type_: str, /, **data: Any) -> None:
        self.change.events.append(Event(type=type_, data={**data, "at": self.now.isoformat()}))
        self.change.dirty = True

    def note(self, key: str, **changes: Any) -> Note:
        note = self.journal.notes.get(key, Note()).but(**changes)
        self.journal.notes[key] = self.change.notes[key] = note
        return note

    def append(self, body: Body, agent: str, **fields: Any) -> NewLink:
        snapshot = self.snapshot
        is_step = not isinstance(body, UserMessage)
        link = NewLink.of(
            Entry(
                parent=snapshot.tip.ref,
                rev=snapshot.tip.rev + 1,
                body=body,
                agent=agent,
                step=snapshot.steps if is_step else None,
                **{"turn": self.turn, "ended_at": self.now, **fields},
            )
        )
        self.change.links.append(link)
        self.set(tip=snapshot.tip.after(link), steps=snapshot.steps + is_step)
        return link

    def draft(self, kind: AskKind, binding: str, **fields: Any) -> Ask:
        """A new ask, its id bound to this turn, this step and `binding`."""
        request, snapshot = self.journal.request, self.snapshot
        ask = Ask(
            id="a" + digest(self.turn, snapshot.tip.ref, snapshot.asked, kind, binding)[:23],
            kind=kind,
            session=request.session,
            turn=self.turn,
            checkpoint=snapshot.tip.checkpoint,
            parents=[parent.turn for parent in request.parents],
            labels=request.labels,
            requested_by=request.by,
            # Asks made together are listed in the model's order.
            opened_at=self.now + timedelta(microseconds=len(self.change.drafts)),
            **fields,
        )
        self.change.drafts.append(ask)
        self.set(asked=snapshot.asked + 1)
        return ask.slim()

    def pass_stop(self, place: str, step: bool) -> None:
        counts = self.snapshot.skip_counts
        self.set(
            skip_counts={**counts, place: counts.get(place, 0) + 1},
            stepping=step or self.snapshot.stepping,
        )

    def lineage(self) -> list[Parent]:
        """The turns whose limits bind this one, itself last."""
        request, snapshot = self.journal.request, self.snapshot
        own = Parent(
            turn=self.turn,
            session=request.session,
            limits=snapshot.limits,
            deadline=snapshot.deadline,
        )
        return [*request.parents, own]

    def use(self, usage: Usage) -> None:
        self.change.spent += Spent(tokens=usage.total_tokens, cost=usage.cost)
        self.say(usage=self.journal.record.state.usage + usage)

    def over_limit(self, steps: int = 0) -> Stop | None:
        """The limit that forbids taking `steps` more, with those already reserved."""
        pending = self.change.spent + Spent(steps=steps)
        for holder, spent in zip(self.lineage(), self.journal.spent, strict=True):
            if name := holder.limits.passed_by(spent + pending):
                return limit_reached(name, holder.limits)
        return None

    def reserve_step(self) -> Stop | None:
        """Count a step before it is taken, so that parallel sub-agents cannot overdraw."""
        refusal = self.over_limit(1)
        if not refusal:
            self.change.spent += Spent(steps=1)
        return refusal

    def take(self) -> Change:
        """The change so far, with the snapshot and the record brought up to it."""
        change, self.change = self.change, Change()
        snapshot = self.journal.snapshot
        if change.dirty and snapshot:
            self.journal.snapshot = snapshot.but(seq=snapshot.seq + 1)
            record = self.journal.record.saying(agent=snapshot.agent, steps=snapshot.steps)
            self.journal.record = record.but(last_rev=snapshot.tip.rev)
        return change
