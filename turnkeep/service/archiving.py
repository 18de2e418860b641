"""Moves idle sessions to the database. A crash at any point leaves the session where it was."""

from typing import TYPE_CHECKING

from turnkeep.core.asks.audit import records_of
from turnkeep.core.errors import Unavailable
from turnkeep.service import outbox
from turnkeep.service.backend import Backend
from turnkeep.store import UNREADABLE, IdleSession

if TYPE_CHECKING:
    from turnkeep.sql import Transaction

# A turn ends in Redis a moment before its workflow closes, so only the last ones can be open.
_CHECKED_WORKFLOWS = 8
_COPY_SECONDS = 300.0


async def archive_next(backend: Backend, idle_since: float) -> bool:
    """Try the session that has been idle for longest. False if there is none."""
    store = backend.store
    if not (candidate := await store.archiving.take_candidate(idle_since)):
        return False
    try:
        await archive(backend, candidate[0], idle_since)
    except UNREADABLE as error:
        store.unreadable.report(candidate[0], error)
    await store.archiving.drop_candidate(*candidate)
    return True


async def archive(backend: Backend, root: str, idle_since: float) -> bool:
    """False if the session is in use, or has changed meanwhile."""
    store, sql = backend.store, await backend.database.sql()
    await outbox.check_same(backend)
    await _send_all(backend, root)
    if not (idle := await store.archiving.read(root, idle_since)):
        return False
    states = sorted((r.state for r in idle.records), key=lambda s: s.ended_at or s.created_at)
    if await backend.temporal.open_among([state.id for state in states[-_CHECKED_WORKFLOWS:]]):
        return False

    async def store_copy(tx: "Transaction") -> str:
        writer = sql.writer(tx)
        if not _are_all_there(idle, *await writer.counts(root)):
            return "rows missing"
        # Under the database's lock: a deletion either fails this claim, or removes the copy later.
        if not await store.archiving.claim(idle):
            return "changed"
        await sql.archives.replace(tx, root, idle.copy)
        await writer.set_only_here(root)
        return "stored"

    outcome = await sql.connection.write(store_copy, timeout=_COPY_SECONDS)
    if outcome == "rows missing":  # A process that sets no markers has written to it.
        async with store.outbox.hinting(idle.family[0]):
            await store.outbox.mark_all(root)
        await _send_all(backend, root)
        outcome = await sql.connection.write(store_copy, timeout=_COPY_SECONDS)
    if outcome != "stored":
        return False
    read_back = await sql.archives.read(root)
    if read_back and read_back.version == idle.copy.version and read_back != idle.copy:
        raise Unavailable("The database gave back other bytes than it was given. Check its disk.")
    return read_back == idle.copy and await store.archiving.replace_with_stub(idle)


async def _send_all(backend: Backend, root: str) -> None:
    while (await outbox.send(backend, [root])).get(root) == "more":
        pass


def _are_all_there(idle: IdleSession, turns: int, decisions: int) -> bool:
    return turns >= len(idle.records) and decisions >= sum(len(records_of(a)) for a in idle.asks)
