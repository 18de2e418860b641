"""Sessions' chains. An entry is stored once, and checked against its reference on every read."""

import json
import secrets
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar

from turnkeep.core.errors import KeyConflict, SessionBusy, StoreBehind
from turnkeep.core.session.chain import Entry, Head, Link, NewLink, Origin
from turnkeep.core.wire import JsonObject, canonical, digest
from turnkeep.store.database import Database
from turnkeep.store.index import Index
from turnkeep.store.keys import SessionKeys
from turnkeep.store.script import Refused, Script, below, differs, equals

REF_CHARS = 32
_PAGE = 500

L = TypeVar("L", bound=Link)


class Chains:
    def __init__(self, db: Database, index: Index) -> None:
        self._db = db
        self._index = index

    async def head(self, session: str) -> Head:
        keys = self._db.keys.session(session)
        return self.parse_head(await self._db.read_in(keys, "HGET", keys.meta, "head"))

    def parse_id(self, data: bytes) -> str:
        return str(json.loads(self._db.cipher.decrypt(data)))

    def parse_head(self, data: bytes | None) -> Head:
        return self._db.unpack(Head, data) if data else Head()

    async def read(self, session: str, first: int, last: int) -> list[Link]:
        """The entries from revision `first` to `last`, all of them or `StoreBehind`."""
        return await self._read(self._db.keys.session(session), first, last, _link)

    async def visible(self, session: str, head: Head) -> list[Link]:
        """The entries that the model's view is made of."""
        pinned = [link for rev in head.pinned for link in await self.read(session, rev, rev)]
        return pinned + await self.read(session, head.first, head.rev)

    async def state(self, session: str, head: Head) -> tuple[int, JsonObject | None]:
        """The session's state at `head`, and the revision that holds it, or 0."""
        last, size = (head.rev, _PAGE) if head.state_rev is None else (head.state_rev, 1)
        while last > 0:
            for link in reversed(await self.read(session, max(1, last - size + 1), last)):
                if link.entry.state is not None:
                    return link.entry.rev, link.entry.state
            last -= size
        return 0, None

    async def copy(self, session: str, last: int) -> list[NewLink]:
        """Entries with their first bytes, so that a copy keeps their references."""
        return await self.copy_at(self._db.keys.session(session), last)

    async def copy_at(self, keys: SessionKeys, last: int) -> list[NewLink]:
        return await self._read(keys, 1, last, _new_link)

    async def _read(
        self, keys: SessionKeys, first: int, last: int, make: Callable[[str, bytes], L]
    ) -> list[L]:
        decrypt, links = self._db.cipher.decrypt, []
        for start in range(first, last + 1, _PAGE):
            end = min(start + _PAGE - 1, last)
            command = "LRANGE", keys.chain, start - 1, end - 1
            values = await self._db.read(*command)
            if len(values) <= end - start:
                # The session may be archived. A script is slower, but restores it.
                values = await self._db.read_in(keys, *command)
            if len(values) <= end - start:
                raise _missing(start + len(values), "lacks")
            for rev, value in enumerate(values, start):
                data = decrypt(value[REF_CHARS:])
                if not value.startswith((ref := digest(data)).encode()):
                    raise _missing(rev, "has damaged")
                links.append(make(ref, data))
        return links

    async def holds(self, session: str, head: Head) -> bool:
        if not head.rev:
            return True
        value = await self._db.read("LINDEX", self._db.keys.session(session).chain, head.rev - 1)
        return bool(value) and value[:REF_CHARS] == head.ref.encode()

    def extend(
        self, script: Script, keys: SessionKeys, links: Sequence[NewLink], head: Head
    ) -> None:
        """Add the write of `links` to a script that has checked the first one's parent."""
        for start in range(0, len(links), _PAGE):
            page = links[start : start + _PAGE]
            values = [link.ref.encode() + self._db.cipher.encrypt(link.data) for link in page]
            script.do("RPUSH", keys.chain, *values)
        script.do("HSET", keys.meta, "tip", head.ref, "head", self._db.pack(head))

    def mark_used(self, script: Script, session: str, now: float) -> None:
        meta = self._db.keys.session(session).meta
        script.do(
            "HSET", meta, "id", self._db.cipher.encrypt(canonical(session).encode()), "used", now
        )

    async def origin(self, session: str) -> Origin | None:
        keys = self._db.keys.session(session)
        data = await self._db.read_in(keys, "HGET", keys.meta, "forked_from")
        return self._db.unpack(Origin, data) if data else None

    async def create(
        self, session: str, links: Sequence[NewLink], now: float, origin: Origin | None = None
    ) -> None:
        """Start a session with a whole chain."""
        keys = self._db.keys.session(session)
        await self._index.touch(keys.hashed, now)
        op, script = secrets.token_hex(8), self._db.script_on(keys)
        with script.when(differs(op, "HGET", keys.meta, "op")):
            script.require("busy", below(1, "LLEN", keys.queue))
            script.require("used", equals("", "HGET", keys.meta, "tip"))
            self.extend(script, keys, links, reduce(Head.after, links, Head()))
            script.do("HSET", keys.meta, "op", op)
            if origin:
                script.do("HSET", keys.meta, "forked_from", self._db.pack(origin))
            self.mark_used(script, session, now)
        try:
            await self._db.run(script)
        except Refused as refusal:
            if refusal.label == "busy":
                raise SessionBusy(
                    f"Session {session!r} has an open turn. Choose a new id."
                ) from None
            raise KeyConflict(
                f"Session {session!r} already exists. Choose a new id, or delete it first."
            ) from None


def _link(ref: str, data: bytes) -> Link:
    return Link(ref, len(data), Entry.model_validate_json(data))


def _new_link(ref: str, data: bytes) -> NewLink:
    return NewLink(ref, len(data), Entry.model_validate_json(data), data)


def _missing(rev: int, verb: str) -> StoreBehind:
    return StoreBehind(
        f"Redis {verb} entry {rev} of the session. Restore Redis's newest data, or cancel the turn."
    )
