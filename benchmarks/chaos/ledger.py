"""The ledger as the run reads it: indexed on disk, since a long run's would fill memory."""

import json
import sqlite3

from tests.support.processes import Ledger


class IndexedLedger(Ledger):
    def __init__(self, folder):
        super().__init__(folder)
        self._index = sqlite3.connect("")  # a temporary file
        self._index.executescript(
            "CREATE TABLE entries (point, number, line);"
            "CREATE INDEX by_point ON entries (point);"
            "CREATE INDEX by_order ON entries (number);"
        )

    def close(self):
        self._index.close()

    def entries(self, point):
        """An iterator, oldest first."""
        return self._select("point", point)

    def story(self, order, *points):
        """An order's entries, oldest first: all of them, or those of `points`."""
        return [e for e in self._select("number", order) if not points or e["point"] in points]

    def count(self, point):
        return sum(1 for _ in self.entries(point))

    def _select(self, column, value):
        self._catch_up()
        query = f"SELECT line FROM entries WHERE {column} = ? ORDER BY rowid"
        return (json.loads(line) for (line,) in self._index.execute(query, [value]))

    def _catch_up(self):
        with self._path.open("rb") as file, self._index:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                entry = json.loads(line)
                row = entry["point"], entry.get("order"), line
                self._index.execute("INSERT INTO entries VALUES (?, ?, ?)", row)
                self._read += len(line)
