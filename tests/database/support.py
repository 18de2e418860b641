"""Ways to archive a session at once, and to see all that the database holds."""

import time
import zlib

import pytest
from sqlalchemy import select

from tests.support.waiting import eventually
from turnkeep.client import backend_of
from turnkeep.core.ids import session_hash
from turnkeep.service import archiving
from turnkeep.sql.tables import metadata

also_with_none = pytest.mark.parametrize("database", ["sqlite", "postgres", "none"])
on_sqlite = pytest.mark.parametrize("database", ["sqlite"])
on_postgres = pytest.mark.parametrize("database", ["postgres"])


async def archive(tk, session):
    """It is refused while a workflow of the session has yet to close."""
    await eventually(lambda: archiving.archive(backend_of(tk), session_hash(session), time.time()))


async def archived(tk):
    return {info.id for info in await tk.sessions.list() if info.archived}


async def tables(tk):
    """The app's rows, by the name of each table that has any."""
    db, found = (await backend_of(tk).database.sql()).connection, {}
    for name, table in metadata.tables.items():
        if rows := await db.read(select(table).where(table.c.app == tk.app)):
            found[name.removeprefix("turnkeep_")] = [row._asdict() for row in rows]
    return found


async def all_text(tk):
    rows = await tables(tk)
    copies = [row["data"] for row in rows.get("archives", ())]
    return f"{rows} {[zlib.decompress(data) for data in copies if data[0]]}"


async def requests(tk, group_by="tenant", **options):
    return {r.key: r.usage.requests for r in await tk.reports.usage(group_by=group_by, **options)}
