"""Where a turn stands. Nothing in a snapshot grows with the number of steps."""

from datetime import datetime
from typing import Literal

from turnkeep.core.asks import Ask, Checked, Policy
from turnkeep.core.chain import Head
from turnkeep.core.limits import Bounds
from turnkeep.core.messages import ToolResult, Usage
from turnkeep.core.requests import Breakpoint, Request
from turnkeep.core.state import Ending
from turnkeep.core.wire import Wire, digest

Mode = Literal["read", "idempotent", "once", "handoff", "delegate", "question", "output"]
Stage = Literal["new", "held", "ready", "running", "lost", "done"]
"""A call goes new -> (held -> new)* -> ready -> running -> done.

`held` waits on an ask. A `once` call stays `ready` while its activity runs, and is `lost` if that
ends without a result.
"""


class Call(Wire):
    """A call of the newest reply whose result is not yet in the chain."""

    key: str
    """The idempotency key."""
    position: int
    id: str
    tool: str
    agent: str
    mode: Mode | None = None
    stage: Stage = "new"
    ask: Ask | None = None
    stopped: bool = False
    """It has had its breakpoint."""
    digest: str | None = None
    """Of the arguments as last validated."""
    approved: str | None = None
    """The digest that a person approved."""
    policy: Policy | None = None
    """The terms on which they did."""
    edited_by: str | None = None
    tries: int = 0
    doubt: str | None = None
    """Why its effect may have happened with no result to show for it."""
    lingers: bool = False
    """The lost try's body was still running, so nothing can say that it did not happen."""
    task_queue: str | None = None
    child: Request | None = None
    substantive: bool = True

    def may_run(self, policy: Policy) -> bool:
        """Whether these very arguments were approved, on terms at least as strict."""
        return self.approved == self.digest and (self.policy or Policy()).covers(policy)

    @property
    def attempt(self) -> str:
        return f"{self.key}:{self.tries}"

    @property
    def child_id(self) -> str:
        return "t" + digest("child", self.key)[:23]


class Note(Wire):
    """What the journal holds for an open call: the parts too large for a snapshot."""

    checked: Checked | None = None
    grant: str | None = None
    result: ToolResult | None = None
    summary: str | None = None
    """A summariser's answer, kept until its compaction ends."""
    started_at: datetime | None = None
    ended_at: datetime | None = None


class Stop(Wire):
    status: Ending
    error: str | None = None
    code: str | None = None
    limit: str | None = None


class Mark(Wire):
    """Names one snapshot. Redis must hold it or a later one."""

    seq: int
    version: str
    tip: Head
    steps: int


class Snapshot(Wire):
    v: int = 1
    turn: str
    seq: int = 0
    baseline: Head
    """The session's head when the turn was admitted."""
    tip: Head
    agent: str
    limits: Bounds
    deadline: datetime | None = None
    steps: int = 0
    calls: list[Call] = []
    ask: Ask | None = None
    """The breakpoint before the next model call."""
    stopped: bool = False
    """The next model call has had its breakpoint."""
    reserved: bool = False
    """The next model call is already counted against the limits."""
    squeeze: Literal["tried", "overflowed", "last"] | None = None
    """For the next model call: compaction was tried; must follow an overflow; has followed one."""
    compacting: Usage | None = None
    """What the compaction under way has used."""
    break_on: list[Breakpoint] = []
    skip_counts: dict[str, int] = {}
    stepping: bool = False
    pauses: int = 0
    asked: int = 0
    handoffs: int = 0
    work: int = 0
    """Finished substantive calls."""
    keeper: str | None = None
    """The turn's latest agent with a todo list. Its small model keeps the list."""
    mistakes: int = 0
    """Unusable replies in a row."""
    denials: dict[str, int] = {}
    denied: list[str] = []
    """Tools denied in this round."""
    answered: bool = False
    """The final answer is in; the turn ends with its batch."""
    stop: Stop | None = None
    ended: bool = False

    @property
    def asks(self) -> list[Ask]:
        return [ask for ask in (self.ask, *(call.ask for call in self.calls)) if ask]

    @property
    def children(self) -> list[Call]:
        return [call for call in self.calls if call.child and call.stage == "running"]

    def runnable(self) -> list[Call]:
        """Every free read, and the first call with effects once it is free."""
        live = [call for call in self.calls if call.stage != "done"]
        first = next((call for call in live if call.mode in ("idempotent", "once")), None)
        return [
            call
            for call in live
            if call.stage in ("ready", "running") and (call.mode == "read" or call is first)
        ]

    def next_once(self) -> Call | None:
        """The call that the workflow should now run as an activity of its own."""
        if self.stop or any(call.stage == "new" for call in self.calls):
            return None
        return next((call for call in self.runnable()[:1] if call.mode == "once"), None)

    def can_advance(self) -> bool:
        """Whether there is work that waits on no person and no sub-agent."""
        if not self.calls:
            return self.ask is None
        return bool(self.runnable()) or any(c.stage in ("new", "lost") for c in self.calls)

    def follows(self, turn: str, earlier: "Snapshot | None") -> bool:
        """False for a stale snapshot: another turn's, or one from before `earlier`."""
        if self.turn != turn or self.tip.rev < self.baseline.rev:
            return False
        return earlier is None or (self.baseline == earlier.baseline and self.seq >= earlier.seq)
