"""The index of audit records, in the order that they were stored. The records are read off asks."""

from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import timedelta

from turnkeep.clock import now
from turnkeep.core.asks import audit
from turnkeep.core.asks.audit import AuditRecord
from turnkeep.core.asks.models import Ask
from turnkeep.core.ids import session_hash
from turnkeep.store.database import Database
from turnkeep.store.script import Script

_PAGE = 200
# An entry is added before its record. For this long, a reader waits for it rather than pass it.
_IN_FLIGHT = timedelta(seconds=10)


def members_of(ask: Ask) -> list[str]:
    hashed = session_hash(ask.session)
    return [f"{audit.position_of(record.id)}:{hashed}" for record in audit.records_of(ask)]


class AuditIndex:
    def __init__(self, db: Database, key: str) -> None:
        self._db = db
        self._key = key

    async def add(self, asks: Sequence[Ask]) -> list[Ask]:
        """Call this before storing the asks, and store those that it returns."""
        at = now()
        timed = [audit.with_new_records_timed(ask, at) for ask in asks]
        await self._index(timed)
        return timed

    async def _index(self, asks: Iterable[Ask]) -> None:
        script = Script()
        for ask in asks:
            for member in members_of(ask):
                script.do("ZADD", self._key, 0, member)
        await self._db.run(script)

    async def backfill(self, every_ask: AsyncIterator[Ask]) -> None:
        """Index what 0.1.0 stored, the first time that this is called for an app."""
        if await self._db.read("HGET", self._db.keys.about, "audit"):
            return
        page: list[Ask] = []
        async for ask in every_ask:
            page.append(ask)
            if len(page) == _PAGE:
                await self._index(page)
                page = []
        await self._index(page)
        script = Script()
        script.do("HSET", self._db.keys.about, "audit", 1)
        await self._db.run(script)

    async def after(self, position: str, *, reverse: bool = False) -> AsyncIterator[AuditRecord]:
        # ";" sorts after the ":" that ends a position.
        command, start, end = ("ZRANGEBYLEX", f"({position};" if position else "-", "+")
        if reverse:
            command, start, end = ("ZREVRANGEBYLEX", f"({position}" if position else "+", "-")
        while members := await self._db.read(command, self._key, start, end, "LIMIT", 0, _PAGE):
            entries = [member.decode().split(":") for member in members]
            values = await self._db.read_many(
                [
                    ("HGET", self._db.keys.at(hashed).asks, at.split(".")[1])
                    for at, hashed in entries
                ]
            )
            for (at, hashed), value in zip(entries, values, strict=True):
                records = None
                async with self._db.unreadable.listing(hashed):
                    records = audit.records_of(self._db.unpack(Ask, value)) if value else []
                if records is None:
                    continue
                found = [record for record in records if audit.position_of(record.id) == at]
                if found:
                    yield found[0]
                elif len(records) > int(at.rpartition(".")[2]) or not value:
                    await self._drop(f"{at}:{hashed}")  # a write was repeated, or the ask deleted
                elif not reverse and now() - audit.time_of(at) < _IN_FLIGHT:
                    return
            start = f"({members[-1].decode()}"

    async def _drop(self, member: str) -> None:
        script = Script()
        script.do("ZREM", self._key, member)
        await self._db.run(script)
