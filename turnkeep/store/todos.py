"""A session's todo state: one field of its meta hash."""

from contextlib import suppress

from turnkeep.core.messages import Charge, Usage
from turnkeep.core.todos.items import Todo
from turnkeep.core.todos.passes import PassRequest, TodoState
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.state import Event
from turnkeep.store.database import Database
from turnkeep.store.events import Events
from turnkeep.store.markers import mark_turn
from turnkeep.store.outbox import Outbox
from turnkeep.store.passes import Passes
from turnkeep.store.script import Refused, Script, differs, equals


class TodoLists:
    def __init__(self, db: Database, events: Events, outbox: Outbox) -> None:
        self._outbox = outbox
        self._db = db
        self._events = events

    async def read(self, session: str) -> TodoState:
        keys = self._db.keys.session(session)
        return self._parse(await self._db.read_in(keys, "HGET", keys.meta, "todos"))

    def _parse(self, packed: bytes | None) -> TodoState:
        return self._db.unpack(TodoState, packed) if packed else TodoState()

    async def has_turn(self, pass_request: PassRequest) -> bool:
        """False once the session has been deleted, even if its id is in use again."""
        keys = self._db.keys.session(pass_request.session)
        return bool(await self._db.read_in(keys, "HEXISTS", keys.turns, pass_request.turn))

    async def write(
        self, pass_request: PassRequest, items: list[Todo] | None, charge: Charge | None, at: str
    ) -> None:
        """Record a pass. One that a newer write has overtaken adds only its usage."""
        db, keys = self._db, self._db.keys.session(pass_request.session)
        journal = keys.turn(pass_request.turn).journal
        while await self.has_turn(pass_request):
            packed, request, passes = await db.read_many(
                [
                    ("HGET", keys.meta, "todos"),
                    ("HGET", journal, "request"),
                    ("HGET", keys.passes, pass_request.turn),
                ]
            )
            old, script = self._parse(packed), Script()
            new = old.after(pass_request, items, charge.usage if charge else Usage())
            value = db.pack(new)
            with script.when(differs(value, "HGET", keys.meta, "todos")):
                script.require("deleted", equals(1, "HEXISTS", keys.turns, pass_request.turn))
                script.require("changed", equals(packed or "", "HGET", keys.meta, "todos"))
                script.do("HSET", keys.meta, "todos", value)
                if charge:
                    earlier = db.unpack(Passes, passes).charges if passes else []
                    charges = db.pack(Passes(charges=[*earlier, charge]))
                    script.do("HSET", keys.passes, pass_request.turn, charges)
                    mark_turn(db, script, keys, pass_request.turn)
                if request and new.items != old.items:
                    data = {"todos": [item.model_dump() for item in new.items], "at": at}
                    events = [Event(type="todos.updated", data=data)]
                    with script.when(equals(1, "HEXISTS", journal, "request")):
                        self._events.add(
                            script, pass_request.turn, db.unpack(Request, request), events
                        )
            with suppress(Refused):
                async with self._outbox.hinting(keys):
                    await db.run(script)
                return
