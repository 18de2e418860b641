"""Sums and counts over rows: the usage report, and the overview's figures."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Row,
    Select,
    Table,
    and_,
    case,
    distinct,
    func,
    select,
    union_all,
)

from turnkeep.core.ids import ticks
from turnkeep.core.messages import Usage
from turnkeep.core.reports.queries import LABEL, Period
from turnkeep.core.wire import digest
from turnkeep.sql.connection import Connection
from turnkeep.sql.prefixes import is_by_tenant, within
from turnkeep.sql.tables import USAGE, decisions, tags, tenants, turns, usage, usage_totals
from turnkeep.sql.writing import SPANS, start_of
from turnkeep.store import Unreadable


def split(period: Period, spans: Sequence[str]) -> list[tuple[str | None, Period]]:
    """Whole days, then whole hours at their edges, then what is left, whose span is None."""
    if period.since >= period.until:
        return []
    if not spans:
        return [(None, period)]
    span, *shorter = spans
    almost_one = timedelta(**{f"{span}s": 1}, microseconds=-1)
    first, last = start_of(span, period.since + almost_one), start_of(span, period.until)
    if first >= last:
        return split(period, shorter)
    before, after = Period(period.since, first), Period(last, period.until)
    return [*split(before, shorter), (span, Period(first, last)), *split(after, shorter)]


class Totals:
    def __init__(self, db: Connection, unreadable: Unreadable) -> None:
        self._db = db
        self._unreadable = unreadable

    async def usage(self, period: Period, group_by: str, prefix: str) -> dict[str, Usage]:
        confined = await within(self._db, self._unreadable, prefix)
        if group_by.startswith(LABEL):
            named = tags.c.name_hash == digest("label", group_by.removeprefix(LABEL))
            on = and_(tags.c.app == usage.c.app, tags.c.turn == usage.c.turn, named)
            query = select(func.min(tags.c.sealed), *_sums(usage)).select_from(
                usage.outerjoin(tags, on)
            )
            query = query.where(confined(usage), _during(usage, period)).group_by(tags.c.hash)
            return await self._by_sealed_key(query)
        # Totals keep a long period quick, but know no sessions.
        parts = []
        for span, part in split(period, list(SPANS) if is_by_tenant(prefix) else []):
            table = usage_totals if span else usage
            key = table.c["tenant_hash" if group_by == "tenant" else group_by].label("key")
            query = select(key, *_sums(table)).where(confined(table), _during(table, part))
            parts.append((query.where(table.c.span == span) if span else query).group_by(key))
        if not parts:
            return {}
        both = union_all(*parts).subquery()
        if group_by != "tenant":
            query = select(both.c.key, *_sums(both)).group_by(both.c.key)
            return {row[0]: _usage_of(row) for row in await self._db.read(query)}
        on = and_(tenants.c.app == self._db.app, tenants.c.tenant_hash == both.c.key)
        query = select(tenants.c.sealed, *_sums(both)).join_from(both, tenants, on)
        return await self._by_sealed_key(query.group_by(tenants.c.sealed))

    async def _by_sealed_key(self, query: Select[*tuple[Any, ...]]) -> dict[str, Usage]:
        """A key that cannot be decrypted is an error, since a total without it would mislead."""
        found: dict[str, Usage] = {}
        for row in await self._db.read(query):
            key = json.loads(self._db.unseal(row[0])) if row[0] else ""
            found[key] = found.get(key, Usage()) + _usage_of(row)
        return found

    async def ended_turns(
        self, starts: Sequence[datetime], prefix: str
    ) -> list[tuple[int, str, int]]:
        """Counts by the period that they were sent in and by status. Sub-agents are left out."""
        confined = await within(self._db, self._unreadable, prefix)
        rows = select(_bucket(turns.c.created_at, starts), turns.c.status).where(
            confined(turns),
            turns.c.key >= ticks(starts[0]),
            turns.c.parent.is_(None),
            turns.c.ended_at.is_not(None),
        )
        bucket, status = rows.subquery().c
        query = select(bucket, status, func.count()).group_by(bucket, status)
        return [(row[0], row[1], row[2]) for row in await self._db.read(query)]

    async def usage_by_period(self, starts: Sequence[datetime], prefix: str) -> dict[int, Usage]:
        confined = await within(self._db, self._unreadable, prefix)
        rows = select(_bucket(usage.c.at, starts), *(usage.c[name] for name in USAGE))
        each = rows.where(confined(usage), usage.c.at >= starts[0]).subquery()
        query = select(each.c.bucket, *_sums(each)).group_by(each.c.bucket)
        return {row[0]: _usage_of(row) for row in await self._db.read(query)}

    async def usage_by_agent(self, since: datetime, prefix: str) -> list[tuple[str, Usage, int]]:
        """Each with the number of turns in which it used any."""
        confined = await within(self._db, self._unreadable, prefix)
        query = select(usage.c.agent, *_sums(usage), func.count(distinct(usage.c.turn)))
        query = query.where(confined(usage), usage.c.at >= since).group_by(usage.c.agent)
        return [(row[0], _usage_of(row), row[-1]) for row in await self._db.read(query)]

    async def waits(self, since: datetime, prefix: str) -> list[float]:
        """How many seconds each ask had been open, of those that closed since then. In order."""
        confined, waited = await within(self._db, self._unreadable, prefix), decisions.c.waited
        query = select(waited).where(confined(decisions), decisions.c.at >= since, waited >= 0)
        return [row[0] for row in await self._db.read(query.order_by(waited))]


def _during(table: Table, period: Period) -> ColumnElement[bool]:
    return (table.c.at >= period.since) & (table.c.at < period.until)


def _sums(table: Any) -> list[ColumnElement[Any]]:
    return [func.sum(table.c[name]).label(name) for name in USAGE]


def _usage_of(row: Row[*tuple[Any, ...]]) -> Usage:
    return Usage(**{name: getattr(row, name) for name in USAGE})


def _bucket(at: ColumnElement[datetime], starts: Sequence[datetime]) -> ColumnElement[int]:
    earlier = ((at < start, n) for n, start in enumerate(starts[1:]))
    return case(*earlier, else_=len(starts) - 1).label("bucket")
