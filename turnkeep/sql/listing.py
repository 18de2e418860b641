"""Lists turns and audit records a page at a time, and finds one by its id."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, Literal, TypeVar

from sqlalchemy import Column, ColumnElement, Select, exists, select

from turnkeep.core.asks.audit import AuditRecord
from turnkeep.core.ids import root_hash, session_hash, ticks
from turnkeep.core.reports.queries import AuditQuery, TurnQuery
from turnkeep.core.reports.rows import folded
from turnkeep.core.turn.state import ENDINGS, TurnState
from turnkeep.core.wire import Wire, digest
from turnkeep.sql.connection import Connection
from turnkeep.sql.prefixes import within
from turnkeep.sql.tables import decisions, tags, turns
from turnkeep.sql.writing import tag_hash
from turnkeep.store import Unreadable

W = TypeVar("W", bound=Wire)

_PAGE = 500
# Each match brings a session back to Redis, and a few show that an id's start is ambiguous.
_MATCHES = 3


class Listing:
    def __init__(self, db: Connection, unreadable: Unreadable) -> None:
        self._db = db
        self._unreadable = unreadable

    async def turns(
        self, query: TurnQuery, after: str, size: int | None, *, ended_only: bool = False
    ) -> AsyncIterator[list[TurnState]]:
        """After the turn whose key is `after`. An open turn is as it was last sent."""
        app, period, key = self._db.app, query.period, turns.c.key
        confined = await within(self._db, self._unreadable, query.prefix)
        where = [confined(turns), key >= ticks(period.since), key < ticks(period.until)]
        if query.status in ENDINGS:
            where.append(turns.c.status == query.status)
        elif query.status:
            where.append(turns.c.status.in_(["queued", "running"]))
        if ended_only:
            where.append(turns.c.ended_at.is_not(None))
        if query.session is not None:
            where.append(turns.c.root == root_hash(query.session))
            where.append(turns.c.session_hash == session_hash(query.session))
        if query.search is not None:
            where.append(turns.c.search.contains(folded(query.search), autoescape=True))
        wanted = [tag_hash("label", *label) for label in query.labels.items()]
        named = ("agent", query.agent), ("tool", query.tool)
        wanted += [tag_hash(kind, name) for kind, name in named if name is not None]
        for each in wanted:
            where.append(exists().where(tags.c.app == app, tags.c.hash == each, tags.c.turn == key))
        async for page in self._pages(TurnState, key, where, after, size, query.newest_first):
            yield page

    async def audit(
        self, query: AuditQuery, after: str, size: int | None, *, only_here: bool, now: datetime
    ) -> AsyncIterator[list[AuditRecord]]:
        """After the position `after`. `only_here`: just those that Redis's index has dropped."""
        c, confined = decisions.c, await within(self._db, self._unreadable, query.prefix)
        where = [confined(decisions), c.at >= query.period.since, c.at < query.period.until]
        where.append(c.keep_until.is_(None) | (c.keep_until > now))
        if only_here:
            where.append(c.only_here)
        if query.session is not None:
            where.append(c.root == root_hash(query.session))
        if query.by is not None:
            where.append(c.person_hash == digest(query.by))
        if query.tool is not None:
            where.append(c.tool == query.tool)
        pages = self._pages(AuditRecord, c.position, where, after, size, query.newest_first)
        async for page in pages:
            yield page

    async def _pages(
        self,
        kind: type[W],
        key: Column[Any],
        where: list[ColumnElement[bool]],
        after: str,
        size: int | None,
        reverse: bool = False,
    ) -> AsyncIterator[list[W]]:
        columns, size = key.table.c, min(size or _PAGE, _PAGE)
        query = select(key, columns.root, columns.sealed).where(*where)
        query = query.order_by(key.desc() if reverse else key)
        while True:
            rest = query.where(key < after if reverse else key > after) if after else query
            rows, page = await self._db.read(rest.limit(size)), []
            for row in rows:
                async with self._unreadable.listing(row.root):
                    page.append(kind.model_validate_json(self._db.unseal(row.sealed)))
            yield page
            if len(rows) < size:
                return
            after, size = rows[-1][0], _PAGE

    async def turn(self, id_: str) -> TurnState | None:
        where = [turns.c.app == self._db.app, turns.c.id == id_]
        return next(iter(await anext(self._pages(TurnState, turns.c.key, where, "", 1))), None)

    async def locate(
        self, kind: Literal["turn", "ask"], id_: str, *, prefix: bool
    ) -> list[tuple[str, str]]:
        name, place = (
            (turns.c.id, turns.c.session_hash)
            if kind == "turn"
            else (decisions.c.ask, decisions.c.root)
        )
        matches = (name >= id_) & (name < id_ + "\U0010ffff") if prefix else name == id_
        query: Select[Any, Any] = select(name, place).where(
            name.table.c.app == self._db.app, matches
        )
        rows = await self._db.read(query.distinct().order_by(name).limit(_MATCHES))
        return [(row[0], row[1]) for row in rows]

    async def has_expired_audit(self, now: datetime) -> bool:
        expired = exists().where(decisions.c.app == self._db.app, decisions.c.keep_until <= now)
        return bool((await self._db.read(select(expired)))[0][0])
