"""What a call waits for when it waits for no person: a time, or an outside event."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from turnkeep.core.wire import Wire

CLIENT_TOOL = "turnkeep:call:"
"""Starts the name of the event that brings a front-end tool's result. The call's key follows."""


class Waiting(Wire):
    call: str
    """The call's key."""
    tool: str
    event: str | None = None
    """None for a sleep."""
    since: datetime
    until: datetime | None = None

    @property
    def is_client_tool(self) -> bool:
        return self.event == CLIENT_TOOL + self.call

    def __str__(self) -> str:
        until = self.until and self.until.isoformat(timespec="seconds")
        if self.event is None:
            return f"sleep until {until}"
        what = f"the front end's {self.tool}" if self.is_client_tool else f"event {self.event}"
        return f"{what} until {until}" if until else what


class TurnWaits(Wire):
    """One turn's waits, as readers and `notify` find them."""

    turn: str
    parents: list[str] = []
    waits: list[Waiting]


class Notification(Wire):
    id: str = ""
    name: str
    data: Any = None
    at: datetime
    failed: bool = False
    """`data` is the error of a front-end tool."""


def describe(waits: Sequence[Waiting]) -> str:
    more = [f"and {len(waits) - 3} more"] if len(waits) > 3 else []
    return "; ".join([*map(str, waits[:3]), *more])
