"""All that turnkeep keeps in SQLite or Postgres. It is slow to import, so it is imported on first use.

Other packages import only this module, so tables and queries stay inside the package.
"""

from turnkeep.sql.archives import Archives
from turnkeep.sql.connection import Connection, Transaction
from turnkeep.sql.listing import Listing
from turnkeep.sql.resealing import reseal
from turnkeep.sql.totals import Totals
from turnkeep.sql.writing import RowWriter
from turnkeep.store import Cipher, Unreadable

__all__ = ["RowWriter", "Sql", "Transaction"]


class Sql:
    def __init__(self, url: str | None, app: str, cipher: Cipher, unreadable: Unreadable) -> None:
        """With no `url` it is in memory, for a report on an app that has no database."""
        self.connection = connection = Connection(url, app, cipher)
        self.archives = Archives(connection)
        self.listing = Listing(connection, unreadable)
        self.totals = Totals(connection, unreadable)

    writer = RowWriter

    async def reseal(self) -> int:
        return await reseal(self.connection)
