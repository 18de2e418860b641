"""The priority of a new turn in Temporal's queues: the more its tenant has started, the lower.

Temporal obeys priority keys by default, and fairness keys only where an operator turns them on.
"""

import threading
import time
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable

from temporalio.common import Priority

from turnkeep.core.ids import tenant_of
from turnkeep.core.wire import digest

# The counts at which a tenant's turns get the keys 2 to 5. Work with no tenant has the key 3.
_THRESHOLDS = (2, 8, 32, 128)
_DEFAULT_KEY = 3
_HALF_LIFE_SECONDS = 10.0
_MAX_TENANTS = 10_000


def fairness_key(session: str) -> str | None:
    """A hash, since Temporal stores it unencrypted and takes only 64 bytes."""
    tenant = tenant_of(session)
    return digest("tenant", tenant)[:24] if tenant else None


class Priorities:
    """Counts the turns that this process starts. Workflows call it from their threads."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._counts: OrderedDict[str, tuple[float, float]] = OrderedDict()
        self._lock = threading.Lock()

    def for_new_turn(self, session: str) -> Priority:
        if not (key := fairness_key(session)):
            return Priority.default
        with self._lock:
            now = self._clock()
            count, counted_at = self._counts.pop(key, (0.0, now))
            count *= 0.5 ** ((now - counted_at) / _HALF_LIFE_SECONDS)
            self._counts[key] = count + 1, now
            if len(self._counts) > _MAX_TENANTS:
                self._counts.popitem(last=False)
        return Priority(priority_key=1 + bisect_right(_THRESHOLDS, count), fairness_key=key)

    def may_skip_queue(self, priority: Priority) -> bool:
        """An eager start goes straight to a worker in this process, which ignores priorities."""
        return len(self._counts) < 2 or (priority.priority_key or _DEFAULT_KEY) <= _DEFAULT_KEY
