"""Messages that are sent again and again, at the times of a cron line."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from turnkeep.core.cron import parse_cron
from turnkeep.core.errors import InvalidInput, not_found
from turnkeep.core.ids import check_id
from turnkeep.core.schedules import LABEL, Schedule, ScheduleRef, StoredSchedule
from turnkeep.core.turn.requests import parse_request
from turnkeep.core.wire import digest
from turnkeep.service import scheduling, temporal_schedules
from turnkeep.service.backend import Backend

_AT_ONCE = 16


class Schedules:
    """Messages that are sent at the times of a cron line. It is `Client.schedules`."""

    def __init__(self, backend: Backend, prefix: str = "") -> None:
        """It lists, replaces and deletes only the schedules of sessions that start with `prefix`."""
        self._backend = backend
        self._store = backend.store.schedules
        self._prefix = prefix

    async def put(
        self,
        name: str,
        *,
        cron: str,
        timezone: str = "UTC",
        session: str,
        text: str | None = None,
        agent: str | None = None,
        args: Mapping[str, Any] | None = None,
        by: str | None = None,
        roles: Sequence[str] = (),
        labels: Mapping[str, str] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Schedule:
        """Make a schedule, or replace the one of this name. The message is as in `Session.send`.

        Args:
            cron: minute, hour, day of the month, month and day of the week, like "0 9 * * MON".
            timezone: "UTC", or an IANA name like "Europe/Berlin".
        """
        check_id(name, "schedule name")
        parse_cron(cron, timezone)
        if text is None and args is None:
            raise InvalidInput("A schedule needs a message. Give `text`, or a flow's `args`.")
        message = {"session": session, "text": text, "args": args, "agent": agent}
        fields = {**message, "by": by, "roles": roles, "context": context}
        own = parse_request({**fields, "labels": labels}).labels
        if own.get(LABEL, name) != name:
            raise InvalidInput(f"The label {LABEL!r} holds the schedule's name. Use another label.")
        schedule = StoredSchedule(
            name=name,
            cron=" ".join(cron.split()),
            timezone=timezone,
            task_queue=self._backend.task_queue,
            request=parse_request({**fields, "labels": {**own, LABEL: name}}),
        )
        ref = await scheduling.put(self._backend, schedule, self._prefix)
        return await self._shown(ref, schedule)

    async def list(self) -> list[Schedule]:
        """Every schedule, by name."""
        found = [
            (ref, schedule)
            for ref, schedule in await self._store.all()
            if schedule.request.session.startswith(self._prefix)
        ]
        rows = []
        for start in range(0, len(found), _AT_ONCE):
            batch = found[start : start + _AT_ONCE]
            rows += await asyncio.gather(*(self._shown(*each) for each in batch))
        return sorted(rows, key=lambda row: row.name)

    async def delete(self, name: str) -> None:
        """Once this returns, it starts no turn. Those that it has started go on."""
        ref = await self._store.named(digest(check_id(name, "schedule name")))
        schedule = await self._store.read(ref) if ref else None
        if not (ref and schedule and schedule.request.session.startswith(self._prefix)):
            raise not_found(f"There is no schedule {name!r}.", "List them: turnkeep schedule list")
        await scheduling.remove(self._backend, ref)

    async def _shown(self, ref: ScheduleRef, schedule: StoredSchedule) -> Schedule:
        return schedule.shown(await temporal_schedules.next_time(self._backend, ref))
