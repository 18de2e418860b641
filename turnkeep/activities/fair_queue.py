"""Shares a worker's CPU among tenants, by starting their steps in rotation.

The event loop runs all that is ready in each iteration, so a burst that starts at once slows every
other turn. Here one step starts every few iterations. An idle loop iterates in microseconds and a
busy one slowly, so steps start as fast as the CPU takes them. A started step holds nothing: any
number may wait for models, and none can block another.
"""

import asyncio
import contextvars
from collections import OrderedDict, deque

from turnkeep.core.ids import tenant_of

# Enough for a step to reach its model or its tool before the next one starts.
_ITERATIONS_PER_STEP = 8


class FairQueue:
    def __init__(self, stopping: asyncio.Event) -> None:
        self._stopping = stopping
        self._waiting: OrderedDict[str, deque[asyncio.Future[None]]] = OrderedDict()
        self._has_tenants = False
        self._pacing = False

    def join(self, session: str, *, first: bool = False) -> asyncio.Future[None] | None:
        """None if a step may start now. Otherwise await the future, or cancel it to leave.

        `first` puts it before its own tenant's other steps. A shutdown ends every wait.
        """
        tenant = tenant_of(session)
        self._has_tenants |= bool(tenant)
        if not self._has_tenants:
            return None
        loop = asyncio.get_running_loop()
        if not self._pacing:
            self._pacing = True
            loop.call_soon(self._count_down, _ITERATIONS_PER_STEP, context=contextvars.Context())
            return None
        place: asyncio.Future[None] = loop.create_future()
        places = self._waiting.setdefault(tenant, deque())
        places.insert(0 if first else len(places), place)
        return place

    def _count_down(self, iterations: int) -> None:
        if self._stopping.is_set():
            while self._start_next():
                pass
            self._pacing = False
        elif iterations > 1:
            asyncio.get_running_loop().call_soon(self._count_down, iterations - 1)
        elif self._start_next():
            asyncio.get_running_loop().call_soon(self._count_down, _ITERATIONS_PER_STEP)
        else:
            self._pacing = False

    def _start_next(self) -> bool:
        """False if no step waits."""
        while self._waiting:
            tenant, places = self._waiting.popitem(last=False)
            while places and places[0].cancelled():
                places.popleft()
            if places:
                places.popleft().set_result(None)
                if places:
                    self._waiting[tenant] = places
                return True
        return False
