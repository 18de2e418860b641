"""A turn as its readers see it."""

from datetime import datetime
from typing import Annotated, Any, Literal

from turnkeep.core.asks.models import Ask
from turnkeep.core.messages import Charge, Usage
from turnkeep.core.text import clip
from turnkeep.core.turn.requests import ClientTool, Request
from turnkeep.core.turn.waits import Waiting
from turnkeep.core.wire import JsonObject, Wire, stored_as

EndStatus = Literal["completed", "failed", "cancelled"]
Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]

ENDINGS = ("completed", "failed", "cancelled")
PREVIEW_CHARS = 2000


class Blocked(Wire):
    """Why a turn is not moving."""

    reason: Literal["queued", "no_worker", "retrying", "store_behind", "paused"]
    detail: str
    behind: str | None = None
    """The turn that holds the session."""
    code_changed: bool = False
    """The turn is parked until the flow or the agent that it was running is put back."""
    subagent: str | None = None
    """The turn of the sub-agent that is stuck, at any depth. None if it is this turn itself."""


class Stopping(Wire):
    """A cancel or a pause that has been asked for, and has yet to happen."""

    action: Literal["cancel", "pause"]
    by: str | None = None
    reason: str | None = None
    at: datetime | None = None
    """None for a cancel that was sent straight to Temporal."""
    waits_for: str = ""
    """In words that can follow "It waits for"."""


class RunningStep(Wire):
    """A step that a worker is taking now."""

    turn: str
    kind: Literal["model", "flow", "tool", "compaction"]
    agent: str
    tool: str | None = None
    effect: str | None = None
    """The tool's: `read`, `idempotent` or `once`."""


class TurnState(Wire):
    id: str
    session: str
    status: Status = "queued"
    kind: Literal["message", "compaction"] = "message"
    """A manual compaction holds its session as a turn does."""
    asks: list[Ask] = []
    """The open ones, its sub-agents' too."""
    output: Any = None
    error: str | None = None
    error_code: str | None = None
    limit: str | None = None
    """The limit that stopped the turn."""
    finish: str | None = None
    """`length` or `refused` if the model's last reply was cut off or was a refusal."""
    usage: Usage = Usage()
    """Its sub-agents' too."""
    blocked: Blocked | None = None
    stopping: Stopping | None = None
    running: list[RunningStep] = []
    """Its sub-agents' too. Like `stopping`, only `Turn.state` and lists of turns fill it in."""
    waiting_for: str | None = None
    """In words: the sleeps and events that it or its sub-agents wait for, or its due time."""
    waits: list[Waiting] = []
    due_at: datetime | None = None
    """For a delayed send: when it joins its session's queue."""
    text: str | None = None
    """The message. Once the session holds it, only its start. None until a message guard passes it."""
    by: str | None = None
    agent: str | None = None
    labels: dict[str, str] = {}
    parent: str | None = None
    merged_into: str | None = None
    retry_of: str | None = None
    steps: int = 0
    created_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None

    @property
    def ended(self) -> bool:
        return self.status in ENDINGS

    def ended_event(self) -> JsonObject:
        """The data of the turn's last event."""
        shown = {"status", "output", "error", "limit", "merged_into", "usage"}
        return self.model_dump(mode="json", include=shown)


class Crashes(Wire):
    """Workers that died while they ran the turn's current step."""

    count: int
    waiting: bool = False
    """The turn is waiting to try again, so a further death is not its doing."""


class RetryInput(Wire):
    """What a retry, or a last todo pass, needs of a request besides its sender and labels."""

    roles: list[str] | None = None
    context: JsonObject | None = None
    retried_by: list[str] = []
    client_tools: list[ClientTool] | None = None


class TurnRecord(Wire):
    """What Redis keeps of a turn for as long as its session."""

    state: TurnState
    fingerprint: str
    first_run_id: Annotated[str, stored_as("origin")]
    """Tells the turn's workflow from a later one with the same id."""
    task_queue: str
    interrupts: str | None = None
    """The turn that this one was sent to cancel."""
    first_rev: int = 1
    last_rev: int = 0
    """The turn's entries in the chain run from `first_rev` to this."""
    crashes: Crashes | None = None
    retry_input: RetryInput | None = None
    """Kept once the turn has failed or been cancelled."""
    is_delayed: bool | None = None
    """It is not due yet, and so not in its session's queue."""
    text_hidden: bool | None = None
    """A message guard has yet to pass the message, so `state` has no copy of it."""
    charges: list[Charge] | None = None
    """For the requests that left no entry: replies that were set aside, failed compactions."""

    def with_text_hidden(self) -> "TurnRecord":
        if self.state.text is None:
            return self
        return self.replace(state=self.state.replace(text=None), text_hidden=True)

    @classmethod
    def queued(
        cls, turn: str, request: Request, first_run_id: str, task_queue: str, at: datetime
    ) -> "TurnRecord":
        state = TurnState(
            id=turn,
            session=request.session,
            kind=request.kind,
            text=request.text and clip(request.text, PREVIEW_CHARS),
            by=request.by,
            agent=request.agent,
            labels=request.labels,
            parent=request.parents[-1].turn if request.parents else None,
            retry_of=request.retry.turn if request.retry else None,
            due_at=request.due_at,
            created_at=at,
        )
        return cls(
            state=state,
            fingerprint=request.fingerprint,
            first_run_id=first_run_id,
            task_queue=task_queue,
            is_delayed=True if request.due_at else None,
        )


CompactionCause = Literal["auto", "overflow", "manual"]


class Compacted(Wire):
    """How a compaction went."""

    status: Literal["compacted", "noop", "failed"]
    reason: str | None = None
    """Why it changed nothing, or why it is degraded."""
    tokens_before: int = 0
    tokens_after: int = 0
    degraded: bool = False
    """A plain note stands in for the summary."""
    usage: Usage = Usage()


class SessionInfo(Wire):
    id: str
    agent: str | None = None
    entries: int
    size: int
    """Bytes."""
    turns: int
    open_turn: str | None = None
    used_at: datetime
    archived: bool = False
    """It is in the database, and comes back to Redis when it is used."""


class Event(Wire):
    id: str = ""
    """The cursor to pass as `after`."""
    type: str
    data: JsonObject = {}
