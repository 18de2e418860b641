"""What a reader can tell from an open turn's journal: what runs, and which stop is pending."""

from dataclasses import dataclass, field
from datetime import datetime

from turnkeep.core.turn.snapshot import Call, Snapshot
from turnkeep.core.turn.state import RunningStep, Stopping, TurnState
from turnkeep.core.wire import Wire


class StopRequest(Wire):
    """Stored for readers once Temporal has the signal. The turn itself never reads it."""

    stopping: Stopping
    pauses: int = 0
    """How many pauses the turn had applied before this."""
    breakpoints: int = 0
    """How many breakpoints it had reached."""


@dataclass
class OpenTurn:
    state: TurnState
    task_queue: str
    holder: str | None = None
    """The turn at the front of its session's queue."""
    snapshot: Snapshot | None = None
    cancel: StopRequest | None = None
    pause: StopRequest | None = None
    heard_cancel: bool = False
    """Its workflow has published a cancel, whoever sent that."""
    once_begun: bool = False
    """The tool of `next_once` has begun: its intent marker is in the journal."""
    subagents: list["OpenTurn"] = field(default_factory=list)

    @property
    def family(self) -> list["OpenTurn"]:
        """It, then its open sub-agents at every depth."""
        return [self, *(each for child in self.subagents for each in child.family)]

    @property
    def agent(self) -> str | None:
        return self.snapshot.agent if self.snapshot else self.state.agent

    # What runs

    @property
    def _runnable(self) -> list[Call]:
        return self.snapshot.runnable() if self.snapshot else []

    @property
    def next_once(self) -> Call | None:
        return next((call for call in self._runnable if call.kind == "once"), None)

    @property
    def _running_calls(self) -> list[Call]:
        """A `once` call runs alone."""
        return [call for call in self._runnable if (call.kind == "once") == self.once_begun]

    @property
    def running_effects(self) -> list[str]:
        """The tools that a cancel lets finish."""
        return [call.tool for call in self._running_calls if call.kind != "read"]

    @property
    def running(self) -> list[RunningStep]:
        """The steps under way. This is accurate only while nothing blocks the turn."""
        snapshot = self.snapshot
        if snapshot is None or snapshot.ask or snapshot.ending:
            return []
        step = RunningStep(turn=self.state.id, kind="tool", agent=snapshot.agent)
        if snapshot.calls:
            return [
                step.replace(agent=call.agent, tool=call.tool, effect=call.kind)
                for call in self._running_calls
            ]
        if snapshot.compaction_usage is not None or self.state.kind == "compaction":
            return [step.replace(kind="compaction")]
        return [step.replace(kind="flow" if snapshot.is_flow else "model")]

    @property
    def task_queues(self) -> set[str]:
        """The turn's own, and that of the `once` tool that runs next."""
        call = self.next_once
        return {self.task_queue, call.task_queue} if call and call.task_queue else {self.task_queue}

    def needs_worker(self, now: datetime) -> bool:
        """False while it waits for a person, a time or an event, and for nothing else."""
        state, wake_at = self.state, self.snapshot.wake_at if self.snapshot else self.state.due_at
        is_waiting = bool(state.asks or state.waiting_for) and not (wake_at and wake_at <= now)
        return not is_waiting or bool(self._runnable) or self.is_cancelled

    # Stopping

    @property
    def is_cancelled(self) -> bool:
        return self._cancelling is not None

    @property
    def stopping(self) -> Stopping | None:
        """The pending cancel or pause. Its `waits_for` is left for the caller to fill in."""
        return self._cancelling or self._pausing

    @property
    def _cancelling(self) -> Stopping | None:
        if self.cancel:
            return self.cancel.stopping
        ending = self.snapshot.ending if self.snapshot else None
        if ending and ending.status == "cancelled":
            return Stopping(action="cancel", by=ending.by)
        return Stopping(action="cancel") if self.heard_cancel else None

    @property
    def _pausing(self) -> Stopping | None:
        request, snapshot = self.pause, self.snapshot
        if request is None:
            return None
        if any(ask.kind == "breakpoint" for ask in self.state.asks):
            # One has stopped, but a sub-agent beside it may not have.
            return request.stopping if any(child._pausing for child in self.subagents) else None
        if snapshot is None or snapshot.pauses <= request.pauses:
            return request.stopping
        # Stepping from a later breakpoint sets the same flag.
        is_due = snapshot.break_at_next_step and self._breakpoints <= request.breakpoints
        return request.stopping if is_due else None

    @property
    def _breakpoints(self) -> int:
        if self.snapshot is None:
            return 0
        held = [ask for ask in self.snapshot.asks if ask.kind == "breakpoint"]
        return sum(self.snapshot.skip_counts.values()) + len(held)

    def request_for(self, stopping: Stopping) -> StopRequest | None:
        """None for a pause of a turn that is paused already, which changes nothing."""
        own = [ask.kind for ask in self.state.asks if ask.turn == self.state.id]
        if stopping.action == "pause" and "breakpoint" in own:
            return None
        pauses = self.snapshot.pauses if self.snapshot else 0
        return StopRequest(stopping=stopping, pauses=pauses, breakpoints=self._breakpoints)
