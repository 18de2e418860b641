"""How long a waiter bears with silence, and with a server that is down."""

import asyncio
import random
from collections.abc import Iterator

from turnkeep.core.errors import Unavailable

_FIRST_QUIET = 2.0
_LONGEST_QUIET = 30.0
_OUTAGE_SECONDS = 20.0


def quiet_spells() -> Iterator[float]:
    """How long a waiter with no news waits before each check that the workflow is still alive."""
    spell = _FIRST_QUIET
    while True:
        yield spell * random.uniform(0.75, 1)
        spell = min(spell * 2, _LONGEST_QUIET)


class Outage:
    """Lets a waiter sit out a server's restart, but not wait for ever on one that is down."""

    def __init__(self) -> None:
        self._since: float | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, Unavailable):
            self._since = None
            return False
        now = asyncio.get_running_loop().time()
        self._since = self._since or now
        return now - self._since < _OUTAGE_SECONDS
