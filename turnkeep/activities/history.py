"""Sessions kept in a worker's memory. Entries are named by hash, so a copy is never stale."""

from collections import OrderedDict
from collections.abc import Sequence

from turnkeep.core.chain import Head, Link
from turnkeep.core.errors import StoreBehind
from turnkeep.store.chains import Chains


class HistoryCache:
    def __init__(self, chains: Chains, capacity: int) -> None:
        self._chains = chains
        self._capacity = capacity
        self._size = 0
        self._sessions: OrderedDict[str, tuple[list[Link], int]] = OrderedDict()

    async def load(self, session: str, head: Head) -> list[Link]:
        """The chain up to `head`, reading only what is not at hand."""
        known = self._sessions.get(session, ([], 0))[0][: head.rev]
        links = known + await self._chains.read(session, len(known) + 1, head.rev)
        if known and not _joins(links, len(known), head):
            links = await self._chains.read(session, 1, head.rev)
        if links and links[-1].ref != head.ref:
            raise StoreBehind("Redis holds another history for the session than its turn wrote.")
        return links

    def keep(self, session: str, links: Sequence[Link]) -> None:
        self._size -= self._sessions.pop(session, ([], 0))[1]
        size = sum(link.size for link in links)
        self._sessions[session] = list(links), size
        self._size += size
        while self._size > self._capacity and len(self._sessions) > 1:
            self._size -= self._sessions.popitem(last=False)[1][1]


def _joins(links: Sequence[Link], seam: int, head: Head) -> bool:
    after = links[seam].entry.parent if seam < len(links) else head.ref
    return links[seam - 1].ref == after
