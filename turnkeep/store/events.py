"""Each turn's event stream. A sub-agent's events are copied to the turns above it as written."""

import re
import secrets
from collections.abc import Sequence

from turnkeep.core.errors import InvalidInput
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.state import Event
from turnkeep.store.database import Database
from turnkeep.store.script import Script, differs, equals

_PAGE = 500
# Renamed in a parent's stream, so that it has only one `turn.started` and one `turn.ended`.
_IN_A_PARENT = {"turn.started": "subagent.started", "turn.ended": "subagent.ended"}


def check_cursor(after: str | None) -> None:
    if after and not re.fullmatch(r"[0-9]{1,18}-[0-9]{1,18}", after):
        raise InvalidInput(f"{after!r} is not an event's id. Pass the id of the last one read.")


class Events:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, script: Script, turn: str, request: Request, events: Sequence[Event]) -> None:
        if not events:
            return
        self._append(script, self._db.keys.session(request.session).turn(turn).events, events)
        for parent in request.parents:
            keys = self._db.keys.session(parent.session).turn(parent.turn)
            copies = [
                Event(type=_IN_A_PARENT.get(e.type, e.type), data={**e.data, "subagent": turn})
                for e in events
            ]
            with script.when(equals(1, "HEXISTS", keys.journal, "request")):
                self._append(script, keys.events, copies)

    async def add_if_open(self, turn: str, request: Request, events: Sequence[Event]) -> None:
        """For events that change nothing, and so need no claim on the journal."""
        journal = self._db.keys.session(request.session).turn(turn).journal
        op, script = secrets.token_hex(8), Script()
        with (
            script.when(equals(1, "HEXISTS", journal, "request")),
            script.when(differs(op, "HGET", journal, "events-op")),
        ):
            script.do("HSET", journal, "events-op", op)
            self.add(script, turn, request, events)
        await self._db.run(script)

    def _append(self, script: Script, key: str, events: Sequence[Event]) -> None:
        for event in events:
            script.do("XADD", key, "*", "e", self._db.pack(event))
        script.publish(key)

    async def read(self, session: str, turn: str, after: str | None) -> list[Event]:
        check_cursor(after)
        key = self._db.keys.session(session).turn(turn).events
        entries = await self._db.read(
            "XRANGE", key, f"({after}" if after else "-", "+", "COUNT", _PAGE
        )
        return [
            self._db.unpack(Event, fields[b"e"]).replace(id=id_.decode()) for id_, fields in entries
        ]

    async def expired(self, session: str, turn: str) -> bool:
        return not await self._db.read("EXISTS", self._db.keys.session(session).turn(turn).events)
