"""Gives a session an outside event, and wakes the turns that wait for it."""

from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from turnkeep.clock import now
from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.ids import check_id
from turnkeep.core.limits import MAX_NOTIFICATION_BYTES, check_size
from turnkeep.core.turn import protocol
from turnkeep.core.turn.waits import Notification
from turnkeep.core.wire import canonical, check_depth
from turnkeep.service.backend import Backend


async def notify(
    backend: Backend, session: str, name: str, data: Any, key: str | None, *, failed: bool = False
) -> None:
    check_id(name, "event name")
    if key is not None:
        check_id(key, "key")
    try:
        check_depth(data)
        size = len(canonical(data := to_jsonable_python(data)).encode())
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"An event's data must fit in JSON: {error}.") from None
    check_size("The event's data", size, MAX_NOTIFICATION_BYTES, "Send an id, not the record.")
    notice = Notification(name=name, data=data, at=now(), failed=failed)
    for turn in await backend.store.notifications.add(session, notice, key):
        # The event is safe in Redis, and the sweep wakes a turn that this does not.
        with suppress(Unavailable):
            await backend.temporal.signal(turn, protocol.WAKE)
