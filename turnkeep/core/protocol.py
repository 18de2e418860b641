"""What a workflow and its activities say to each other, and the names that Temporal knows."""

from datetime import datetime
from typing import Literal

from pydantic import field_validator

from turnkeep.core.asks import Ask, Checked, Ruling
from turnkeep.core.chain import Step
from turnkeep.core.requests import Breakpoint, Request
from turnkeep.core.snapshot import Mark, Snapshot
from turnkeep.core.state import TurnState
from turnkeep.core.wire import JsonObject, Wire, clip, storable

TURN = "turnkeep.Turn"
TODOS = "turnkeep.Todos"
WEBHOOK = "turnkeep.Webhook"

ADVANCE = "turnkeep.advance"
STAND_BY = "turnkeep.stand_by"
RUN_ONCE = "turnkeep.run_once"
PUBLISH = "turnkeep.publish"
CHECK_EDIT = "turnkeep.check_edit"
TODO_PASS = "turnkeep.todo_pass"
DELIVER = "turnkeep.deliver"

DECIDE = "decide"
CANCEL = "cancel"
PAUSE = "pause"
BREAK_ON = "break_on"
WAKE = "wake"
CHILD_ASKS = "child_asks"
NUDGE = "nudge"

STATE = "state"

QUEUED = "Queued"
"""The failure types with which `stand_by` keeps waiting."""
BEHIND = "StoreBehind"

CANCEL_GRACE_SECONDS = 30.0
"""How long a cancel lets a running effect finish, rather than make its outcome unknown."""


class Cancel(Wire):
    by: str | None = None
    reason: str | None = None

    @field_validator("by", "reason", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> str | None:
        return None if value is None else storable(clip(str(value), 1000))


class Tried(Wire):
    """How a `once` call's activity ended."""

    attempt: str
    outcome: Literal["recorded", "not_started", "lost"]
    detail: str | None = None
    lingers: bool = False
    """Its body is known to be running still."""


class Mail(Wire):
    """What the workflow has learnt since the last snapshot. Applying it twice changes nothing."""

    serial: int = 0
    """Rises with each piece of news that a running `advance` must come back for."""
    rulings: dict[str, Ruling] = {}
    tried: Tried | None = None
    children: list[str] = []
    """Keys of the calls whose sub-agents have closed."""
    cancel: Cancel | None = None
    break_on: list[Breakpoint] | None = None
    pauses: int = 0


class Address(Wire):
    """A turn, and the newest snapshot that its workflow has."""

    turn: str
    session: str
    mark: Mark | None = None


class Advance(Address):
    request: Request | None = None
    """Until the turn is admitted."""
    origin: str
    created_at: datetime
    mail: Mail = Mail()


class Progress(Wire):
    snapshot: Snapshot | None = None
    mark: Mark | None = None
    steps: list[Step] = []
    hold: Literal["queued", "behind", "mail"] | None = None
    """Why nothing was done. `mail`: the workflow has newer mail than it sent."""
    ended: TurnState | None = None
    renew: bool = False
    """Continue as new at the next chance."""


class RunOnce(Address):
    attempt: str


class Publish(Address):
    asks: list[Ask] = []
    edits: dict[str, Checked] = {}
    serial: int = 0
    cancel: bool = False


Published = Literal["done", "ahead", "behind"]


class CheckEdit(Address):
    ask: str
    agent: str
    tool: str
    args: JsonObject


class EditChecked(Wire):
    edit: Checked | None = None
    error: str | None = None
