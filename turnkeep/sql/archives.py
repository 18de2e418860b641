"""The copies of archived sessions. A session has one at most, and it stays after a restore."""

import asyncio
import zlib
from collections.abc import Collection

from sqlalchemy import delete, select

from turnkeep.sql.connection import Connection, Transaction
from turnkeep.sql.tables import archives
from turnkeep.store import SessionCopy


class Archives:
    def __init__(self, db: Connection) -> None:
        self._db = db

    async def replace(self, tx: Transaction, root: str, copy: SessionCopy) -> None:
        about = {"app": self._db.app, "root": root, "version": copy.version}
        await tx.run(
            delete(archives).where(archives.c.app == self._db.app, archives.c.root == root)
        )
        for number, part in enumerate(copy.parts):
            data = self._db.cipher.encrypt(await asyncio.to_thread(zlib.compress, part))
            await tx.run(archives.insert(), [{**about, "part": number, "data": data}])

    async def versions(self, roots: Collection[str]) -> dict[str, str]:
        query = select(archives.c.root, archives.c.version).where(archives.c.app == self._db.app)
        rows = await self._db.read(query.where(archives.c.root.in_(roots), archives.c.part == 0))
        return {row.root: row.version for row in rows}

    async def read(self, root: str) -> SessionCopy | None:
        query = select(archives.c.version, archives.c.data).order_by(archives.c.part)
        query = query.where(archives.c.app == self._db.app, archives.c.root == root)
        rows = await self._db.read(query)
        try:
            parts = [zlib.decompress(self._db.cipher.decrypt(row.data)) for row in rows]
        except zlib.error:
            return None
        return SessionCopy(rows[0].version, parts) if rows else None
