"""Where a turn stands. Nothing in a snapshot grows with the number of steps.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal

from turnkeep.core.asks.models import Ask, AskKind, Policy, ValidatedArgs
from turnkeep.core.asks.previews import Preview, PreviewChange
from turnkeep.core.limits import StoredLimits
from turnkeep.core.messages import ModelReply, SubagentRef, ToolResult, Usage
from turnkeep.core.session.chain import Head
from turnkeep.core.session.reduction import Reduction
from turnkeep.core.turn.breakpoints import Breakpoint
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.stages import Stage
from turnkeep.core.turn.state import EndStatus
from turnkeep.core.turn.waits import Waiting
from turnkeep.core.wire import JsonObject, Wire, digest, stored_as

CallKind = Literal[
    "read", "idempotent", "once", "handoff", "delegate", "question", "wait", "output"
]
"""The first three run a user's tool, and name its effect. `Gates` carries out the others itself."""


class Call(Wire):
    """A call of the newest reply whose result is not yet in the chain."""

    key: str
    """The idempotency key."""
    position: int
    id: str
    tool: str
    agent: str
    kind: Annotated[CallKind | None, stored_as("mode")] = None
    """None until it has been validated."""
    stage: Stage = "new"
    ask: Ask | None = None
    breakpoint_passed: Annotated[bool, stored_as("stopped")] = False
    digest: str | None = None
    """A hash of the arguments as last validated."""
    approved_digest: Annotated[str | None, stored_as("approved")] = None
    approved_policy: Annotated[Policy | None, stored_as("policy")] = None
    earlier_policies: list[Policy] | None = None
    """The policies under which the same arguments were approved before `approved_policy`."""
    connection: str | None = None
    """A hash of the key of its toolset's connection, when it was last validated."""
    edited_by: str | None = None
    past_attempts: Annotated[int, stored_as("tries")] = 0
    unknown_reason: Annotated[str | None, stored_as("doubt")] = None
    """Set if its effect may have happened although it has no result."""
    still_running: Annotated[bool, stored_as("lingers")] = False
    """The lost attempt could not be stopped, so its effect may happen yet."""
    task_queue: str | None = None
    child: Request | None = None
    """The input of the sub-agent that it started."""
    thread: str | None = None
    """The thread that its sub-agent runs on."""
    wait: Waiting | None = None
    continues: SubagentRef | None = None
    """In a retry: the unfinished sub-agent that it goes on with."""
    note: str | None = None
    """What the model is to read beside the call's result."""
    substantive: bool = True
    """Whether it counts toward a todo pass."""

    def is_approved_under(self, policy: Policy) -> bool:
        """Whether these very arguments were approved, under a policy at least as strict."""
        return any(each.covers(policy) for each in self.approvals)

    @property
    def approvals(self) -> list[Policy]:
        if self.approved_digest != self.digest:
            return []
        return [*(self.earlier_policies or ()), self.approved_policy or Policy()]

    @property
    def attempt_id(self) -> str:
        return f"{self.key}:{self.past_attempts}"

    @property
    def child_id(self) -> str:
        return "t" + digest("child", self.key)[:23]


class GuardVerdict(Wire):
    """The call guards passed a call."""

    about: str
    """A hash of the arguments, the state and the guards. If one changes, they run again."""
    policies: list[Policy] = []


class CallRecord(Wire):
    """What the journal keeps of an open call, a `once` attempt, a summary or a withheld answer.

    A preview that another activity than `advance` computes has a record of its own, whose name
    starts with the call's key and a colon.
    """

    validated: Annotated[ValidatedArgs | None, stored_as("checked")] = None
    asked_args: JsonObject | None = None
    """What the model asked for, once a person has edited it."""
    preview: Preview | None = None
    """The one that the call's latest ask showed, or that its next is to show."""
    preview_of: str | None = None
    """While the arguments have this digest, a new ask shows `preview` and computes no other."""
    let_through: AskKind | None = None
    """The kind of the latest ask on which a person let the call go on."""
    preview_change: PreviewChange | None = None
    retried_after: str | None = None
    """Why the outcome of an attempt was unknown, once a retry of it was asked for."""
    grant: str | None = None
    grants_made: list[str] | None = None
    """The asks on which its approvers allowed the tool for the rest of the session."""
    requesters: list[str] | None = None
    result: ToolResult | None = None
    state: JsonObject | None = None
    """The session's state after the call, if the call changed it."""
    guard_verdict: GuardVerdict | None = None
    draft: ModelReply | None = None
    """A reply whose answer a guard sent back. Only the model sees it, until the turn ends."""
    summary: str | None = None
    """In the record of a call to the summariser: its answer, kept until the compaction ends."""
    started_at: datetime | None = None
    ended_at: datetime | None = None


def preview_in(records: Mapping[str, CallRecord], name: str | None) -> Preview | None:
    """The preview in the journal's record of this name: a call's key, or an `Edit.preview`."""
    return records.get(name or "", CallRecord()).preview


