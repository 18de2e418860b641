"""What a tool, or an agent's instructions, may know of the turn."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Context:
    """Type a tool's first parameter with this to receive it. The model never sees it."""

    session: str
    turn: str
    idempotency_key: str
    """The same on every try of one call, and different for every other call."""
    agent: str = ""
    position: int = 0
    """The call's index in its reply."""
    by: str | None = None
    """Who sent the message."""
    labels: dict[str, str] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    """The JSON given to `send`."""
