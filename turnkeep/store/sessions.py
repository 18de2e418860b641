"""Whole sessions: listing them, and removing every trace of one."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from turnkeep.core.ids import root_hash, session_hash
from turnkeep.core.limits import check_limit
from turnkeep.core.turn.state import SessionInfo, TurnRecord, TurnState
from turnkeep.store.chains import Chains
from turnkeep.store.database import Database
from turnkeep.store.inbox import asks_in
from turnkeep.store.index import PAGE, Index
from turnkeep.store.keys import SessionKeys
from turnkeep.store.outbox import Outbox
from turnkeep.store.script import Refused, Script, below, equals, pairs
from turnkeep.store.tombstones import Tombstones

_EXPIRED_AT_ONCE = 5 * PAGE


class Sessions:
    def __init__(
        self, db: Database, index: Index, chains: Chains, tombstones: Tombstones, outbox: Outbox
    ) -> None:
        self._outbox = outbox
        self._db = db
        self._index = index
        self._chains = chains
        self._tombstones = tombstones
        self._passed_over = 0
        """How many of the oldest sessions the next `expire` starts after."""

    async def describe(
        self, sessions: Sequence[str], *, restore: bool = True
    ) -> list[SessionInfo | None]:
        for session in sessions if restore else ():
            await self._db.restore(root_hash(session))
        return await self._describe([session_hash(session) for session in sessions])

    async def _describe(self, hashes: Sequence[str]) -> list[SessionInfo | None]:
        return [self._info(*row) for row in await self._rows(hashes)]

    async def _rows(self, hashes: Sequence[str]) -> list[tuple[Any, ...]]:
        keys = [self._db.keys.at(hashed) for hashed in hashes]
        values = await self._db.read_many(
            [
                command
                for each in keys
                for command in (
                    ("HMGET", each.meta, "id", "used", "head", "turns"),
                    ("HLEN", each.turns),
                    ("LINDEX", each.queue, 0),
                )
            ]
        )
        return list(zip(*[iter(values)] * 3, strict=True))

    def _info(self, meta: list[Any], turns: int, holder: bytes | None) -> SessionInfo | None:
        id_, used, packed, archived_turns = meta
        if not id_:
            return None
        head = self._chains.parse_head(packed)
        return SessionInfo(
            id=self._chains.parse_id(id_),
            agent=head.agent,
            entries=head.rev,
            size=head.size,
            turns=int(archived_turns or turns),
            archived=archived_turns is not None,
            open_turn=holder.decode() if holder else None,
            used_at=datetime.fromtimestamp(float(used), UTC),
        )

    async def recent(
        self, limit: int | None, prefix: str = "", search: str = ""
    ) -> list[SessionInfo]:
        """`search` is text that the id holds, in any case."""
        check_limit(limit)
        search = search.casefold()
        found: dict[str, SessionInfo] = {}
        start = 0
        while limit is None or len(found) < limit:
            hashes = await self._db.read("ZREVRANGE", self._index.sessions, start, start + PAGE - 1)
            if not hashes:
                break
            hashes = [hashed.decode() for hashed in hashes]
            for hashed, row in zip(hashes, await self._rows(hashes), strict=True):
                async with self._db.unreadable.listing(hashed):
                    info = self._info(*row)
                    if info and info.id.startswith(prefix) and search in info.id.casefold():
                        found.setdefault(info.id, info)
            start += PAGE
        return list(found.values())[:limit]

    async def expire(self, before: float, now: float) -> None:
        """Delete a page of the sessions that have been idle since `before`."""
        page = "LIMIT", self._passed_over, _EXPIRED_AT_ONCE
        found = await self._db.read("ZRANGEBYSCORE", self._index.sessions, "-inf", before, *page)
        left = len(found)
        for hashed in (member.decode() for member in found):
            with self._db.unreadable.passing_over(hashed):
                if await self._delete(hashed, idle_since=before) is None:
                    (info,) = await self._describe([hashed])
                    used = info.used_at.timestamp() if info and not info.open_turn else now
                    used = used if used > before else now  # It has a delayed turn or a schedule.
                    await self._index.touch(hashed, used)
                left -= 1
        self._passed_over = self._passed_over + left if len(found) == _EXPIRED_AT_ONCE else 0

    async def delete(self, session: str) -> list[str] | None:
        """Returns the turns that now have tombstones, or None if the session is in use."""
        return await self._delete(session_hash(session))

    async def _delete(self, hashed: str, idle_since: float | None = None) -> list[str] | None:
        db, root, script = self._db, self._db.keys.at(hashed), Script()
        script.read("meta", "HGETALL", root.meta)
        script.read("queued", "LLEN", root.queue)
        script.read("delayed", "SCARD", root.delayed)
        script.read("scheduled", "HLEN", root.schedules)
        script.read("subs", "SMEMBERS", root.subs)
        read = await db.run(script)
        meta = pairs(read["meta"])
        used = meta.get("used", b"")
        awaited = read["delayed"] or read["scheduled"]
        in_use = idle_since is not None and (awaited or float(used or 0) > idle_since)
        if read["queued"] or in_use:
            return None
        subs = [member.decode().split(":", 1) for member in read["subs"]]
        family = [root, *(db.keys.at(sub) for sub, _ in subs)]
        *hashes, ask_fields = await db.read_many(
            [*(("HVALS", keys.turns) for keys in family), ("HGETALL", root.asks)]
        )
        records = [db.unpack(TurnRecord, value) for values in hashes for value in values]
        asks = asks_in(db, ask_fields)
        unended = await self._index.unended(hashed)
        await self._tombstones.add(records)
        deletion = await self._outbox.deletion_of(hashed, await self._keep_audit_until(idle_since))

        script = Script()
        for keys in family:
            script.require("busy", below(1, "LLEN", keys.queue))
        if idle_since is not None:
            script.require("scheduled", below(1, "HLEN", root.schedules))
        with script.when(equals(1, "EXISTS", root.meta)):
            script.require("used", equals(used, "HGET", root.meta, "used"))
            # An archived session is deleted where it is, unless it has moved since it was read.
            for name in "archived", "todos":
                script.require("again", equals(meta.get(name, ""), "HGET", root.meta, name))
            script.require("again", equals(len(subs), "SCARD", root.subs))
        turns = [db.keys.session(r.state.session).turn(r.state.id) for r in records]
        turns += [db.keys.at(sub).turn(child) for sub, child in subs]
        turns += [db.keys.at(entry.session_hash).turn(entry.id) for entry in unended]
        unlinked = [*(key for keys in family for key in keys.own), *root.shared, root.schedules]
        for key in unlinked + [key for turn in turns for key in (turn.journal, turn.events)]:
            script.do("UNLINK", key)
        for name, value in deletion.items():
            script.do("HSET", root.deleted, name, value)
        try:
            async with self._outbox.hinting(root):
                await db.run(script)
        except Refused as refusal:
            return await self._delete(hashed, idle_since) if refusal.label == "again" else None
        await self._index.forget([*(record.state for record in records), *asks], unended)
        await self._unlist(root)
        # A turn that arrived meanwhile added its index entries before `forget` removed them.
        for value in await db.read("HVALS", root.turns):
            await self._index.add_turn(db.unpack(TurnRecord, value).state)
        return [record.state.id for record in records]

    async def _keep_audit_until(self, idle_since: float | None) -> datetime | None:
        if idle_since is None or not (ttl := self._db.settings.audit_ttl):
            return None
        await self._index.set_partial()
        return datetime.now(UTC) + timedelta(seconds=ttl)

    async def forget_send(self, turn: TurnState) -> None:
        """Remove what a send wrote ahead of a turn that has no record, and will never have one."""
        keys, script = self._db.keys.session(turn.session), Script()
        with script.when(equals(0, "HEXISTS", keys.turns, turn.id)):
            script.do("UNLINK", keys.turn(turn.id).journal)
        await self._db.run(script)
        await self._index.forget([turn], {})
        await self._unlist(keys)

    async def _unlist(self, keys: SessionKeys) -> None:
        """Remove the session from the lists, then put it back if it exists.

        In that order, since a turn may arrive meanwhile.
        """
        await self._index.unlist(keys.hashed)
        if used := await self._db.read("HGET", keys.meta, "used"):
            await self._index.touch(keys.hashed, float(used))
