"""The turns of deleted sessions whose workflows may still be open.

Such a workflow finds no record of its turn, as a new one does, and would start it again. A
tombstone holds only ids. It is written before the deletion, and removed once the workflow has closed.
"""

from collections.abc import AsyncIterator, Collection, Sequence

from turnkeep.core.turn.state import TurnRecord
from turnkeep.store.database import Database
from turnkeep.store.index import PAGE
from turnkeep.store.script import Script


class Tombstones:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._key = db.keys.shared + "deleted"
        """Hash: each turn's first run id."""

    async def add(self, records: Sequence[TurnRecord]) -> None:
        if not records:
            return
        script = Script()
        script.allow_when_full(self._key)
        for record in records:
            script.do("HSET", self._key, record.state.id, record.first_run_id)
        await self._db.run(script)

    async def has(self, turn: str, first_run_id: str | None = None) -> bool:
        """Ask this only about a turn that has no record, since a deletion can fail after `add`."""
        found = await self._db.read("HGET", self._key, turn)
        return found is not None and first_run_id in (None, found.decode())

    async def pages(self) -> AsyncIterator[list[str]]:
        cursor = None
        while cursor != 0:
            cursor, page = await self._db.read("HSCAN", self._key, cursor or 0, "COUNT", PAGE)
            yield [turn.decode() for turn in page]

    async def remove(self, turns: Collection[str]) -> None:
        script = Script()
        for turn in turns:
            script.do("HDEL", self._key, turn)
        await self._db.run(script)
