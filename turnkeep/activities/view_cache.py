"""Sessions kept in a worker's memory, as the model sees them.

Entries are named by hash, so a copy is never stale. What a summary covers is never loaded, so time
and memory follow the model's view and not the history.
"""

import asyncio
from collections import OrderedDict
from contextlib import suppress

from turnkeep.core.errors import StoreBehind
from turnkeep.core.session.chain import Head
from turnkeep.core.session.view import View
from turnkeep.store import Chains

# What an entry's objects take beyond its text, with the copy that is converted for the model.
_ENTRY_BYTES = 3000


class ViewCache:
    def __init__(self, chains: Chains, capacity: int) -> None:
        self._chains = chains
        self._capacity = capacity
        self._size = 0
        self._views: OrderedDict[str, tuple[View, int]] = OrderedDict()
        self.fetching: dict[str, asyncio.Task[None]] = {}

    def prefetch(self, session: str, head: Head) -> None:
        """Start loading a session whose turn is on its way through Temporal."""

        async def fetch() -> None:
            with suppress(Exception):  # the turn's own load meets it again, and reports it
                self.keep(session, View(await self._chains.visible(session, head)))

        # One at a time: in a burst the worker is busy anyway, and the views would evict each other.
        if head.rev and session not in self._views and not self.fetching:
            task = self.fetching[session] = asyncio.create_task(fetch())
            task.add_done_callback(lambda _: self.fetching.pop(session))

    async def load(self, session: str, head: Head) -> View:
        """The view at `head`, reading only what is not at hand. It is the caller's until `keep`."""
        if task := self.fetching.get(session):
            await asyncio.wait([task])
        view = self._take(session)
        last = view.links[-1] if view and view.links else None
        if view and last and head.first - 1 <= last.entry.rev <= head.rev:
            new = await self._chains.read(session, last.entry.rev + 1, head.rev)
            if last.ref == (new[0].entry.parent if new else head.ref):
                view.extend(new)
                return _checked(view, head)
        return _checked(View(await self._chains.visible(session, head)), head)

    def keep(self, session: str, view: View) -> None:
        self._take(session)
        size = view.size + _ENTRY_BYTES * len(view.links)
        self._views[session] = view, size
        self._size += size
        while self._size > self._capacity and len(self._views) > 1:
            self._take(next(iter(self._views)))

    def _take(self, session: str) -> View | None:
        view, size = self._views.pop(session, (None, 0))
        self._size -= size
        return view


def _checked(view: View, head: Head) -> View:
    if view.links and view.links[-1].ref != head.ref:
        raise StoreBehind("Redis holds another history for the session than its turn wrote.")
    return view
