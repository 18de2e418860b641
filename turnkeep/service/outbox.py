"""Sends marked rows from Redis to the database, at least once. No turn waits for this.

Workers do it all the time, and a report does it first, so that it is current with no worker up.
Redis is read while the database's write lock is held, so older rows never replace newer ones.
"""

import asyncio
import logging
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from turnkeep.core.errors import Misconfigured, Unavailable
from turnkeep.core.reports.rows import TurnRows, key_of
from turnkeep.service.backend import Backend
from turnkeep.store import BATCH, UNREADABLE, Unsent

if TYPE_CHECKING:
    from turnkeep.sql import RowWriter, Transaction

log = logging.getLogger("turnkeep")

_CATCH_UP_SECONDS = 5.0
_START_SECONDS = 6.0
# The backfill marks sessions that were written without markers. Its stored position is the cursor
# of a Redis scan, or one of these. _AGAIN: repeat it once every worker sets markers.
_START, _DONE, _AGAIN = "0", "done", "again"


async def adopt(backend: Backend, *, in_place_of_another: bool = False) -> None:
    """Make this the database that rows go to. A new one, or an older backup, is filled from Redis."""

    async def check(tx: "Transaction") -> str:
        return await _check(backend, tx, in_place_of_another)

    position = await (await backend.database.sql()).connection.write(check)
    await backend.store.set_metadata("database", position)


async def _check(backend: Backend, tx: "Transaction", in_place_of_another: bool = False) -> str:
    """Refuse another database than the workers', and start a backfill if this one lacks rows.

    Returns the database's id and transaction number, to store in Redis after the commit.
    """
    store = backend.store
    known, _, number = (await store.metadata("database") or "").partition(":")
    if known not in ("", tx.database_id) and not in_place_of_another:
        raise Unavailable(
            f"The workers use another database than {tx.db.address}. "
            "Give every process the same TURNKEEP_DATABASE_URL, and restart them."
        )
    if known != tx.database_id or tx.number <= int(number):
        if known:
            log.warning("The database at %s lacks rows, and is filled from Redis.", tx.db.address)
        await store.set_metadata("backfill", _START)
    return f"{tx.database_id}:{tx.number}"


async def send(backend: Backend, roots: Collection[str]) -> dict[str, str]:
    """One transaction for these sessions. Returns those that still have markers: `more` if it was
    not all that they had, or `unreadable`.
    """
    outbox = backend.store.outbox
    marked = await outbox.with_markers(roots)
    left = dict.fromkeys(marked[BATCH:], "more")
    if not marked:
        return left
    sql = await backend.database.sql()

    async def write(tx: "Transaction") -> tuple[list[Unsent], str]:
        position = await _check(backend, tx)
        return await _write(backend, sql.writer(tx), marked[:BATCH]), position

    sent, position = await sql.connection.write(write)
    await backend.store.set_metadata("database", position)
    await outbox.clear(sent)
    left |= dict.fromkeys(set(marked[:BATCH]) - {each.keys.hashed for each in sent}, "unreadable")
    return left | {each.keys.hashed: "more" for each in sent if each.has_more}


async def _write(backend: Backend, writer: "RowWriter", roots: list[str]) -> list[Unsent]:
    store = backend.store

    async def read(root: str) -> Unsent | None:
        try:
            return await store.outbox.read(root)
        except UNREADABLE as error:
            store.unreadable.report(root, error)
            return None

    async def rows(unsent: Unsent) -> list[TurnRows] | None:
        try:
            return [
                await store.outbox.rows(r, revs.get(key_of(r.state), 0)) for r in unsent.records
            ]
        except UNREADABLE as error:
            store.unreadable.report(unsent.keys.hashed, error)
            return None

    found = list(filter(None, await asyncio.gather(*map(read, roots))))
    for unsent in found:
        for deletion in unsent.deletions.values():
            await writer.apply_deletion(unsent.keys.hashed, deletion)
    open_turns = [r.state for each in found for r in each.records if not r.state.ended]
    revs = await writer.last_revs(list(map(key_of, open_turns)))
    made = await asyncio.gather(*map(rows, found))
    await writer.add_turns([turn for turns in made for turn in turns or ()])
    await writer.add_decisions([row for unsent in found for row in unsent.decisions])
    return [unsent for unsent, turns in zip(found, made, strict=True) if turns is not None]


async def send_next(backend: Backend, also: Collection[str] = ()) -> bool:
    """Send the sessions with the oldest hints, and those in `also`. True if more is waiting."""
    outbox = backend.store.outbox
    hints = {hint: hint.partition(":")[0] for hint in await outbox.hints()}
    left = await send(backend, list(dict.fromkeys([*hints.values(), *also])))
    await outbox.settle(
        done=[hint for hint, root in hints.items() if root not in left],
        later=[hint for hint, root in hints.items() if left.get(root) == "unreadable"],
    )
    return len(hints) == BATCH or "more" in left.values() or await _backfill(backend)


async def _backfill(backend: Backend) -> bool:
    """Mark a page of the sessions that were written with no markers. False if there is none."""
    store = backend.store
    if (cursor := await store.metadata("backfill")) is None:
        await adopt(backend)
        cursor = _START
    # Such a worker is of 0.1.0, or has no database. Its turns are picked up once it has gone.
    some_do_not_mark = not all(worker.marks_rows for worker in await store.workers.alive())
    if cursor == _DONE and some_do_not_mark:
        await store.set_metadata("backfill", _AGAIN)
    if cursor == _DONE or (cursor == _AGAIN and some_do_not_mark):
        return False
    following = await store.outbox.backfill(_START if cursor == _AGAIN else cursor)
    last = _AGAIN if some_do_not_mark else _DONE
    await store.replace_metadata("backfill", cursor, last if following == _START else following)
    return True


async def is_backfilled(backend: Backend) -> bool:
    return await backend.store.metadata("backfill") == _DONE


async def check_same(backend: Backend) -> None:
    """Raises unless the workers' rows go to this process's database."""
    known = (await backend.store.metadata("database") or "").partition(":")[0]
    if known != await (await backend.database.sql()).connection.id():
        await adopt(backend)


async def check_at_start(backend: Backend, *, in_place_of_another: bool = False) -> bool:
    """Raises for a database that will never work. One that is down must hold up no turn."""
    if not backend.database.is_set:
        if backend.store.marks_rows:
            log.warning(
                "This app has a database, and this process none. Set TURNKEEP_DATABASE_URL."
            )
        return False
    try:
        async with asyncio.timeout(_START_SECONDS):
            await adopt(backend, in_place_of_another=in_place_of_another)
    except Misconfigured:
        raise
    except (Unavailable, TimeoutError) as error:
        log.warning("%s", str(error) or "The database is not answering.")
        return False
    return True


async def catch_up(backend: Backend, *, open_turns: bool = True) -> None:
    """For a few seconds at most, so a report can lag while workers clear a large backlog."""
    await check_same(backend)
    also = await backend.store.outbox.open_sessions(newest=True) if open_turns else []
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    while await send_next(backend, also) and time.monotonic() < deadline:
        pass
