"""When a pass is due, which requests wait, and what a finished pass leaves behind."""

from collections.abc import Sequence

from turnkeep.core.messages import Usage
from turnkeep.core.todos.items import Todo, merge
from turnkeep.core.wire import Wire

FIRST = 3
LONGEST = 48
WITH_A_LIST = 7
# Only a small model that hangs for very many turns on end lets this many wait.
_BACKLOG = 1000


class Nudge(Wire):
    """Asks for a pass over a turn as it stood at one revision."""

    session: str
    turn: str
    agent: str
    first: int
    """The revision of the turn's first entry."""
    rev: int
    work: int
    """The turn's finished substantive calls."""
    final: bool = False

    @property
    def place(self) -> tuple[int, int, bool]:
        return self.rev, self.work, self.final


class Backlog(Wire):
    """The requests that wait: one pass at most, and the final reviews."""

    nudges: list[Nudge] = []

    def adding(self, new: Nudge) -> "Backlog":
        peers = [n for n in self.nudges if (n.turn, n.final) == (new.turn, new.final)]
        if any(peer.place >= new.place for peer in peers):
            return self
        nudges = [*(n for n in self.nudges if n.final or new.final), new]
        return Backlog(nudges=nudges[-_BACKLOG:])


class Setback(Wire):
    """A turn's passes that have failed in a row."""

    turn: str
    work: int
    """At the last of them."""
    count: int

    def holds_back(self, nudge: Nudge) -> bool:
        wait = min(1 << (self.count - 1), LONGEST)
        return nudge.turn == self.turn and nudge.work - self.work < wait


class TodoState(Wire):
    """A session's list, and how far the newest pass had read."""

    items: list[Todo] = []
    turn: str | None = None
    rev: int = 0
    work: int = 0
    final: bool = False
    empty: int = 0
    """That turn's passes that wrote nothing."""
    setback: Setback | None = None
    usage: Usage = Usage()
    """The small model's, over the whole session."""

    def is_past(self, nudge: Nudge) -> bool:
        return nudge.place <= (self.rev, self.work, self.final)

    def is_due(self, nudge: Nudge) -> bool:
        if self.is_past(nudge):
            return False
        if nudge.final:
            return bool(self.items and nudge.work)
        if self.setback and self.setback.holds_back(nudge):
            return False
        seen, empty = (self.work, self.empty) if self.turn == nudge.turn else (0, 0)
        return nudge.work - seen >= (WITH_A_LIST if self.items else min(FIRST << empty, LONGEST))

    def is_worth_sending(self, nudge: Nudge) -> bool:
        """A pass under way may yet make the list that a final review needs."""
        return self.is_due(nudge) or (
            nudge.final and nudge.work >= FIRST and not self.is_past(nudge)
        )

    def after(self, nudge: Nudge, write: Sequence[Todo] | None, usage: Usage) -> "TodoState":
        """With no `write` the pass failed, and its rounds stay unseen."""
        state = self.but(usage=self.usage + usage)
        if self.is_past(nudge):
            return state
        if write is None:
            failed = self.setback.count if self.setback and self.setback.turn == nudge.turn else 0
            return state.but(setback=Setback(turn=nudge.turn, work=nudge.work, count=failed + 1))
        items = merge(self.items, write, final=nudge.final)
        empty = (self.empty if self.turn == nudge.turn else 0) + (not items)
        return state.but(
            items=items,
            turn=nudge.turn,
            rev=nudge.rev,
            work=nudge.work,
            final=nudge.final,
            empty=empty,
            setback=None,
        )
