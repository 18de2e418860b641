"""Outside events, kept for a session until a wait consumes them."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from turnkeep.core.errors import TooLarge
from turnkeep.core.limits import MAX_NOTIFICATIONS
from turnkeep.core.turn.waits import Notification, TurnWaits, Waiting
from turnkeep.core.wire import digest
from turnkeep.store.database import Database
from turnkeep.store.script import Refused, Script, below, equals, pairs

KEPT = timedelta(days=7)
KEYS_KEPT = timedelta(days=30)
_MOST_KEYS = 10_000


class Notifications:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def add(self, session: str, notice: Notification, key: str | None) -> list[str]:
        """Store it, unless its key was used. Returns the turns that wait for its name."""
        keys, at = self._db.keys.session(session), notice.at.timestamp()
        once = digest(notice.name, key or secrets.token_hex())
        # Sorted, the ids of one name are in the order sent.
        id_ = f"{_prefix(notice.name)}{int(at * 1e6):017d}:{once[:8]}"
        script = self._db.script_on(keys)
        with script.when(equals("", "ZSCORE", keys.notified, once)):
            script.require("full", below(MAX_NOTIFICATIONS, "HLEN", keys.notifications))
            script.do("HSET", keys.notifications, id_, self._db.pack(notice.replace(id=id_)))
            script.do("ZADD", keys.notified, at, once)
            script.do("ZREMRANGEBYSCORE", keys.notified, "-inf", at - KEYS_KEPT.total_seconds())
            script.do("ZREMRANGEBYRANK", keys.notified, 0, -_MOST_KEYS - 1)
            # The session may never exist, and then nothing else would remove these.
            for name in keys.notifications, keys.notified:
                script.do("EXPIRE", name, int(KEYS_KEPT.total_seconds()))
        script.read("waits", "HGETALL", keys.waits)
        try:
            read = await self._db.run(script)
        except Refused:
            if await self._drop_old(session, at):
                return await self.add(session, notice, key)
            raise TooLarge(
                f"Session {session!r} has {MAX_NOTIFICATIONS:,} events that no flow has waited for, "
                f"which is the limit. Check their names; each is dropped after {KEPT.days} days."
            ) from None
        turns = [self._db.unpack(TurnWaits, value) for value in pairs(read["waits"]).values()]
        return [each.turn for each in turns if any(w.event == notice.name for w in each.waits)]

    async def _drop_old(self, session: str, now: float) -> bool:
        oldest, script = now - KEPT.total_seconds(), Script()
        if old := [id_ for id_ in await self._ids(session) if _time_of(id_) < oldest]:
            script.do("HDEL", self._db.keys.session(session).notifications, *old)
            await self._db.run(script)
        return bool(old)

    async def _ids(self, session: str) -> list[str]:
        found = await self._db.read("HKEYS", self._db.keys.session(session).notifications)
        return sorted(id_.decode() for id_ in found)

    async def matching(self, session: str, waits: Sequence[Waiting]) -> dict[str, Notification]:
        """By a call's key, the oldest event that its wait may consume: none sent after its timeout."""
        ids, chosen = await self._ids(session), {}
        for wait in waits:
            prefix, first = _prefix(wait.event or ""), (wait.since - KEPT).timestamp()
            last = wait.until.timestamp() if wait.until else float("inf")
            fitting = (i for i in ids if i.startswith(prefix) and first <= _time_of(i) <= last)
            if wait.event is not None and (id_ := next(fitting, None)):
                chosen[wait.call] = id_
                ids.remove(id_)
        if not chosen:
            return {}
        key = self._db.keys.session(session).notifications
        values = await self._db.read("HMGET", key, *chosen.values())
        if None in values:  # Another turn of the session has just consumed it.
            return await self.matching(session, waits)
        return {c: self._db.unpack(Notification, v) for c, v in zip(chosen, values, strict=True)}


def _prefix(name: str) -> str:
    return digest(name) + ":"


def _time_of(id_: str) -> float:
    return int(id_.split(":")[1]) / 1e6
