"""Deleting a session, and removing its turns' tombstones once their workflows have closed."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from turnkeep.core.errors import SessionBusy, Unavailable
from turnkeep.core.ids import session_hash
from turnkeep.core.turn import protocol
from turnkeep.service import outbox, scheduling
from turnkeep.service.backend import Backend
from turnkeep.service.reconcile import reconcile

# A turn ends in Redis a moment before its workflow closes.
_CLOSING_SECONDS = 3.0
_DATABASE_SECONDS = 5.0
_AT_ONCE = 16


async def delete(backend: Backend, session: str) -> None:
    store = backend.store
    for holder in (await store.turns.queued(session, with_holder=True))[:1]:
        await reconcile(backend, session, holder.state.id)
    delayed = await store.turns.delayed(session)
    schedules = await store.schedules.of_session(session)
    turns = await store.sessions.delete(session)
    if turns is None:
        raise SessionBusy(f"Session {session!r} has an open turn. Wait for it, or cancel it.")
    if backend.database.is_set:  # If this fails, the workers do it.
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_DATABASE_SECONDS):
                await outbox.send(backend, [session_hash(session)])
    # The sweep, or a schedule's next firing, does whatever this leaves.
    with suppress(Unavailable, TimeoutError):
        for ref in schedules:
            await scheduling.remove(backend, ref)
        for turn in delayed:  # Otherwise its workflow would close only once it was due.
            await backend.temporal.signal(turn, protocol.CANCEL)
        async with asyncio.timeout(_CLOSING_SECONDS):
            while turns := await _clear(backend, turns):  # noqa: ASYNC110 - Temporal is polled
                await asyncio.sleep(0.05)


async def clear_tombstones(backend: Backend) -> None:
    async for turns in backend.store.tombstones.pages():
        await _clear(backend, turns)


async def _clear(backend: Backend, turns: Sequence[str]) -> list[str]:
    """Returns the turns whose tombstones must stay."""
    store, temporal = backend.store, backend.temporal
    # Another Temporal than the workers' would say that every workflow is gone.
    if turns and await store.metadata("temporal") not in (None, await temporal.identity()):
        raise Unavailable(
            "The workers use another Temporal than this process. Run: turnkeep doctor"
        )
    staying = []
    for start in range(0, len(turns), _AT_ONCE):
        batch = turns[start : start + _AT_ONCE]
        still_open = await temporal.open_among(batch)
        await store.tombstones.remove(set(batch) - set(still_open))
        staying += still_open
    return staying
