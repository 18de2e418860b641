"""Schedules. Each is kept with its session, so that one script deletes both or queues a firing.

An index across sessions says which schedule a name stands for. A schedule is in force while the
index names it and its session has it.
"""

from turnkeep.core.schedules import ScheduleRef, StoredSchedule
from turnkeep.store.database import Database
from turnkeep.store.script import Script, equals


class Schedules:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._index = db.keys.shared + "schedule-names"
        """Hash: by a name's hash, its schedule's id and session hash."""

    async def named(self, name_hash: str) -> ScheduleRef | None:
        entry = await self._db.read("HGET", self._index, name_hash)
        return ScheduleRef.parse(entry.decode()) if entry else None

    async def read(self, ref: ScheduleRef) -> StoredSchedule | None:
        value = await self._db.read("HGET", self._key(ref), ref.id)
        return self._db.unpack(StoredSchedule, value) if value else None

    async def all(self) -> list[tuple[ScheduleRef, StoredSchedule]]:
        entries = await self._db.read("HVALS", self._index)
        refs = [ScheduleRef.parse(entry.decode()) for entry in entries]
        values = await self._db.read_many([("HGET", self._key(ref), ref.id) for ref in refs])
        found = []
        for ref, value in zip(refs, values, strict=True):
            async with self._db.unreadable.listing(ref.session_hash):
                if value:
                    found.append((ref, self._db.unpack(StoredSchedule, value)))
        return found

    async def of_session(self, session: str) -> list[ScheduleRef]:
        keys = self._db.keys.session(session)
        ids = await self._db.read("HKEYS", keys.schedules)
        return [ScheduleRef(id=id_.decode(), session_hash=keys.hashed) for id_ in ids]

    async def add(
        self, ref: ScheduleRef, schedule: StoredSchedule, *, replacing: ScheduleRef | None
    ) -> bool:
        """False if the name no longer stands for `replacing`. Then `remove` it."""
        script = Script()
        script.do("HSET", self._key(ref), ref.id, self._db.pack(schedule))
        await self._db.run(script)
        script = Script()
        with script.when(equals(_entry(replacing), "HGET", self._index, ref.name_hash)):
            script.do("HSET", self._index, ref.name_hash, _entry(ref))
        script.read("entry", "HGET", self._index, ref.name_hash)
        return bool((await self._db.run(script))["entry"] == _entry(ref))

    async def update(self, ref: ScheduleRef, schedule: StoredSchedule) -> bool:
        """False if it has been removed. An id never comes back."""
        script = Script()
        with script.when(equals(1, "HEXISTS", self._key(ref), ref.id)):
            script.do("HSET", self._key(ref), ref.id, self._db.pack(schedule))
        script.read("kept", "HEXISTS", self._key(ref), ref.id)
        return bool((await self._db.run(script))["kept"])

    async def remove(self, ref: ScheduleRef) -> None:
        script = Script()
        script.do("HDEL", self._key(ref), ref.id)
        await self._db.run(script)
        script = Script()
        with script.when(equals(_entry(ref), "HGET", self._index, ref.name_hash)):
            script.do("HDEL", self._index, ref.name_hash)
        await self._db.run(script)

    def _key(self, ref: ScheduleRef) -> str:
        return self._db.keys.at(ref.session_hash).schedules


def _entry(ref: ScheduleRef | None) -> bytes:
    return ref.member.encode() if ref else b""
