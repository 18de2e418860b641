"""How activities tell Temporal that their worker lives, and hear that their workflow is gone."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from temporalio import activity

from turnkeep.activities.worker_context import Tuning
from turnkeep.core.errors import Unavailable
from turnkeep.core.wire import Wire

BEATS_PER_TIMEOUT = 4
_MAX_STRETCH = 12


class _Heartbeat:
    def __init__(self, interval: float, idle_interval: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._interval = interval
        self._idle_interval = idle_interval
        self._details: tuple[Wire, ...] = ()
        self._has_beaten = False
        self._schedule()

    def _schedule(self) -> None:
        self._last = self._loop.time()
        self.timer = self._loop.call_later(self._interval, self._beat)

    def _beat(self) -> None:
        activity.heartbeat(*self._details)
        self._has_beaten = True
        self.timer.cancel()
        self._schedule()

    async def record(self, progress: Wire) -> None:
        if self._has_beaten:
            raise Unavailable("The SDK may yet send an earlier heartbeat, which would erase this.")
        self._details = (progress,)
        # Through the client, since the SDK's own heartbeat does not say when it has arrived.
        handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
        await handle.heartbeat(progress, rpc_timeout=timedelta(seconds=self._interval))

    def catch_up(self) -> None:
        if self._loop.time() - self._last > self._idle_interval:
            self._beat()


_current: ContextVar[_Heartbeat | None] = ContextVar("heartbeat", default=None)


def between_steps() -> None:
    """Beat as often as an idle worker would, so that a terminated turn takes no more steps."""
    if beat := _current.get():
        beat.catch_up()


async def record(progress: Wire) -> None:
    """Once this returns, the workflow will learn of `progress` even if the worker dies."""
    beat = _current.get()
    assert beat
    await beat.record(progress)


class Heartbeats:
    """Each heartbeat is a write in Temporal, so a busy worker sends them less often."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._in_flight = 0

    def timeout(self) -> timedelta:
        """The heartbeat timeout for an activity that starts now."""
        stretch = min(max(1, self._in_flight / self._tuning.busy_after), _MAX_STRETCH)
        return timedelta(seconds=self._tuning.heartbeat_timeout * stretch)

    @contextmanager
    def beating(self) -> Iterator[None]:
        """For the length of an activity. One that ends soon sends none."""
        idle = self._tuning.heartbeat_timeout
        timeout = activity.info().heartbeat_timeout or timedelta(seconds=idle)
        beat = _Heartbeat(timeout.total_seconds() / BEATS_PER_TIMEOUT, idle / BEATS_PER_TIMEOUT)
        _current.set(beat)
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            beat.timer.cancel()
