"""When a pass is due, which requests wait, and what a finished pass leaves behind.

`Backlog` is replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from collections.abc import Sequence
from typing import Annotated

from turnkeep.core.messages import Usage
from turnkeep.core.todos.items import Todo, merge
from turnkeep.core.wire import Wire, stored_as

# How many substantive tool calls make a pass due. With no list yet, the number starts at FIRST,
# and doubles up to LONGEST after each pass that writes nothing.
FIRST = 3
LONGEST = 48
WITH_A_LIST = 7
# Only a small model that hangs for very many turns on end lets this many wait.
_BACKLOG = 1000


class PassRequest(Wire):
    """Asks for a pass over a turn as it stood at one revision."""

    session: str
    turn: str
    agent: str
    first: int
    """The revision of the turn's first entry."""
    rev: int
    substantive_calls: Annotated[int, stored_as("work")]
    final: bool = False

    @property
    def position(self) -> tuple[int, int, bool]:
        return self.rev, self.substantive_calls, self.final


class Backlog(Wire):
    """The requests that wait: one pass at most, and the final reviews."""

    requests: Annotated[list[PassRequest], stored_as("nudges")] = []

    def adding(self, new: PassRequest) -> "Backlog":
        peers = [n for n in self.requests if (n.turn, n.final) == (new.turn, new.final)]
        if any(peer.position >= new.position for peer in peers):
            return self
        requests = [*(n for n in self.requests if n.final or new.final), new]
        return Backlog(requests=requests[-_BACKLOG:])


class FailedPasses(Wire):
    """A turn's passes that have failed in a row."""

    turn: str
    substantive_calls: Annotated[int, stored_as("work")]
    """How many the turn had made at the last failure."""
    count: int

    def holds_back(self, request: PassRequest) -> bool:
        wait = min(1 << (self.count - 1), LONGEST)
        return (
            request.turn == self.turn and request.substantive_calls - self.substantive_calls < wait
        )


class TodoState(Wire):
    """A session's list, and how far the newest pass had read."""

    items: list[Todo] = []
    turn: str | None = None
    rev: int = 0
    substantive_calls: Annotated[int, stored_as("work")] = 0
    final: bool = False
    empty_passes: Annotated[int, stored_as("empty")] = 0
    """That turn's passes that wrote nothing."""
    failed_passes: Annotated[FailedPasses | None, stored_as("setback")] = None
    usage: Usage = Usage()
    """The small model's, over the whole session."""
    charged: Usage | None = None
    """The part of `usage` that is also stored by pass. Release 0.1.0 kept only the sum."""

    def is_past(self, request: PassRequest) -> bool:
        return request.position <= (self.rev, self.substantive_calls, self.final)

    def is_due(self, request: PassRequest) -> bool:
        if self.is_past(request):
            return False
        if request.final:
            return bool(self.items and request.substantive_calls)
        if self.failed_passes and self.failed_passes.holds_back(request):
            return False
        seen, empty = (
            (self.substantive_calls, self.empty_passes) if self.turn == request.turn else (0, 0)
        )
        return request.substantive_calls - seen >= (
            WITH_A_LIST if self.items else min(FIRST << empty, LONGEST)
        )

    def is_worth_sending(self, request: PassRequest) -> bool:
        """A pass under way may yet make the list that a final review needs."""
        return self.is_due(request) or (
            request.final and request.substantive_calls >= FIRST and not self.is_past(request)
        )

    def after(
        self, request: PassRequest, write: Sequence[Todo] | None, usage: Usage
    ) -> "TodoState":
        """With no `write` the pass failed, and its rounds stay unseen."""
        state = self.replace(usage=self.usage + usage, charged=(self.charged or Usage()) + usage)
        if self.is_past(request):
            return state
        if write is None:
            failed = (
                self.failed_passes.count
                if self.failed_passes and self.failed_passes.turn == request.turn
                else 0
            )
            return state.replace(
                failed_passes=FailedPasses(
                    turn=request.turn, substantive_calls=request.substantive_calls, count=failed + 1
                )
            )
        items = merge(self.items, write, final=request.final)
        empty = (self.empty_passes if self.turn == request.turn else 0) + (not items)
        return state.replace(
            items=items,
            turn=request.turn,
            rev=request.rev,
            substantive_calls=request.substantive_calls,
            final=request.final,
            empty_passes=empty,
            failed_passes=None,
        )
