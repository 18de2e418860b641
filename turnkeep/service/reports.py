"""Reports, and the lists that span Redis and the database.

Every report is made from rows. With no database, the same rows are read from Redis into memory.
"""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from turnkeep.clock import now
from turnkeep.core.asks.audit import AuditRecord, position_of
from turnkeep.core.budgets import Budget, period_of
from turnkeep.core.errors import InvalidInput
from turnkeep.core.ids import is_within, root_hash, session_hash
from turnkeep.core.messages import Usage
from turnkeep.core.reports.queries import AuditQuery, Period, TurnQuery
from turnkeep.core.reports.rows import DecisionRow, TurnRows, decisions_of, key_of
from turnkeep.core.turn.state import ENDINGS, TurnState
from turnkeep.service import outbox
from turnkeep.service.backend import Backend
from turnkeep.store import UNREADABLE

if TYPE_CHECKING:
    from turnkeep.sql import Sql, Transaction

log = logging.getLogger("turnkeep")

T = TypeVar("T")


@dataclass(frozen=True)
class Rows:
    sql: "Sql"
    is_cut: bool = False


@asynccontextmanager
async def rows(
    backend: Backend, period: Period, prefix: str, *, most_in_memory: int | None = None
) -> AsyncIterator[Rows]:
    """Current rows, of at least the turns and asks that were open in the period."""
    if backend.database.is_set or await backend.store.is_partial():
        await outbox.catch_up(backend)
        yield Rows(await backend.database.sql())
        return
    turns, is_cut = await _turns_in_redis(backend, period, prefix, most_in_memory)
    decisions = await _decisions_in_redis(backend, most_in_memory) if most_in_memory else []
    sql = await backend.database.in_memory()

    async def load(tx: "Transaction") -> None:
        await sql.writer(tx).add_turns(turns)
        await sql.writer(tx).add_decisions(decisions)

    try:
        await sql.connection.write(load)
        yield Rows(sql, is_cut)
    finally:
        await sql.connection.close()


async def _turns_in_redis(
    backend: Backend, period: Period, prefix: str, most: int | None
) -> tuple[list[TurnRows], bool]:
    store, found, seen = backend.store, list[TurnRows](), 0
    async for page in store.turns.newest():
        for record in page:
            state = record.state
            if not is_within(state.session, prefix):
                continue
            if most and (seen := seen + 1) > most:
                return found, state.created_at >= period.since
            if state.created_at < period.until and (state.ended_at or period.since) >= period.since:
                try:
                    found.append(await store.outbox.rows(record))
                except UNREADABLE as error:
                    store.unreadable.report(root_hash(state.session), error)
    return found, False


async def _decisions_in_redis(backend: Backend, most: int) -> list[DecisionRow]:
    found: list[DecisionRow] = []
    async for ask in backend.store.inbox.every(reverse=True):
        found += decisions_of(ask)
        if len(found) >= most:
            break
    return found


async def usage(backend: Backend, period: Period, group_by: str, prefix: str) -> dict[str, Usage]:
    if backend.store.marks_rows and not backend.database.is_set:
        log.warning(
            "This leaves out deleted sessions. Set TURNKEEP_DATABASE_URL as the workers do."
        )
    async with rows(backend, period, prefix) as found:
        return await found.sql.totals.usage(period, group_by, prefix)


async def add_earlier_spend(backend: Backend, budget: Budget) -> None:
    """Redis counts a tenant's spend only from when its budget was set."""
    at, tenant = now(), budget.tenant
    period, prefix = Period(*period_of(budget.per, at)), f"{tenant}/" if tenant else ""
    spent = await usage(backend, period, "tenant", prefix)
    await backend.store.budgets.count_at_least(budget, spent.get(tenant, Usage()), at)


async def turn_named(backend: Backend, id_: str) -> TurnState | None:
    """Find the turn that a list's cursor names, without restoring an archived session."""
    if records := await backend.store.turns.find(id_, archived=False):
        return records[0].state
    if not await backend.store.is_partial():
        return None
    return await (await backend.database.sql()).listing.turn(id_)


async def turns(
    backend: Backend, query: TurnQuery, limit: int | None, after: TurnState | None
) -> list[TurnState]:
    store, start = backend.store, key_of(after) if after else ""
    if query.search is not None and (store.cipher.enabled or await store.metadata("key")):
        raise InvalidInput(
            "Text cannot be searched, since the app has TURNKEEP_ENCRYPTION_KEYS and stores it "
            "encrypted. Filter by time, agent, tool or label."
        )
    if query.needs_rows:
        async with rows(backend, query.period, query.prefix) as found:
            pages = _made_current(backend, found.sql.listing.turns(query, start, limit))
            return await _first(
                pages,
                limit,
                lambda state: (
                    query.status in (None, state.status) and is_within(state.session, query.prefix)
                ),
            )
    in_redis = await store.turns.list_states(
        status=query.status,
        session=query.session,
        labels=query.labels,
        limit=limit,
        after=after,
        reverse=query.newest_first,
        prefix=query.prefix,
    )
    # Asked after Redis was read, so that a session that is archived meanwhile is in one of the two.
    if (
        query.session is not None
        or query.status not in (None, *ENDINGS)
        or not await store.is_partial()
    ):
        return in_redis
    await outbox.catch_up(backend, open_turns=False)
    pages = (await backend.database.sql()).listing.turns(query, start, limit, ended_only=True)
    ended = await _first(pages, limit, lambda state: is_within(state.session, query.prefix))
    return _merged(in_redis, ended, key_of, reverse=query.newest_first)[:limit]


async def _made_current(
    backend: Backend, pages: AsyncIterator[list[TurnState]]
) -> AsyncIterator[list[TurnState]]:
    """An open turn's row has no asks and no waits, and may be a step behind."""
    turns = backend.store.turns
    async for page in pages:
        wanted = [(state.id, session_hash(state.session)) for state in page if not state.ended]
        records = list(filter(None, await turns.records(wanted)))
        current = {state.id: state for state in await turns.states(records)}
        yield [current.get(state.id, state) for state in page]


async def audit(
    backend: Backend, query: AuditQuery, limit: int | None, after: str
) -> list[AuditRecord]:
    """`after` is an audit record's position, as `position_of` gives it."""
    store, in_redis = backend.store, list[AuditRecord]()
    from_rows = query.needs_rows and backend.database.is_set
    if not from_rows:
        async for record in store.inbox.records(query.session, after, reverse=query.newest_first):
            if limit is not None and len(in_redis) >= limit:
                break
            in_redis += [record] if query.matches(record) else []
        if not await store.is_partial():
            return in_redis
    await outbox.catch_up(backend, open_turns=from_rows)
    listing = (await backend.database.sql()).listing
    pages = listing.audit(query, after, limit, only_here=not from_rows, now=now())
    in_rows = await _first(pages, limit, query.matches)
    return _merged(
        in_redis, in_rows, lambda record: position_of(record.id) or "", reverse=query.newest_first
    )[:limit]


async def _first(
    pages: AsyncIterator[list[T]], limit: int | None, wanted: Callable[[T], bool]
) -> list[T]:
    found: list[T] = []
    async for page in pages:
        found += filter(wanted, page)
        if limit is not None and len(found) >= limit:
            break
    return found[:limit]


def _merged(
    in_redis: Sequence[T], in_rows: Sequence[T], key: Callable[[T], str], *, reverse: bool = False
) -> list[T]:
    both = {key(each): each for each in (*in_rows, *in_redis)}
    return [both[each] for each in sorted(both, reverse=reverse)]
