"""Processes that die, freeze and repeat themselves, at the points that a plan names."""

import asyncio
import random
from collections import Counter
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field

from tests.simulation.clock import forever
from turnkeep.core.errors import Unavailable

_HALTS = ("crash_before", "crash_after", "freeze_before", "freeze_after")
KINDS = {
    "write": (*_HALTS, "twice", "outage_before", "outage_after"),
    "tool": _HALTS,
    "delivery": ("duplicate",),
}
HEARTBEAT = 5.0
_LONGEST_FREEZE = 40.0

process = ContextVar("process", default=None)


@dataclass(frozen=True)
class Plan:
    at: dict[tuple[str, int], str] = field(default_factory=dict)
    """The fault for the nth write, tool or delivery."""
    rate: float = 0.0
    """The chance of a fault at any other point."""
    most: int = 12


class LostError(Exception):
    """A process stopped heartbeating."""


class Process:
    """One attempt and every task that it starts."""

    def __init__(self, name, work, attempt=None):
        self.name, self.attempt = name, attempt
        self.awake = asyncio.Event()
        self.awake.set()
        self.dead = False
        self._silent = asyncio.get_running_loop().create_future()
        context = copy_context()
        context.run(process.set, self)
        self.task = asyncio.create_task(work, context=context)

    def halt(self):
        self.awake.clear()
        if not self._silent.done():
            self._silent.set_result(None)

    async def outcome(self):
        await asyncio.wait([self.task, self._silent], return_when=asyncio.FIRST_COMPLETED)
        if not self._silent.done():
            return self.task.result()
        await asyncio.sleep(HEARTBEAT)
        raise LostError


class Faults:
    def __init__(self, seed, plan, trace):
        self._random = random.Random(f"faults {seed} {sorted(plan.at.items())}")
        self._latency = random.Random(f"latency {seed}")
        self._plan, self._trace = plan, trace
        self._sleepers = []
        self.counts = Counter()

    @property
    def pending(self):
        return bool(self._sleepers)

    async def travel(self):
        """Any contact with the outside. It takes time, and a halted process makes none."""
        await asyncio.sleep(self._latency.uniform(0.0005, 0.004))
        if current := process.get():
            await current.awake.wait()

    def draw(self, point):
        index = self.counts[point]
        self.counts[point] += 1
        fault = self._plan.at.get((point, index))
        if len(self._trace.struck) < self._plan.most and self._random.random() < self._plan.rate:
            fault = fault or self._random.choice(KINDS[point])
        if fault:
            self._trace.struck.append(f"{fault} at {point} {index}")
        return fault

    async def around(self, point, act):
        """Do `act`, with whatever fault falls here."""
        await self.travel()
        fault = self.draw(point)
        await self._strike(fault, "before")
        result = await act()
        if fault == "twice":
            # The reply was lost. Others may write before the repeat arrives.
            await asyncio.sleep(self._random.choice([0, 0.01, 0.5]))
            result = await act()
        await self._strike(fault, "after")
        return result

    async def _strike(self, fault, side):
        current = process.get()
        if fault == f"crash_{side}":
            current.dead = True
            current.halt()
            await forever()
        elif fault == f"freeze_{side}":
            current.halt()
            self.later(lambda: current.dead or current.awake.set())
            await current.awake.wait()
        elif fault == f"outage_{side}":
            raise Unavailable("Redis did not answer.")

    def later(self, wake):
        """Call `wake` just after some later write, or after a long while if there is none."""
        due = self.counts["write"] + self._random.choice([1, 1, 2, 2, 3, 4, 5, 6, 8, 12, 20])
        self._sleepers.append(sleeper := (due, wake))
        asyncio.get_running_loop().call_later(_LONGEST_FREEZE, self._wake, sleeper)

    def wrote(self):
        for sleeper in [each for each in self._sleepers if each[0] <= self.counts["write"]]:
            self._wake(sleeper)

    def _wake(self, sleeper):
        if sleeper in self._sleepers:
            self._sleepers.remove(sleeper)
            sleeper[1]()
