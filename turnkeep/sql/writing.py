"""Stores rows. Storing the same ones again changes nothing."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Table, delete, exists, func, or_, select, update

from turnkeep.core.asks.audit import position_of
from turnkeep.core.ids import root_hash, root_of, session_hash, tenant_of
from turnkeep.core.reports.rows import DecisionRow, Deletion, TurnRows, TurnSpend
from turnkeep.core.text import clip
from turnkeep.core.wire import JsonObject, canonical, digest
from turnkeep.sql import tables as t
from turnkeep.sql.connection import Transaction

SPANS = {"day": {"hour": 0}, "hour": {}}
"""The periods that usage is also summed over, longest first, each with what sets its start."""
_NAME_CHARS = 200


def start_of(span: str, at: datetime) -> datetime:
    return at.astimezone(UTC).replace(minute=0, second=0, microsecond=0, **SPANS[span])  # type: ignore[arg-type]


def tag_hash(kind: str, name: str, value: str = "") -> str:
    return digest(kind, name, value)


class RowWriter:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._db = tx.db

    async def last_revs(self, keys: Sequence[str]) -> dict[str, int]:
        """By a turn's key, the last entry that its rows cover."""
        query = select(t.turns.c.key, t.turns.c.last_rev).where(
            t.turns.c.app == self._db.app, t.turns.c.key.in_(keys)
        )
        return {row.key: row.last_rev for row in await self._tx.run(query)} if keys else {}

    async def add_turns(self, turns: Sequence[TurnRows]) -> None:
        await self.add_sessions(root_of(turn.state.session) for turn in turns)
        await self._insert(t.turns, map(self._turn, turns), replacing=True)
        await self._insert(t.steps, (row for turn in turns for row in _steps(turn)))
        await self._insert(t.tags, (row for turn in turns for row in self._tags(turn)))
        await self._add_spend([(turn.spend, root_hash(turn.state.session)) for turn in turns])

    async def add_sessions(self, sessions: Iterable[str]) -> None:
        rows = (
            {
                "root": root_hash(session),
                "tenant_hash": digest(tenant_of(session)),
                # Prefixes are matched on this, so it is exact or else left out.
                "session": None if "\0" in session else session,
                "sealed": self._seal(session),
            }
            for session in set(sessions)
        )
        await self._insert(t.sessions, rows)

    async def add_decisions(self, decisions: Sequence[DecisionRow]) -> None:
        await self.add_sessions(root_of(each.record.session) for each in decisions)
        await self._insert(t.decisions, map(self._decision, decisions))

    async def apply_deletion(self, root: str, deletion: Deletion) -> None:
        """Remove a session. Its usage stays, with the labels of the turns that had any."""
        await self._add_spend([(spend, None) for spend in deletion.spend])
        run, app = self._tx.run, self._db.app
        keys = select(t.turns.c.key).where(self._of(t.turns, root))
        has_usage = exists().where(t.usage.c.app == app, t.usage.c.turn == t.tags.c.turn)
        unneeded = or_(t.tags.c.kind != "label", ~has_usage)
        await run(delete(t.tags).where(t.tags.c.app == app, t.tags.c.turn.in_(keys), unneeded))
        await run(delete(t.steps).where(t.steps.c.app == app, t.steps.c.turn.in_(keys)))
        await run(update(t.usage).where(self._of(t.usage, root)).values(root=None))
        gone = [t.turns, t.archives]
        if deletion.keep_audit_until:
            await self.add_decisions(deletion.decisions)
            new = self._of(t.decisions, root), t.decisions.c.keep_until.is_(None)
            kept = {"keep_until": deletion.keep_audit_until, "only_here": True}
            await run(update(t.decisions).where(*new).values(kept))
        else:
            gone.append(t.decisions)
        for table in gone:
            await run(delete(table).where(self._of(table, root)))
        await self._drop_if_unused([root])

    async def drop_expired_audit(self, now: datetime) -> None:
        expired = t.decisions.c.app == self._db.app, t.decisions.c.keep_until <= now
        rows = await self._tx.run(delete(t.decisions).where(*expired).returning(t.decisions.c.root))
        await self._drop_if_unused({row.root for row in rows})

    async def _drop_if_unused(self, roots: Iterable[str]) -> None:
        for root in roots:
            unused = (~exists().where(self._of(each, root)) for each in (t.turns, t.decisions))
            await self._tx.run(delete(t.sessions).where(self._of(t.sessions, root), *unused))

    async def counts(self, root: str) -> tuple[int, int]:
        """How many ended turns a session has, and how many audit records."""
        turns = self._of(t.turns, root), t.turns.c.ended_at.is_not(None)
        decisions = self._of(t.decisions, root), t.decisions.c.keep_until.is_(None)
        counts = (
            select(func.count()).where(*each).scalar_subquery() for each in (turns, decisions)
        )
        (row,) = await self._tx.run(select(*counts))
        return row[0], row[1]

    async def set_only_here(self, root: str) -> None:
        """Mark the session's audit records as listed only here. Redis's index is about to drop them."""
        statement = update(t.decisions).where(self._of(t.decisions, root))
        await self._tx.run(statement.values(only_here=True))

    def _of(self, table: Table, root: str) -> ColumnElement[bool]:
        return (table.c.app == self._db.app) & (table.c.root == root)

    async def _add_spend(self, spends: Sequence[tuple[TurnSpend, str | None]]) -> None:
        tenants = {spend.tenant for spend, _ in spends}
        await self._insert(t.tenants, ({**_tenant(n), "sealed": self._seal(n)} for n in tenants))
        labels = (
            self._tag(spend.turn_key, "label", name, value)
            for spend, _ in spends
            for name, value in spend.labels.items()
        )
        await self._insert(t.tags, labels)
        rows = self._stored(t.usage, (row for each in spends for row in _usage(*each)))
        statement = self._tx.insert(t.usage).on_conflict_do_nothing().returning(*t.usage.c)
        # Only the rows that are new count toward the totals.
        await self._add_to_totals([row._asdict() for row in await self._tx.run(statement, rows)])

    async def _add_to_totals(self, rows: Sequence[JsonObject]) -> None:
        table, totals = t.usage_totals, dict[tuple[Any, ...], JsonObject]()
        for row in rows:
            for span in SPANS:
                new = {name: row.get(name) for name in table.c.keys()}  # noqa: SIM118
                new |= {"span": span, "at": start_of(span, row["at"])}
                key = tuple(new[column.name] for column in table.primary_key)
                earlier = totals.get(key, {})
                totals[key] = new | {name: row[name] + earlier.get(name, 0) for name in t.USAGE}
        statement = self._tx.insert(table)
        sums = {name: table.c[name] + statement.excluded[name] for name in t.USAGE}
        upsert = statement.on_conflict_do_update(index_elements=table.primary_key, set_=sums)
        await self._tx.run(upsert, list(totals.values()))

    async def _insert(
        self, table: Table, rows: Iterable[JsonObject], *, replacing: bool = False
    ) -> None:
        statement = self._tx.insert(table)
        if replacing:
            new = {c.name: statement.excluded[c.name] for c in table.c if not c.primary_key}
            statement = statement.on_conflict_do_update(index_elements=table.primary_key, set_=new)
        else:
            statement = statement.on_conflict_do_nothing()
        await self._tx.run(statement, self._stored(table, rows))

    def _stored(self, table: Table, rows: Iterable[JsonObject]) -> list[JsonObject]:
        hidden = {c.name: None for c in table.c if self._db.cipher.enabled and c.info.get("plain")}
        return [{**row, **hidden, "app": self._db.app} for row in rows]

    def _seal(self, text: str) -> str:
        return self._db.seal(canonical(text).encode())

    def _turn(self, turn: TurnRows) -> JsonObject:
        state = turn.state
        copied = "id", "session", "parent", "agent", "status", "error_code"
        return {
            **{name: getattr(state, name) for name in copied},
            **{name: getattr(state, name) for name in ("created_at", "started_at", "ended_at")},
            **_tenant(turn.spend.tenant),
            "key": turn.key,
            "root": root_hash(state.session),
            "session_hash": session_hash(state.session),
            "sender": state.by,
            "last_rev": turn.last_rev,
            "search": turn.text,
            "sealed": self._db.seal(state.encode()),
        }

    def _tags(self, turn: TurnRows) -> list[JsonObject]:
        steps = turn.steps.values()
        names = {("agent", turn.state.agent), *(("agent", step.agent) for step in steps)}
        names |= {("tool", step.tool) for step in steps}
        return [self._tag(turn.key, kind, name) for kind, name in names if name]

    def _tag(self, turn: str, kind: str, name: str, value: str = "") -> JsonObject:
        return {
            "hash": tag_hash(kind, name, value),
            "turn": turn,
            "kind": kind,
            "name_hash": digest(kind, name),
            "name": clip(name, _NAME_CHARS),
            "value": value,
            "sealed": self._seal(value),
        }

    def _decision(self, row: DecisionRow) -> JsonObject:
        record = row.record
        return {
            **{
                name: getattr(record, name)
                for name in ("ask", "session", "verdict", "agent", "tool")
            },
            **_tenant(tenant_of(record.session)),
            "position": position_of(record.id),
            "root": root_hash(record.session),
            "turn_id": record.turn,
            "at": record.at or record.opened_at,
            "person": record.by,
            "person_hash": record.by and digest(record.by),
            "waited": row.waited,
            "only_here": False,
            "sealed": self._db.seal(record.encode()),
        }


def _tenant(name: str) -> JsonObject:
    return {"tenant_hash": digest(name), "tenant": name}


def _steps(turn: TurnRows) -> Iterable[JsonObject]:
    for rev, step in turn.steps.items():
        copied = step.model_dump(include={"agent", "status", "started_at", "ended_at"})
        kind = "flow" if step.is_flow else step.kind
        # A model can name a tool anything.
        tool = step.tool and clip(step.tool, _NAME_CHARS)
        yield {**copied, "turn": turn.key, "rev": rev, "kind": kind, "tool": tool}


def _usage(spend: TurnSpend, root: str | None) -> Iterable[JsonObject]:
    for charge in spend.charges:
        yield {
            **charge.model_dump(include={"id", "kind", "agent", "at"}),
            **charge.usage.model_dump(),
            **_tenant(spend.tenant),
            "turn": spend.turn_key,
            "root": root,
            "model": clip(charge.model, _NAME_CHARS),
            "day": charge.at.astimezone(UTC).date().isoformat(),
        }
