"""Writes one running call's progress as events. It never holds up or fails the tool."""

import asyncio
import json
import logging
import time
from collections import deque
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from turnkeep.activities.scope import Scope
from turnkeep.agents.context import Done
from turnkeep.clock import now
from turnkeep.core.errors import Unavailable
from turnkeep.core.limits import MAX_PROGRESS_BYTES
from turnkeep.core.text import clip, storable
from turnkeep.core.turn.snapshot import Call
from turnkeep.core.turn.state import Event
from turnkeep.core.wire import check_depth

log = logging.getLogger("turnkeep")

# After this many, a call gets one event a second, so that a tight loop cannot fill Redis.
_UNTHROTTLED = 1000


class Progress:
    def __init__(self, scope: Scope, call: Call) -> None:
        self._scope = scope
        self._about = {"call": call.key, "tool": call.tool, "agent": call.agent}
        self._loop = asyncio.get_running_loop()
        self._unsent: deque[Event] = deque()
        self._sending: asyncio.Task[None] | None = None
        self._count, self._last_at = 0, 0.0
        self._closed = False

    def report(self, data: Any) -> Done:
        """Any thread may call it."""
        at = time.monotonic()
        if not self._closed and (self._count < _UNTHROTTLED or at - self._last_at >= 1):
            self._count, self._last_at = self._count + 1, at
            fields = {**self._about, "data": _storable(data), "at": now().isoformat()}
            self._unsent.append(Event(type="tool.progress", data=fields))
            self._loop.call_soon_threadsafe(self._start)
        return Done()

    def _start(self) -> None:
        if self._unsent and (self._sending is None or self._sending.done()):
            self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        scope = self._scope
        while batch := [self._unsent.popleft() for _ in range(min(len(self._unsent), 100))]:
            with suppress(Unavailable):
                await scope.worker.backend.store.events.add_if_open(
                    scope.turn, scope.request, batch
                )

    async def flush(self) -> None:
        """So that a call's progress comes before its result."""
        self._start()
        if self._sending:
            await self._sending

    def close(self) -> None:
        self._closed = True
        self._unsent.clear()


def _storable(data: Any) -> Any:
    if not isinstance(data, str):
        try:
            encoded = to_json(data, inf_nan_mode="strings", fallback=repr)
            check_depth(value := json.loads(encoded))
        except ValueError as error:
            log.warning("A tool's progress is not JSON: %s", error)
            return f"[A {type(data).__name__}]"
        if len(encoded) <= MAX_PROGRESS_BYTES:
            return value
        data = encoded.decode()
    return storable(clip(data, MAX_PROGRESS_BYTES))
