"""What todo passes used, by turn. A pass can end after its turn, so the turn's record cannot hold it."""

from turnkeep.core.messages import Charge, Usage
from turnkeep.core.todos.passes import TodoState
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import Wire
from turnkeep.store.database import Database
from turnkeep.store.index import IndexEntry


class Passes(Wire):
    charges: list[Charge] = []


async def charges_of_passes(db: Database, turn: TurnState) -> list[Charge]:
    """A session's first turn also has all that release 0.1.0 kept only as a sum."""
    keys = db.keys.session(turn.session)
    stored, todos, first = await db.read_many(
        [
            ("HGET", keys.passes, turn.id),
            ("HGET", keys.meta, "todos"),
            ("ZRANGEBYLEX", keys.order, "-", "+", "LIMIT", 0, 1),
        ]
    )
    charges = db.unpack(Passes, stored).charges if stored else []
    if todos and turn.ended_at and first == [IndexEntry.of(turn).member.encode()]:
        state = db.unpack(TodoState, todos)
        if (rest := state.usage - (state.charged or Usage())).requests:
            about = {"id": "todos", "agent": turn.agent or "", "model": ""}
            return [*charges, Charge(**about, kind="todos", at=turn.ended_at, usage=rest)]
    return charges
