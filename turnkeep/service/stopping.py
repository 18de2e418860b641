"""Asking a turn to cancel or to pause. Temporal gets the signal, and Redis a note for readers."""

from contextlib import suppress

from turnkeep.clock import now
from turnkeep.core.errors import Unavailable
from turnkeep.core.ids import check_id, session_hash
from turnkeep.core.turn import protocol
from turnkeep.core.turn.protocol import Cancel
from turnkeep.core.turn.state import Stopping
from turnkeep.service.backend import Backend


async def cancel(backend: Backend, session: str, turn: str, asked: Cancel) -> bool:
    """False if the workflow has closed."""
    stopping = Stopping(action="cancel", by=asked.by, reason=asked.reason, at=now())
    return await _stop(backend, session, turn, stopping, protocol.CANCEL, asked)


async def pause(backend: Backend, session: str, turn: str, by: str | None) -> bool:
    """False if the workflow has closed."""
    by = None if by is None else check_id(by, "sender")
    stopping = Stopping(action="pause", by=by, at=now())
    return await _stop(backend, session, turn, stopping, protocol.PAUSE)


async def _stop(
    backend: Backend, session: str, turn: str, stopping: Stopping, signal: str, *args: Cancel
) -> bool:
    # Read before the signal, so that a pause that has happened since is not taken to be pending.
    before = []
    with suppress(Unavailable):
        before = await backend.store.open_turns.named([(turn, session_hash(session))])
    if not await backend.temporal.signal(turn, signal, *args):
        return False
    # Written after it, so that readers are never told of a stop that will not come.
    with suppress(Unavailable):
        for found in before:
            await backend.store.open_turns.note_stop(found, stopping)
    return True
