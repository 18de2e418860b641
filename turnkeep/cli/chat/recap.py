"""The end of a session, which `chat` shows when it opens one again."""

from typing import TYPE_CHECKING

from rich.console import Group

from turnkeep.cli.render.text import line
from turnkeep.cli.render.transcript import is_request, transcript
from turnkeep.core.messages import Message
from turnkeep.core.session.chain import messages_of
from turnkeep.core.turn.state import SessionInfo

if TYPE_CHECKING:
    from turnkeep.store import Store

_REQUESTS = 3
_PAGE = 100


async def recap(store: "Store", info: SessionInfo) -> Group | None:
    """The user's last few messages, with all that follows them. It reads no further back."""
    messages: list[Message] = []
    for last in range(info.entries, 0, -_PAGE):
        links = await store.chains.read(info.id, max(1, last - _PAGE + 1), last)
        # The open turn is shown as it is followed.
        past = [link for link in links if not info.open_turn or link.entry.turn != info.open_turn]
        messages[:0] = messages_of(past)
        starts = [at for at, message in enumerate(messages) if is_request(message)]
        if len(starts) > _REQUESTS:
            recent = transcript(messages[starts[-_REQUESTS] :], more="/transcript")
            return Group(line(("… earlier exchanges left out", "dim")), line(), recent)
    return transcript(messages, more="/transcript") if messages else None
