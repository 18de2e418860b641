"""How long a waiter bears with silence, and with a server that is down."""

import asyncio
import random

from turnkeep.core.errors import Unavailable

_FIRST_QUIET = 2.0
_LONGEST_QUIET = 30.0
_OUTAGE_SECONDS = 20.0


class Patience:
    """Around a read, it lets the waiter sit out a server's restart, but not wait for ever."""

    def __init__(self) -> None:
        self._down_since: float | None = None
        self._quiet = _FIRST_QUIET

    def spell(self) -> float:
        """How long to wait for news before checking that the workflow is still alive."""
        spell, self._quiet = self._quiet, min(self._quiet * 2, _LONGEST_QUIET)
        return spell * random.uniform(0.75, 1)

    def reset(self) -> None:
        self._quiet = _FIRST_QUIET

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, Unavailable):
            self._down_since = None
            return False
        self.reset()
        now = asyncio.get_running_loop().time()
        self._down_since = self._down_since or now
        return now - self._down_since < _OUTAGE_SECONDS
