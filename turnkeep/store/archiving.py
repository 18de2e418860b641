"""Moves an idle session out of Redis, and back.

An archived session leaves a stub: its meta hash, with the version of its copy in `archived`. Every
script on the session is refused while that field is set. So a restore may take many writes, and
remove the field last.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from turnkeep.clock import now
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import StoreBehind
from turnkeep.core.session.chain import Head
from turnkeep.core.turn.state import TurnRecord
from turnkeep.core.wire import Wire
from turnkeep.store.archive import Archive, SessionCopy
from turnkeep.store.chains import REF_CHARS, Chains
from turnkeep.store.database import Database
from turnkeep.store.encryption import is_content
from turnkeep.store.inbox import asks_in
from turnkeep.store.index import Index
from turnkeep.store.keys import SessionKeys
from turnkeep.store.notifications import KEYS_KEPT
from turnkeep.store.script import Arg, Condition, Refused, Script, below, equals, pairs

FORMAT = 2
"""The data format of an app that has stubs, which release 0.1.0 would take for damaged sessions."""

_PART_BYTES = 2**20
# Lua can pass only so many arguments to a command.
_PART_VALUES = 1000
_OWN_HASHES = "meta", "turns", "passes"
_SHARED_HASHES = "asks", "notifications"
_STUB_FIELDS = "id", "used", "archiving"


class _Value(Wire):
    session_hash: str
    key: str
    """An attribute of `SessionKeys`."""
    name: str
    """A hash's field, a set's member, or an entry's position."""
    value: str = ""


class _Part(Wire):
    values: list[_Value]


@dataclass(frozen=True)
class IdleSession:
    """A session as it was read, and the conditions that hold for as long as it stays so."""

    id: str
    used: float
    family: list[SessionKeys]
    """Its own keys, then its sub-agents'."""
    head: Head
    records: list[TurnRecord]
    asks: list[Ask]
    copy: SessionCopy
    unchanged: list[Condition]


