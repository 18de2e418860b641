"""Cancels a turn, and waits a limited time for it to end."""

from contextlib import suppress
from typing import TYPE_CHECKING

from turnkeep.cli.render.status import Status
from turnkeep.cli.render.text import line
from turnkeep.cli.terminal import Terminal
from turnkeep.core.turn.state import TurnState

if TYPE_CHECKING:
    from turnkeep.client import Turn

_POLL_SECONDS = 2.0
# Enough polls to cover the 30 seconds that a tool with effects gets to finish.
_MAX_POLLS = 20


async def cancel(turn: "Turn", terminal: Terminal, by: str, reason: str | None) -> TurnState:
    """Cancel the turn and return its state. If it has not ended, print why."""
    with terminal.busy(Status("Cancelling")):
        return await _cancel(turn, terminal, by, reason)


async def _cancel(turn: "Turn", terminal: Terminal, by: str, reason: str | None) -> TurnState:
    await turn.cancel(by=by, reason=reason)
    for poll in range(_MAX_POLLS):
        with suppress(TimeoutError):
            return await turn.result(_POLL_SECONDS)
        if (state := await turn.state()).ended:
            return state
        if state.blocked and state.blocked.reason == "no_worker":
            break
        if not poll:
            terminal.note(line(("Waiting for the work that is under way to stop.", "dim")))
    why = f" {state.blocked.detail}" if state.blocked else ""
    terminal.note(line(("The cancel is pending: it is safe in Temporal.", "yellow"), why))
    return state
