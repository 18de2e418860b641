"""What a workflow and its activities exchange, and the names that Temporal knows them by.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from datetime import datetime
from typing import Annotated, Final, Literal

from pydantic import field_validator

from turnkeep.core.asks.models import Ask, ClosedAsk, Edit, ValidatedArgs
from turnkeep.core.session.chain import Step
from turnkeep.core.text import clip, storable
from turnkeep.core.turn.breakpoints import Breakpoint
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.snapshot import Snapshot, SnapshotRef
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import JsonObject, Wire, stored_as

TURN = "turnkeep.Turn"
TODOS = "turnkeep.Todos"
WEBHOOK = "turnkeep.Webhook"
FIRING = "turnkeep.Firing"

ADVANCE = "turnkeep.advance"
STAND_BY = "turnkeep.stand_by"
RUN_ONCE = "turnkeep.run_once"
PUBLISH = "turnkeep.publish"
CHECK_EDIT = "turnkeep.check_edit"
TODO_PASS = "turnkeep.todo_pass"
DELIVER = "turnkeep.deliver"
FIRE = "turnkeep.fire"

DECIDE = "decide"
CANCEL = "cancel"
PAUSE = "pause"
BREAK_ON = "break_on"
WAKE = "wake"
SKIP_WAIT = "skip_wait"
CHILD_ASKS = "child_asks"
REQUEST_PASS = "nudge"

CHANGES_ONLY = ":changes"
"""After the sender's id in `CHILD_ASKS`: the list has only the asks that changed or closed."""

STATE = "state"

# The failure types with which the `stand_by` activity has Temporal try it again.
QUEUED = "Queued"
STORE_BEHIND = "StoreBehind"

NEWER_INPUTS: Final = "mail"
"""The workflow has received inputs since it started this `advance`."""
TRY_AGAIN: Final = NEWER_INPUTS
"""Start `advance` again. It shares a value, since release 0.1.0 would refuse a new one."""

CANCEL_GRACE_SECONDS = 30.0
"""How long a cancel lets a running effect finish, rather than make its outcome unknown."""


class Cancel(Wire):
    by: str | None = None
    reason: str | None = None

    @field_validator("by", "reason", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> str | None:
        return None if value is None else storable(clip(str(value), 1000))


class AttemptOutcome(Wire):
    """How a `once` call's activity ended."""

    attempt: str
    outcome: Literal["recorded", "not_started", "lost"]
    """`recorded`: the journal has its result."""
    detail: str | None = None
    still_running: Annotated[bool, stored_as("lingers")] = False


class PendingInputs(Wire):
    """What has reached the workflow, for the turn machine to apply. Applying it twice is safe."""

    version: Annotated[int, stored_as("serial")] = 0
    """Rises with each signal that a running `advance` must return for."""
    closed_asks: Annotated[dict[str, ClosedAsk], stored_as("rulings")] = {}
    once_outcome: Annotated[AttemptOutcome | None, stored_as("tried")] = None
    ended_subagents: Annotated[list[str], stored_as("children")] = []
    """The keys of their calls."""
    cancel: Cancel | None = None
    break_on: list[Breakpoint] | None = None
    pauses: int = 0
    elapsed: list[str] | None = None
    """The keys of the calls whose sleeps or timeouts are over. Temporal's clock decides."""
    is_due: bool | None = None
    """A delayed turn's time has come."""


class TurnRef(Wire):
    """A turn, and the newest snapshot that its workflow has."""

    turn: str
    session: str
    snapshot_ref: Annotated[SnapshotRef | None, stored_as("mark")] = None


class PublishArgs(TurnRef):
    asks: list[Ask] = []
    edits: dict[str, ValidatedArgs] = {}
    previews: dict[str, dict[int, str | None]] = {}
    """By ask: its `ClosedAsk.previews`."""
    inputs_version: Annotated[int, stored_as("serial")] = 0
    cancel: bool = False


PublishResult = Literal["done", "ahead", "behind"]
"""done: published. ahead: Redis is past these asks, as after a reset. behind: it lost writes."""


class Publication(Wire):
    """Asks that `advance` is to publish, before it acts on those that have closed."""

    args: PublishArgs
    closed_asks: dict[str, ClosedAsk]
    """Apart from the other inputs, since a 0.1.0 worker would apply them and publish nothing."""


class AdvanceArgs(TurnRef):
    request: Request | None = None
    """Sent until the turn is admitted."""
    first_run_id: Annotated[str, stored_as("origin")]
    created_at: datetime
    inputs: Annotated[PendingInputs, stored_as("mail")] = PendingInputs()
    publication: Publication | None = None
    once_attempt: str | None = None
    """The one `once` call that it may run. Temporal then attempts the activity once."""


class AdvanceResult(Wire):
    snapshot: Snapshot | None = None
    snapshot_ref: Annotated[SnapshotRef | None, stored_as("mark")] = None
    steps: list[Step] = []
    """Only for people who read the history in Temporal."""
    skipped: Annotated[Literal["queued", "behind", "mail", "delayed"] | None, stored_as("hold")] = (
        None
    )
    """Why nothing was done.

    queued: another turn holds the session. behind: Redis has lost writes. delayed: it is not due.
    Or `NEWER_INPUTS`.
    """
    ended: TurnState | None = None
    continue_as_new: Annotated[bool, stored_as("renew")] = False
    may_combine: bool = False
    """Every worker knows `publication` and `once_attempt`, so the next `advance` may have them."""
    published: bool = False
    once_outcome: AttemptOutcome | None = None
    """Set, in place of a snapshot, if the next `advance` must apply the outcome."""


class RunOnceArgs(TurnRef):
    attempt: str


class CheckEditArgs(TurnRef):
    ask: str
    agent: str
    tool: str
    args: JsonObject
    earlier_edit: ValidatedArgs | None = None
    earlier_preview: str | None = None
    """That edit's `Edit.preview`."""
    answer: str | None = None
    """Set to check an answer to a flow's question, rather than an edit."""


class CheckEditResult(Wire):
    edit: Edit | None = None
    error: str | None = None
