"""The flows whose functions a worker has in memory. Any other worker replays the record."""

import asyncio
from collections import OrderedDict
from contextlib import suppress

from turnkeep.agents.flows import watchdog
from turnkeep.agents.flows.run import FlowRun

_CLOSE_SECONDS = 5.0


class FlowCache:
    def __init__(self, capacity: int = 1000) -> None:
        self._capacity = capacity
        self._runs: OrderedDict[str, tuple[FlowRun, int]] = OrderedDict()
        self._closing: set[asyncio.Task[None]] = set()

    def take(self, turn: str) -> tuple[FlowRun, int] | None:
        """A run, and the revision that it has read up to. It is the caller's until `keep`."""
        return self._runs.pop(turn, None)

    def keep(self, turn: str, run: FlowRun, rev: int) -> None:
        self.drop(turn)
        self._runs[turn] = run, rev
        if len(self._runs) > self._capacity:
            self.drop(next(iter(self._runs)))

    def drop(self, turn: str) -> None:
        if kept := self.take(turn):
            self.discard(kept[0])

    def discard(self, run: FlowRun) -> None:
        """Close the run. The garbage collector would run its `finally` blocks on any thread."""

        async def close() -> None:
            with suppress(Exception):
                await watchdog.watched(run, run.close, _CLOSE_SECONDS)

        if run.loop.tasks and not run.loop.stopped:
            task = asyncio.create_task(close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        for turn in list(self._runs):
            self.drop(turn)
        if self._closing:
            await asyncio.wait(self._closing)
