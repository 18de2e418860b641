"""Keeps one session that cannot be decrypted from stopping work on all the others."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from turnkeep.store.encryption import Damaged, MissingKey

log = logging.getLogger("turnkeep")


class Unreadable:
    def __init__(self, workers_key: Callable[[], Awaitable[bytes | None]]) -> None:
        self._workers_key = workers_key
        self._retired: set[str] = set()
        self.found: dict[str, str] = {}
        """The error of each session that was passed over, by its hash."""

    @contextmanager
    def passing_over(self, hashed: str) -> Iterator[None]:
        try:
            yield
        except (MissingKey, Damaged) as error:
            self.report(hashed, error)

    @asynccontextmanager
    async def listing(self, hashed: str) -> AsyncIterator[None]:
        """Like `passing_over`, but raises if the workers' own key is missing: lists would look empty."""
        try:
            yield
        except (MissingKey, Damaged) as error:
            if isinstance(error, MissingKey) and error.key_id not in self._retired:
                if await self._workers_key() == error.key_id.encode():
                    raise
                self._retired.add(error.key_id)
            self.report(hashed, error)

    def report(self, hashed: str, error: Exception) -> None:
        if hashed not in self.found:
            log.warning("The session with the hash %s is passed over. %s", hashed, error)
        self.found[hashed] = str(error)
