"""Confines a query to the app, and to the sessions whose ids start with a prefix."""

import json
from collections.abc import Callable

from sqlalchemy import ColumnElement, Table, bindparam, false, func, or_, select

from turnkeep.core.ids import is_within, root_of, tenant_of
from turnkeep.core.text import storable
from turnkeep.core.wire import digest
from turnkeep.sql.connection import Connection
from turnkeep.sql.tables import sessions
from turnkeep.store import Unreadable

Within = Callable[[Table], ColumnElement[bool]]


def is_by_tenant(prefix: str) -> bool:
    """Whether it covers whole tenants, so that rows which name no session can be matched."""
    tenant = tenant_of(prefix)
    return not prefix or (bool(tenant) and prefix == f"{tenant}/")


async def within(db: Connection, unreadable: Unreadable, prefix: str) -> Within:
    def narrowed(table: Table) -> ColumnElement[bool]:
        of_app = table.c.app == db.app
        return (
            of_app & (table.c.tenant_hash == digest(tenant_of(prefix)))
            if "/" in root_of(prefix)
            else of_app
        )

    if is_by_tenant(prefix):
        return narrowed
    start, hidden = root_of(prefix), []
    # The database cannot match encrypted ids, so those are decrypted and matched in Python.
    query = select(sessions.c.root, sessions.c.sealed).where(sessions.c.session.is_(None))
    for row in await db.read(query.where(narrowed(sessions))):
        async with unreadable.listing(row.root):
            hidden += [row.root] if is_within(json.loads(db.unseal(row.sealed)), start) else []
    is_storable = "\0" not in start and storable(start) == start
    starts = func.substr(sessions.c.session, 1, len(start)) == start if is_storable else false()
    # Written into the statement, since there may be more than a statement can have parameters.
    listed = sessions.c.root.in_(bindparam("hidden", hidden, literal_execute=True, unique=True))
    roots = select(sessions.c.root).where(narrowed(sessions), or_(starts, listed))
    return lambda table: narrowed(table) & table.c.root.in_(roots)
