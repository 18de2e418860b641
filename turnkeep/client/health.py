"""Checks a deployment. A server that is down is a finding here, never an exception."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Literal

from turnkeep.client.turn import Turn
from turnkeep.core.errors import NotFound, Unavailable
from turnkeep.core.ids import session_hash
from turnkeep.core.turn.state import Blocked, TurnState
from turnkeep.core.wire import Wire
from turnkeep.embedded.project import git_risk
from turnkeep.service import outbox, servers
from turnkeep.service.backend import Backend
from turnkeep.settings import Settings

_CHECKED_TURNS = 200
_CHECKED_ARCHIVES = 2000
_LAG_SECONDS = 60


class Finding(Wire):
    check: Literal[
        "servers", "temporal", "redis", "durability", "format", "database", "workers", "turns"
    ]
    status: Literal["ok", "warning", "failed"] = "ok"
    detail: str
    """What was found and, unless it is ok, the way out."""
    turn: str | None = None


async def check(settings: Settings) -> list[Finding]:
    async with AsyncExitStack() as stack:
        try:
            backend, _ = await stack.enter_async_context(servers.backend_for(settings))
        except Unavailable as error:
            return [Finding(check="servers", status="failed", detail=str(error))]
        temporal = await _temporal(backend)
        stored = [f async for f in _stored(backend, temporal.status == "ok")]
        return [temporal, *stored, *([_home(backend.settings.home)] if settings.embedded else [])]


def _home(path: Path) -> Finding:
    detail = f"The embedded servers keep their data in {path}."
    if risk := git_risk(path):
        return Finding(check="servers", status="warning", detail=f"{detail} {risk}")
    return Finding(check="servers", detail=detail)


async def _temporal(backend: Backend) -> Finding:
    try:
        await backend.temporal.identity()
    except Unavailable as error:
        return Finding(check="temporal", status="failed", detail=str(error))
    return Finding(check="temporal", detail=f"Temporal answers at {backend.temporal.address}.")


async def _stored(backend: Backend, temporal_is_up: bool) -> AsyncIterator[Finding]:
    """Each check needs the one before it, so the first error ends them."""
    store = backend.store
    stage: Literal["redis", "format", "turns"] = "redis"
    try:
        await store.connect()
        for need in (unmet := await store.inspection.unmet_needs()):
            yield Finding(check="redis", status="failed", detail=need)
        await store.check_writable()
        if not unmet:
            yield Finding(check="redis", detail=f"Redis answers at {store.address}.")
        unsafe, hidden = await store.inspection.durability()
        for setting in unsafe:
            yield Finding(check="durability", status="failed", detail=setting)
        for setting in hidden:
            yield Finding(check="durability", status="warning", detail=setting)
        if not (unsafe or hidden):
            yield Finding(check="durability", detail="Redis syncs every write and evicts nothing.")
        stage = "format"
        yield Finding(check="format", detail=f"The data has format {await store.check_format()}.")
        if backend.database.is_set or store.marks_rows:
            yield await _database(backend)
        stage = "turns"
        yield await _workers(backend, temporal_is_up)
        for finding in await _turns(backend) if temporal_is_up else ():
            yield finding
        await store.sessions.recent(_CHECKED_TURNS)
        for error, count in Counter(store.unreadable.found.values()).items():
            detail = f"Lists and sweeps pass over {count} or more sessions. {error}"
            yield Finding(check="turns", status="warning", detail=detail)
    except Unavailable as error:
        yield Finding(check=stage, status="failed", detail=str(error))


async def _database(backend: Backend) -> Finding:
    waiting, seconds = await backend.store.outbox.lag()
    lag = f"Rows of {waiting:,} ended turns wait in Redis, the oldest for {seconds:,.0f} s."
    lag = lag if waiting else "No rows of ended turns wait in Redis."
    try:
        await outbox.adopt(backend)  # It is a write, so a full database fails it too.
        sql = await backend.database.sql()
        recent = await backend.store.sessions.recent(_CHECKED_ARCHIVES)
        needed = await backend.store.archiving.versions([session_hash(each.id) for each in recent])
        stored = await sql.archives.versions(list(needed))
    except Unavailable as error:
        found = Finding(check="database", status="failed", detail=f"{error} {lag}")
        return found if backend.database.is_set else found.replace(status="warning")
    detail = f"The database answers at {sql.connection.address}. {lag}"
    if lost := sum(stored.get(root, "") < version for root, version in needed.items()):
        detail += (
            f" It lacks {lost} or more archived sessions. Restore its newest data, or delete them."
        )
        return Finding(check="database", status="failed", detail=detail)
    if not await outbox.is_backfilled(backend):
        detail += " Workers have yet to fill it with earlier turns."
    status: Literal["ok", "warning"] = "warning" if seconds > _LAG_SECONDS else "ok"
    return Finding(check="database", status=status, detail=detail)


async def _workers(backend: Backend, temporal_is_up: bool) -> Finding:
    app, workers = backend.settings.app, await backend.store.workers.alive(backend.task_queue)
    if not workers:
        detail = f"App {app!r} has no worker up. Start one: turnkeep worker APP"
        return Finding(check="workers", status="failed", detail=detail)
    theirs = await backend.store.metadata("temporal")
    if temporal_is_up and theirs != await backend.temporal.identity():
        detail = (
            "The workers use another Temporal than this process. "
            "Give all of them the same TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE."
        )
        return Finding(check="workers", status="failed", detail=detail)
    agents = ", ".join(sorted({agent for worker in workers for agent in worker.agents}))
    return Finding(check="workers", detail=f"{len(workers)} up for app {app!r}, with {agents}.")


async def _turns(backend: Backend) -> list[Finding]:
    # A turn that waits for a person is not stuck, and there may be very many of them.
    states = [
        state
        for status in ("running", "queued")
        for state in await backend.store.turns.list_states(
            status=status, session=None, labels={}, limit=_CHECKED_TURNS, after=None, reverse=False
        )
    ]
    reasons = await asyncio.gather(*(_blocked(backend, state) for state in states))
    stuck = [
        Finding(
            check="turns",
            status="warning",
            detail=f"{blocked.detail} (turnkeep show {state.id})",
            turn=state.id,
        )
        for state, blocked in zip(states, reasons, strict=True)
        if blocked and blocked.reason != "queued" and not blocked.subagent
    ]
    detail = f"None is stuck, of {len(states)} running or queued that were checked."
    return stuck or [Finding(check="turns", detail=detail)]


async def _blocked(backend: Backend, state: TurnState) -> Blocked | None:
    # NotFound: it was deleted since it was listed.
    with suppress(NotFound), backend.store.unreadable.passing_over(session_hash(state.session)):
        return (await Turn(backend, state.id, state.session).state()).blocked
    return None