class Archiving:
    def __init__(self, db: Database, index: Index, chains: Chains, archive: Archive) -> None:
        self._db = db
        self._index = index
        self._chains = chains
        self._archive = archive

    async def take_candidate(self, idle_since: float) -> tuple[str, int] | None:
        """The hash of the longest-idle session, and its new score in the `resident` index.

        The score is raised to now, so that other workers skip the session.
        """
        key, last = self._index.resident, int(idle_since * 1000)
        while found := await self._db.read("ZRANGEBYSCORE", key, "-inf", last, "LIMIT", 0, 1):
            script, score = Script(), max(int(now().timestamp() * 1000), last + 1)
            script.require("taken", below(last + 1, "ZSCORE", key, found[0]))
            script.do("ZADD", key, "XX", score, found[0])
            with suppress(Refused):
                await self._db.run(script)
                return found[0].decode(), score
        return None

    async def drop_candidate(self, hashed: str, score: int) -> None:
        """Remove a session from `resident`, if it has left Redis and its score is still `score`."""
        used, archived = await self._db.read(
            "HMGET", self._db.keys.at(hashed).meta, "used", "archived"
        )
        if archived or not used:
            script = Script()
            with script.when(equals(score, "ZSCORE", self._index.resident, hashed)):
                script.do("ZREM", self._index.resident, hashed)
            await self._db.run(script)

    async def read(self, hashed: str, idle_since: float) -> IdleSession | None:
        """None unless it is in Redis, and idle. Every entry is checked against its hash."""
        db, root = self._db, self._db.keys.at(hashed)
        meta, *open_turns, subs = await db.read_many(
            [
                ("HGETALL", root.meta),
                ("LLEN", root.queue),
                ("SCARD", root.delayed),
                ("SMEMBERS", root.subs),
            ]
        )
        if any(open_turns) or b"archived" in meta or float(meta.get(b"used", "inf")) > idle_since:
            return None
        sub_hashes = sorted({member.decode().partition(":")[0] for member in subs})
        family = [root, *map(db.keys.at, sub_hashes)]
        # A deletion finds a half-restored sub-agent's keys through these, so they come first.
        values = [_Value(session_hash=hashed, key="subs", name=each.decode()) for each in subs]
        unchanged = [equals(len(subs), "SCARD", root.subs), equals(0, "EXISTS", root.deleted)]
        unchanged.append(equals(meta[b"used"], "HGET", root.meta, "used"))
        records: list[TurnRecord] = []
        asks: list[Ask] = []
        for keys in family:
            hashes = await self._read_into(values, unchanged, keys, is_root=keys is root)
            records += [db.unpack(TurnRecord, each) for each in hashes["turns"].values()]
            asks += asks_in(db, hashes.get("asks", {}))
        return IdleSession(
            id=self._chains.parse_id(meta[b"id"]),
            used=float(meta[b"used"]),
            family=family,
            head=self._chains.parse_head(meta.get(b"head")),
            records=records,
            asks=asks,
            copy=SessionCopy.of(list(_in_parts(values)), now()),
            unchanged=unchanged,
        )

    async def _read_into(
        self, values: list[_Value], unchanged: list[Condition], keys: SessionKeys, *, is_root: bool
    ) -> dict[str, dict[bytes, bytes]]:
        db = self._db

        def add(key: str, name: bytes, value: bytes) -> None:
            text = {"name": name.decode(), "value": value.decode()}
            values.append(_Value(session_hash=keys.hashed, key=key, **text))

        # The meta hash is read first, so a later change fails the conditions that are made from it.
        names = (*_OWN_HASHES, *_SHARED_HASHES) if is_root else _OWN_HASHES
        hashes = {name: await db.read("HGETALL", getattr(keys, name)) for name in names}
        for key, fields in hashes.items():
            for name, value in fields.items():
                if not (is_root and key == "meta" and name.decode() in _STUB_FIELDS):
                    add(key, name, db.cipher.decrypt(value))
            if key != "meta":
                unchanged.append(equals(len(fields), "HLEN", getattr(keys, key)))
        for key in ("order", "notified") if is_root else ("order",):
            flat = await db.read("ZRANGEBYSCORE", getattr(keys, key), "-inf", "+inf", "WITHSCORES")
            for member, score in pairs(flat).items():
                add(key, member.encode(), score)
            unchanged.append(equals(len(flat) // 2, "ZCARD", getattr(keys, key)))
        meta = hashes["meta"]
        last = self._chains.parse_head(meta.get(b"head")).rev
        for position, link in enumerate(await self._chains.copy_at(keys, last)):
            add("chain", b"%d" % position, link.ref.encode() + link.data)
        for name in b"tip", b"used", b"todos":
            unchanged.append(equals(meta.get(name, ""), "HGET", keys.meta, name))
        unchanged += [equals(0, "EXISTS", key) for key in (keys.queue, keys.delayed)]
        return hashes

    async def versions(self, hashes: Sequence[str]) -> dict[str, str]:
        """For each of these sessions that is archived, the version of the copy that its stub names."""
        found = await self._db.read_many(
            [("HGET", self._db.keys.at(h).meta, "archived") for h in hashes]
        )
        return {hashed: each.decode() for hashed, each in zip(hashes, found, strict=True) if each}

    async def claim(self, idle: IdleSession) -> bool:
        """From now on, only this copy can take the session's place, so any other can be removed."""
        script = _if_unchanged(idle)
        script.do("HSET", idle.family[0].meta, "archiving", idle.copy.version)
        try:
            await self._db.run(script)
        except Refused:
            return False
        return True

    async def replace_with_stub(self, idle: IdleSession) -> bool:
        """Call this once the database has its copy and its rows. False if it has changed."""
        db, root = self._db, idle.family[0]
        await self._index.set_partial("format", FORMAT)
        # Lists and lookups find these in the database from now on, wherever the session is.
        await self._index.forget([*(record.state for record in idle.records), *idle.asks], {})

        script = _if_unchanged(idle)
        script.require("claimed", equals(idle.copy.version, "HGET", root.meta, "archiving"))
        script.require("unsent", equals(0, "EXISTS", root.unsent))
        turns = [db.keys.session(r.state.session).turn(r.state.id) for r in idle.records]
        owned = [key for keys in idle.family for key in keys.own]
        for key in *owned, *root.shared, *(k for t in turns for k in (t.journal, t.events)):
            script.do("UNLINK", key)
        # Redis stores a new hash of short values in half the memory.
        head = idle.head.model_dump_json(include={"rev", "size", "agent"}).encode()
        count = sum(record.state.session == idle.id for record in idle.records)
        self._chains.mark_used(script, idle.id, idle.used)
        # No entry has this tip as its parent, so a worker of 0.1.0 can neither add to nor start it.
        stub = "tip", "archived", "head", db.cipher.encrypt(head), "turns", count
        script.do("HSET", root.meta, "archived", idle.copy.version, *stub)
        try:
            await db.run(script)
        except Refused:
            return False
        return True

    async def restore(self, hashed: str) -> None:
        """Bring a session back to Redis. Another restore, a deletion or a new archiving stops this."""
        db, root = self._db, self._db.keys.at(hashed)
        if not (version := await db.read("HGET", root.meta, "archived")):
            return
        copy = await self._archive.copy_of(hashed)
        # A newer copy is right too: Redis has then been restored from an older backup.
        if not (copy and copy.version >= version.decode() and copy.is_whole):
            if await db.read("HGET", root.meta, "archived") != version:
                return
            raise StoreBehind(
                "The session is archived, but the database has no whole copy of it. Check "
                "TURNKEEP_DATABASE_URL, or restore the database's newest data."
            )
        await self._list_as_resident(hashed)
        meta: list[_Value] = []
        for number, data in enumerate(copy.parts, 1):
            script, by_key = Script(), dict[tuple[str, str], list[_Value]]()
            script.require("moved", equals(version, "HGET", root.meta, "archived"))
            for value in _Part.model_validate_json(data).values:
                by_key.setdefault((value.session_hash, value.key), []).append(value)
            meta += by_key.pop((hashed, "meta"), [])
            for values in by_key.values():
                self._write(script, values)
            if number == len(copy.parts):
                script.do("HDEL", root.meta, "archived", "turns", "tip", "head")
                if meta:
                    self._write(script, meta)
            try:
                await db.run(script)
            except Refused:
                return
        # Again, since a worker may have seen the stub meanwhile and dropped the first entry.
        await self._list_as_resident(hashed)

    async def _list_as_resident(self, hashed: str) -> None:
        script = Script()
        script.do("ZADD", self._index.resident, int(now().timestamp() * 1000), hashed)
        await self._db.run(script)

    def _write(self, script: Script, values: list[_Value]) -> None:
        """Add the write of `values`, which all belong to one key."""
        first, encrypt = values[0], self._db.cipher.encrypt
        key = getattr(self._db.keys.at(first.session_hash), first.key)
        stored = [(each.name, each.value.encode()) for each in values]
        if first.key == "chain":
            entries = [value[:REF_CHARS] + encrypt(value[REF_CHARS:]) for _, value in stored]
            with script.when(equals(first.name, "LLEN", key)):
                script.do("RPUSH", key, *entries)
        elif first.key == "subs":
            script.do("SADD", key, *(name for name, _ in stored))
        elif first.key in ("order", "notified"):
            script.do("ZADD", key, *_flat((score, name) for name, score in stored))
        else:
            fields = ((name, encrypt(v) if is_content(v) else v) for name, v in stored)
            script.do("HSET", key, *_flat(fields))
        if first.key in ("notifications", "notified"):
            script.do("EXPIRE", key, int(KEYS_KEPT.total_seconds()))


def _if_unchanged(idle: IdleSession) -> Script:
    script = Script()
    script.require("archived already", equals(0, "HEXISTS", idle.family[0].meta, "archived"))
    for condition in idle.unchanged:
        script.require("changed", condition)
    return script


def _in_parts(values: list[_Value]) -> Iterator[bytes]:
    """Each is restored by one script, and so must not hold Redis for long."""
    start = size = 0
    for end, value in enumerate(values, 1):
        size += len(value.value)
        if size >= _PART_BYTES or end - start == _PART_VALUES or end == len(values):
            yield _Part(values=values[start:end]).encode()
            start, size = end, 0


def _flat(items: Iterator[tuple[Any, Any]]) -> list[Arg]:
    return [each for item in items for each in item]