class Ending(Wire):
    """How a turn ends."""

    status: EndStatus
    error: str | None = None
    code: str | None = None
    limit: str | None = None
    by: str | None = None
    """Who cancelled it."""


class Recovery(Wire):
    """How far a refused model call has got on the ladder in `ladder.py`."""

    error: str
    trial: Reduction
    """What the next request is made with. The session remembers it only if that is answered."""
    tried: list[str] = []
    depth: Literal["usual", "deep"] | None = None
    """The depth of the latest compaction that the ladder has asked for."""
    probing: bool = False
    """The next request has no history, and only tells whether that compaction could help."""


class SnapshotRef(Wire):
    """Names one snapshot. If Redis holds neither it nor a later one, Redis has lost writes."""

    seq: int
    digest: Annotated[str, stored_as("version")]
    tip: Head
    steps: int


class Snapshot(Wire):
    v: int = 1
    turn: str
    seq: int = 0
    """Rises with each write."""
    baseline: Head
    """The session's head when the turn was admitted."""
    tip: Head
    """The session's head now."""
    agent: str
    limits: StoredLimits
    deadline: datetime | None = None
    steps: int = 0
    is_flow: bool | None = None
    calls: list[Call] = []
    ask: Ask | None = None
    """The breakpoint before the next model call."""
    breakpoint_passed: Annotated[bool, stored_as("stopped")] = False
    """The next model call has had its breakpoint."""
    step_reserved: Annotated[bool, stored_as("reserved")] = False
    """The next model call is already counted against the limits."""
    compaction_phase: Annotated[
        Literal["tried", "overflowed", "last"] | None, stored_as("squeeze")
    ] = None
    """Before the next model call.

    tried: an automatic compaction has run. overflowed: the provider refused the prompt's size, so
    one must run. last: that one has run, and another overflow fails the turn.
    """
    compaction_usage: Annotated[Usage | None, stored_as("compacting")] = None
    """Set while a compaction is under way."""
    compaction_model: str | None = None
    recovery: Recovery | None = None
    break_on: list[Breakpoint] = []
    skip_counts: dict[str, int] = {}
    """For each agent and tool, how many of its breakpoints the turn has passed."""
    break_at_next_step: Annotated[bool, stored_as("stepping")] = False
    pauses: int = 0
    """How many pause signals have been applied."""
    asks_made: Annotated[int, stored_as("asked")] = 0
    handoffs: int = 0
    substantive_calls: Annotated[int, stored_as("work")] = 0
    todo_agent: Annotated[str | None, stored_as("keeper")] = None
    """The turn's latest agent that has a todo list."""
    todos_use_context: bool | None = None
    """Its passes run the app's code, and the last of them runs after the turn has ended."""
    bad_replies: Annotated[int, stored_as("mistakes")] = 0
    """Replies in a row that were cut off or did not match the output type."""
    bad_reply_reason: str | None = None
    """What was wrong with the last of them."""
    round_changed: bool = False
    """A call of the newest reply failed, was denied, or did not run as the model wrote it."""
    denials: dict[str, int] = {}
    """For each tool, the rounds in a row in which it was denied."""
    denied_this_round: Annotated[list[str], stored_as("denied")] = []
    has_final_answer: Annotated[bool, stored_as("answered")] = False
    """It was accepted, and the turn completes."""
    ending: Annotated[Ending | None, stored_as("stop")] = None
    """Set once the turn is to end. It has `ended` when its sub-agents have too."""
    ended: bool = False

    @property
    def asks(self) -> list[Ask]:
        return [ask for ask in (self.ask, *(call.ask for call in self.calls)) if ask]

    @property
    def subagent_calls(self) -> list[Call]:
        """Those whose sub-agents are running."""
        return [call for call in self.calls if call.child and call.stage == "running"]

    @property
    def waits(self) -> list[Waiting]:
        return [call.wait for call in self.calls if call.wait]

    @property
    def wake_at(self) -> datetime | None:
        """When the turn must go on even if nothing happens."""
        times = [self.deadline, *(wait.until for wait in self.waits)]
        return min(filter(None, times), default=None)

    def runnable(self) -> list[Call]:
        """Reads run side by side. Calls with effects run one at a time, in the model's order."""
        live = [call for call in self.calls if call.stage != "done"]
        first = next((call for call in live if call.kind in ("idempotent", "once")), None)
        return [
            call
            for call in live
            if call.stage in ("ready", "running") and (call.kind == "read" or call is first)
        ]

    def follows(self, turn: str, earlier: "Snapshot | None") -> bool:
        """False for a stale snapshot: another turn's, or one from before `earlier`."""
        if self.turn != turn or self.tip.rev < self.baseline.rev:
            return False
        # By hash, since an older worker drops the fields of a head that it does not know.
        return earlier is None or (
            self.baseline.ref == earlier.baseline.ref and self.seq >= earlier.seq
        )
