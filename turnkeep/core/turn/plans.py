"""What the deployed code tells the turn machine of a call that the machine carries out itself."""

from dataclasses import dataclass, field

from turnkeep.core.asks.models import Policy
from turnkeep.core.wire import JsonObject


@dataclass(frozen=True, slots=True)
class Task:
    """For a sub-agent, or a flow."""

    text: str | None
    is_args: bool = False
    thread: str | None = None


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    schema: JsonObject | None = None
    secret: bool = False
    policy: Policy = field(default_factory=Policy)


@dataclass(frozen=True, slots=True)
class WaitFor:
    seconds: float | None
    event: str | None = None
    """With none, it is a sleep. `CLIENT_TOOL` stands for the call's own event."""


Plan = Task | Question | WaitFor
