"""Putting, firing and removing schedules.

Redis says which schedules are in force, and Temporal only keeps their times. A Temporal schedule
is made first and deleted last, and one that a crash left behind deletes itself when it fires.
"""

import logging
import secrets
from contextlib import suppress
from datetime import timedelta

from turnkeep.clock import now
from turnkeep.core.cron import parse_cron
from turnkeep.core.errors import KeyConflict, SessionBusy, TooLarge, Unavailable
from turnkeep.core.ids import session_hash
from turnkeep.core.schedules import LABEL, Firing, ScheduleRef, StoredSchedule
from turnkeep.core.wire import digest
from turnkeep.service import sending, temporal_schedules
from turnkeep.service.backend import Backend

log = logging.getLogger("turnkeep")

# Until then, a Temporal schedule that Redis lacks may be one whose put is still going on.
_LONGEST_PUT = timedelta(minutes=10)


async def put(backend: Backend, schedule: StoredSchedule, prefix: str) -> ScheduleRef:
    """It replaces only a schedule whose session starts with `prefix`."""
    store, name_hash = backend.store.schedules, digest(schedule.name)
    cron = parse_cron(schedule.cron, schedule.timezone)
    await sending.check_deployed(backend, schedule.request.agent, ())
    while True:
        old_ref = await store.named(name_hash)
        old = await store.read(old_ref) if old_ref else None
        if old and not old.request.session.startswith(prefix):
            raise KeyConflict(
                f"The name {schedule.name!r} is taken by a schedule outside your prefix. "
                f"Choose another, such as {prefix + schedule.name!r}."
            )
        if old_ref and old and old.timing == schedule.timing:
            # Keep the Temporal schedule. Otherwise an app that puts its schedules at start-up would
            # lose a firing that fell due while it was down.
            await temporal_schedules.create(backend, old_ref, cron)
            if await store.update(old_ref, schedule):
                return old_ref
            continue
        ref = ScheduleRef(
            id=f"{name_hash}-{int(now().timestamp())}-{secrets.token_hex(8)}",
            session_hash=session_hash(schedule.request.session),
        )
        await temporal_schedules.create(backend, ref, cron)
        if await store.add(ref, schedule, replacing=old_ref):
            if old_ref:
                await remove(backend, old_ref)
            return ref
        await remove(backend, ref)


async def remove(backend: Backend, ref: ScheduleRef) -> None:
    await backend.store.schedules.remove(ref)
    with suppress(Unavailable):
        await temporal_schedules.delete(backend, ref)


async def fire(backend: Backend, firing: Firing) -> bool:
    """Safe to repeat. False if this time is skipped."""
    store, ref = backend.store.schedules, firing.schedule
    schedule = await store.read(ref) if await store.named(ref.name_hash) == ref else None
    if schedule is None:
        if now() - ref.put_at > _LONGEST_PUT:
            await remove(backend, ref)
        return False
    occasion = parse_cron(schedule.cron, schedule.timezone).occasion(firing.due_at)
    key = f"schedule:{ref.name_hash}:{occasion.isoformat()}"
    request = schedule.request.replace(key=key, schedule=ref.id)
    for record in await backend.store.turns.queued(request.session, with_holder=True):
        if record.state.labels.get(LABEL) == schedule.name:
            log.info("Schedule %r starts no turn: %s is open", schedule.name, record.state.id)
            return False
    try:
        await sending.send(backend, request)
    except (LookupError, KeyConflict):
        return False  # It has just been deleted, or this time has fired with an earlier message.
    except (TooLarge, SessionBusy) as error:
        log.warning("Schedule %r starts no turn: %s", schedule.name, error)
        return False
    return True
