"""Rewrites the app's rows under the first key, and empties the columns that hold plain text."""

from functools import partial
from typing import Any

from sqlalchemy import Table, bindparam, or_, select, tuple_, update

from turnkeep.core.errors import Unavailable
from turnkeep.sql.connection import Connection, Transaction, stored_bytes
from turnkeep.sql.tables import archives, metadata
from turnkeep.store import UNREADABLE

_PAGE = 200


async def reseal(db: Connection) -> int:
    """Returns how many rows that changed."""
    count, errors = 0, list[Exception]()
    for table in metadata.tables.values():
        after: tuple[Any, ...] | None = ()
        while after is not None:
            after, changed = await db.write(partial(_page, table, after, errors))
            count += changed
    if errors:
        raise Unavailable(f"Some rows were passed over, and the rest resealed. {errors[0]}")
    return count


async def _page(
    table: Table, after: tuple[Any, ...], errors: list[Exception], tx: Transaction
) -> tuple[tuple[Any, ...] | None, int]:
    """Returns the key to go on after, and the number of rows changed."""
    db, key = tx.db, [column for column in table.primary_key if column.name != "app"]
    plain = [column for column in table.c if column.info.get("plain")]
    content = table.c.data if table is archives else table.c.get("sealed")
    if content is None and not plain:
        return None, 0
    query = select(*key, *([] if content is None else [content])).where(table.c.app == db.app)
    if content is None:
        query = query.where(or_(*(column.is_not(None) for column in plain)))
    if after:
        query = query.where(tuple_(*key) > after)
    rows, changes = await tx.run(query.order_by(*key).limit(8 if table is archives else _PAGE)), []
    for row in rows:
        change = {f"at_{column.name}": value for column, value in zip(key, row, strict=False)}
        if content is not None:
            stored = row[-1] if table is archives else stored_bytes(row[-1])
            if db.cipher.is_current(stored):
                continue
            try:
                data = db.cipher.decrypt(stored)
            except UNREADABLE as error:
                errors.append(error)
                continue
            change[content.name] = db.cipher.encrypt(data) if table is archives else db.seal(data)
        changes.append(change | dict.fromkeys(column.name for column in plain))
    same = (column == bindparam(f"at_{column.name}") for column in key)
    await tx.run(update(table).where(table.c.app == db.app, *same), changes)
    return tuple(rows[-1][: len(key)]) if rows else None, len(changes)
