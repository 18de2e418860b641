"""Turns and sessions, listed and looked up."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import TypeVar, get_args

from turnkeep.client.diagnosis import explained
from turnkeep.client.turn import Turn
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidInput, NotFound
from turnkeep.core.limits import check_limit
from turnkeep.core.reports.queries import Period, TurnQuery, check_texts
from turnkeep.core.turn.state import SessionInfo, Status, TurnState
from turnkeep.service import outbox, reports
from turnkeep.service.backend import Backend

Item = TypeVar("Item", Ask, TurnState)


def only(matches: Sequence[Item], prefix: str, what: str) -> Item | None:
    """The one item that an id's start picks out."""
    exact = [item for item in matches if item.id == prefix]
    if not exact and len(matches) > 1:
        some = ", ".join(item.id for item in matches[:3])
        raise InvalidInput(
            f"{prefix!r} is ambiguous: it starts the {what}s {some}. Give more of it."
        )
    return (exact or matches)[0] if matches and prefix else None


class Turns:
    """Every session's turns. It is `Client.turns`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turns = backend.store.turns

    async def list(
        self,
        status: Status | None = None,
        session: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        newest_first: bool = False,
        session_prefix: str = "",
        since: date | None = None,
        until: date | None = None,
        agent: str | None = None,
        tool: str | None = None,
        search: str | None = None,
    ) -> list[TurnState]:
        """Turns, oldest first. `after` is the id of the last one of the page before.

        Args:
            since: with `until`, bounds when they were sent. A date starts at midnight UTC.
            agent: it took a step of the turn, or has the turn now.
            tool: the turn has a result of a call of it, whatever that was.
            search: text that the message or the answer holds, in any case.
        """
        if status is not None and status not in get_args(Status):
            raise InvalidInput(f"{status!r} is not a status. Use: {', '.join(get_args(Status))}.")
        check_limit(limit)
        check_texts(agent=agent, tool=tool, search=search)
        query = TurnQuery(
            status=status,
            session=session,
            labels=labels or {},
            prefix=session_prefix,
            period=Period.of(since, until),
            agent=agent,
            tool=tool,
            search=search or None,
            newest_first=newest_first,
        )
        last = await reports.turn_named(self._backend, after) if after else None
        if after and not last:
            raise NotFound(f"There is no turn {after!r} to list after. Start from the first page.")
        return await explained(
            self._backend, await reports.turns(self._backend, query, limit, last)
        )

    async def find(self, prefix: str) -> Turn:
        """The turn whose id starts so."""
        records = await self._turns.find(prefix, prefix=True)
        found = only([record.state for record in records], prefix, "turn")
        found = found or await Turn(self._backend, prefix).state()
        return Turn(self._backend, found.id, found.session)


class Sessions:
    """The app's sessions. It is `Client.sessions`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._store = backend.store

    async def list(self, limit: int | None = None, *, prefix: str = "") -> list[SessionInfo]:
        """Sessions, the one with the newest turn first."""
        return await self._store.sessions.recent(limit, prefix)

    async def reseal(self) -> int:
        """Encrypt every session with the first key. Returns how many values that changed."""
        count = await self._store.reseal()
        if self._backend.database.is_set or await self._store.metadata("database"):
            await outbox.check_same(self._backend)
            count += await (await self._backend.database.sql()).reseal()
        return count
