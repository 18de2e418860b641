"""A flow's built-in calls, and what its turn waits for, in plain words."""

from datetime import UTC, datetime

from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import relative, span
from turnkeep.core.turn.state import TurnState
from turnkeep.core.turn.waits import Waiting

RUN, ASK, SLEEP, EVENT = "delegate_to_", "ask_user", "sleep_for", "wait_for_event"

_PAST = {ASK: "asked", SLEEP: "slept", EVENT: "waited for event"}


def past(tool: str) -> str:
    """What a flow did by calling `tool`. One of the app's own tools keeps its name."""
    return f"ran agent {tool.removeprefix(RUN)}" if tool.startswith(RUN) else _PAST.get(tool, tool)


def moment(at: datetime) -> str:
    local = f"{at.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    return f"{local} ({relative(at)})" if at > datetime.now(UTC) else local


def wait(waiting: Waiting) -> str:
    until = f" until {moment(waiting.until)}" if waiting.until else ""
    return (f"waits for {_awaited(waiting)}" if waiting.event else "sleeps") + until


def _awaited(waiting: Waiting) -> str:
    if waiting.is_client_tool:
        return f"the front end's {name(waiting.tool)}"
    return f"event {name(waiting.event or '')}"


def due(turn: TurnState) -> datetime | None:
    """When a delayed turn is due, until it has joined its session's queue."""
    return turn.due_at if turn.status == "queued" and turn.waiting_for else None


def awaited(turn: TurnState) -> str:
    """What the turn waits for, other than a person, in a few words for a list."""
    if turn.blocked and turn.blocked.code_changed:
        return "its code (parked)"
    if at := due(turn):
        return f"due {relative(at)}"
    if not turn.waits:
        return ""
    first, more = turn.waits[0], len(turn.waits) - 1
    if first.event or not first.until:
        what = _awaited(first)
    else:
        left = (first.until - datetime.now(UTC)).total_seconds()
        what = f"sleep, {span(left)} left" if left > 0 else "sleep, over"
    return what + (f" and {more} more" if more else "")
