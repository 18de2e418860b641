"""Routes that list, read and decide asks."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from sse_starlette import ServerSentEvent

from turnkeep.client import Client, backend_of
from turnkeep.core.arguments import with_exact_decimals
from turnkeep.core.asks.models import Ask, AskKind, Outcome, Receipt, Verdict
from turnkeep.core.asks.standing import Standing
from turnkeep.server import streaming
from turnkeep.server.access import (
    Approver,
    ApproverOrEndUser,
    Labels,
    Limit,
    Reader,
    ReaderOrEndUser,
    Tk,
    ask_for,
)
from turnkeep.server.background import Background, background_of, shown_standing
from turnkeep.server.identity import Identity
from turnkeep.server.inbox_search import Filters, Found, search
from turnkeep.server.routes import Body

router = APIRouter(prefix="/asks", tags=["asks"])

_COALESCE_SECONDS = 0.25


class Approve(Body):
    args: dict[str, Any] | None = None
    note: str | None = None
    remember: bool = False
    digest: str | None = None


class Deny(Body):
    reason: str | None = None


class Answer(Body):
    text: str


class Resolve(Body):
    outcome: Outcome
    result: Any = None
    note: str | None = None


class Resume(Body):
    step: bool = False
    digest: str | None = None
    args: dict[str, Any] | None = None


@router.get("")
async def list_asks(
    who: ReaderOrEndUser,
    tk: Tk,
    labels: Labels,
    session: str | None = None,
    limit: Limit = None,
    after: str | None = None,
) -> list[Ask]:
    """Open asks, oldest first. Those of a terminated turn go when the sweep finds it."""
    if session is not None:
        who.check_session(session)
    if after:
        await ask_for(tk, who, after)
    return await tk.inbox.list(
        session, limit, after, labels=labels, session_prefix=who.prefix, verify=False
    )


@router.get("/search")
async def search_asks(
    who: ReaderOrEndUser,
    tk: Tk,
    labels: Labels,
    q: Annotated[str, Query(max_length=500, description="Words that must all occur")] = "",
    kind: AskKind | None = None,
    tool: str | None = None,
    agent: str | None = None,
    mine: Annotated[bool, Query(description="Only those that the caller may decide")] = False,
    limit: Annotated[int, Query(ge=0, le=100_000)] = 50,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Found:
    """Open asks as short rows, the nearest deadline first, with totals."""
    return await search(tk, who, Filters(q, kind, tool, agent, labels, mine), limit, offset)


@router.get("/events", responses=streaming.RESPONSES, response_class=Response)
async def changes(request: Request, _: Reader, tk: Tk) -> Response:
    """A `changed` event, with no content, whenever the inbox may have changed."""
    store = backend_of(tk).store

    async def frames() -> AsyncIterator[ServerSentEvent]:
        with store.subscribe.to_inbox() as subscription:
            while True:
                yield ServerSentEvent("{}", event="changed", sep="\n")
                await asyncio.sleep(_COALESCE_SECONDS)
                await subscription.wait(30)

    return streaming.stream(request, frames())


@router.get("/{id}")
async def get_ask(id: str, who: ReaderOrEndUser, tk: Tk) -> Ask:
    return await ask_for(tk, who, id)


@router.get("/{id}/context")
async def context(id: str, who: ReaderOrEndUser, tk: Tk) -> Background:
    """What a person needs to decide the ask, and what came of it."""
    return await background_of(tk, who, await ask_for(tk, who, id))


@router.get("/{id}/standing")
async def standing(id: str, who: ReaderOrEndUser, tk: Tk) -> Standing:
    """What became of the ask's decisions, and what its call waits for now."""
    return await shown_standing(tk, await ask_for(tk, who, id))


async def _decide(
    tk: Client, who: Identity, id_: str, verdict: Verdict, body: bytes = b"", **fields: Any
) -> Receipt:
    """`body` is the request's own, for an edit: parsing has rounded the numbers in `fields`."""
    ask = await ask_for(tk, who, id_)
    who.check_decider(ask)
    if fields.get("args"):
        schema = ask.parameters or {}
        fields["args"] = with_exact_decimals(body, {**schema, "properties": {"args": schema}})[
            "args"
        ]
    return await tk.inbox.decide(
        **fields, ask=ask.id, verdict=verdict, by=who.name, roles=who.roles
    )


@router.post("/{id}/approve")
async def approve(
    id: str, request: Request, who: Approver, tk: Tk, body: Approve | None = None
) -> Receipt:
    return await _decide(tk, who, id, "approve", await request.body(), **dict(body or {}))


@router.post("/{id}/deny")
async def deny(id: str, who: ApproverOrEndUser, tk: Tk, body: Deny | None = None) -> Receipt:
    return await _decide(tk, who, id, "deny", **dict(body or {}))


@router.post("/{id}/answer")
async def answer(id: str, who: ApproverOrEndUser, tk: Tk, body: Answer) -> Receipt:
    return await _decide(tk, who, id, "answer", **dict(body))


@router.post("/{id}/resolve")
async def resolve(id: str, who: Approver, tk: Tk, body: Resolve) -> Receipt:
    return await _decide(tk, who, id, "resolve", **dict(body))


@router.post("/{id}/resume")
async def resume(
    id: str, request: Request, who: Approver, tk: Tk, body: Resume | None = None
) -> Receipt:
    return await _decide(tk, who, id, "resume", await request.body(), **dict(body or {}))
