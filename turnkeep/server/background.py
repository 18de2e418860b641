"""The background to an ask: the request, the steps before it, earlier calls, and its result."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated

from turnkeep.client import Client, backend_of
from turnkeep.client.standing import result_of, standing_of
from turnkeep.clock import now
from turnkeep.core.asks.models import VERDICTS, Ask
from turnkeep.core.asks.standing import Standing
from turnkeep.core.messages import ModelReply, ToolCall, ToolResult, UserMessage
from turnkeep.core.session.chain import Link, messages_of, rev_of
from turnkeep.core.session.edited import edit_of
from turnkeep.core.text import clip
from turnkeep.core.turn.state import PREVIEW_CHARS
from turnkeep.core.wire import Wire, stored_as
from turnkeep.server.entries import TEXT_CHARS, ShownEntry, shown
from turnkeep.server.errors import Forbidden
from turnkeep.server.identity import Identity

_STEPS = 30
_EARLIER_CALLS = 10
_SEARCHED_ENTRIES = 500


class EarlierCall(Wire):
    args: str
    status: str
    result: str
    at: datetime | None
    turn: str | None


class Background(Wire):
    request: str | None
    entries: list[ShownEntry]
    earlier_calls: list[EarlierCall]
    result: ToolResult | None
    why_not_allowed: Annotated[str | None, stored_as("bar")]
    """Why the caller may not decide."""


async def background_of(tk: Client, who: Identity, ask: Ask) -> Background:
    store = backend_of(tk).store
    lookup = await store.turns.lookup(ask.session, ask.turn)
    first = lookup.record.first_rev if lookup.record else 1
    at = min(rev_of(ask.checkpoint), lookup.head.rev)
    before = await store.chains.read(ask.session, max(1, at - _SEARCHED_ENTRIES), at)
    opening = messages_of(await store.chains.read(ask.session, first, min(at, first + _STEPS)))
    return Background(
        request=next((m.text for m in opening if isinstance(m, UserMessage)), None),
        entries=[shown(link) for link in before if link.entry.rev >= first][-_STEPS:],
        earlier_calls=[
            EarlierCall(
                args=clip((edit_of(result) or call).args, PREVIEW_CHARS),
                status=result.status,
                result=clip(result.shown, PREVIEW_CHARS),
                at=link.entry.ended_at,
                turn=link.entry.turn,
            )
            for call, result, link in _calls_with_results(before)
            if call.tool == ask.tool
        ][-_EARLIER_CALLS:],
        result=_clipped(await result_of(store, ask)),
        why_not_allowed=why_not_allowed(who, ask),
    )


def _calls_with_results(links: Sequence[Link]) -> Iterator[tuple[ToolCall, ToolResult, Link]]:
    calls: list[ToolCall] = []
    for link in links:
        if isinstance(body := link.entry.body, ModelReply):
            calls = body.shown_calls
        elif isinstance(body, ToolResult) and calls:
            yield calls.pop(0), body, link


async def shown_standing(tk: Client, ask: Ask) -> Standing:
    """With the result cut to what a page shows."""
    standing = await standing_of(backend_of(tk).store, ask)
    return standing.replace(result=_clipped(standing.result))


def _clipped(result: ToolResult | None) -> ToolResult | None:
    return result and result.replace(text=clip(result.text, TEXT_CHARS))


def why_not_allowed(who: Identity, ask: Ask) -> str | None:
    try:
        who.check_decider(ask)
    except Forbidden as error:
        return str(error)
    return ask.why_not_allowed(who.name, who.roles, now(), VERDICTS[ask.kind][0])
