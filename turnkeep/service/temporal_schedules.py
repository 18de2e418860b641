"""Temporal's side of a schedule: its times, and the workflow that each of them starts."""

from contextlib import suppress
from datetime import datetime, timedelta

from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
)
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.core.cron import Cron
from turnkeep.core.errors import InvalidInput
from turnkeep.core.schedules import ScheduleRef
from turnkeep.core.turn import protocol
from turnkeep.service.backend import Backend
from turnkeep.service.temporal import suppress_not_found

# One firing waits out an outage, and those that fall due behind it are skipped.
_POLICY = SchedulePolicy(overlap=ScheduleOverlapPolicy.SKIP, catchup_window=timedelta(days=365))


def id_of(backend: Backend, ref: ScheduleRef) -> str:
    return backend.workflow_id("schedule", ref.member)


async def create(backend: Backend, ref: ScheduleRef, cron: Cron) -> None:
    """Does nothing if the schedule exists."""
    id_ = id_of(backend, ref)
    # No input: it would be encrypted once, and unreadable after that key was retired.
    action = ScheduleActionStartWorkflow(protocol.FIRING, id=id_, task_queue=backend.task_queue)
    calendar = ScheduleCalendarSpec(
        minute=_ranges(cron.minutes),
        hour=_ranges(cron.hours),
        day_of_month=_ranges(cron.days),
        month=_ranges(cron.months),
        day_of_week=_ranges(cron.weekdays),
    )
    spec = ScheduleSpec(calendars=[calendar], time_zone_name=cron.timezone)
    async with backend.temporal.calling() as client:
        try:
            with suppress(ScheduleAlreadyRunningError):
                await client.create_schedule(id_, Schedule(action, spec, _POLICY))
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
            raise InvalidInput(
                f"Temporal refuses the schedule ({error.message}). If it lacks the time zone, name "
                "another city that keeps the same time."
            ) from None


def _ranges(values: set[int]) -> list[ScheduleRange]:
    starts = sorted(value for value in values if value - 1 not in values)
    ends = sorted(value for value in values if value + 1 not in values)
    return list(map(ScheduleRange, starts, ends))


async def next_time(backend: Backend, ref: ScheduleRef) -> datetime | None:
    async with backend.temporal.calling() as client:
        with suppress_not_found():
            found = await client.get_schedule_handle(id_of(backend, ref)).describe()
            return min(found.info.next_action_times, default=None)
    return None


async def delete(backend: Backend, ref: ScheduleRef) -> None:
    async with backend.temporal.calling() as client:
        with suppress_not_found():
            await client.get_schedule_handle(id_of(backend, ref)).delete()
