"""Routes for turns. An id may hold a slash, so the plain `/turns/{id}` route comes last."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import AwareDatetime, StrictFloat
from sse_starlette import ServerSentEvent

from turnkeep.client import backend_of
from turnkeep.client.history import History
from turnkeep.core.attachments import Attachment
from turnkeep.core.errors import not_found
from turnkeep.core.session.chain import Step
from turnkeep.core.text import storable
from turnkeep.core.turn.breakpoints import Breakpoint
from turnkeep.core.turn.requests import IfBusy
from turnkeep.core.turn.state import Event, Status, TurnState
from turnkeep.server import streaming
from turnkeep.server.access import (
    During,
    Labels,
    Limit,
    Reader,
    ReaderOrEndUser,
    Sender,
    SenderOrEndUser,
    Tk,
    session_for,
    turn_for,
)
from turnkeep.server.entries import ShownEntry, shown
from turnkeep.server.errors import Forbidden
from turnkeep.server.routes import Body
from turnkeep.service import reports
from turnkeep.store import check_cursor

router = APIRouter(prefix="/turns", tags=["turns"])

_END_USER_FIELDS = {"text", "attachments", "agent", "key", "if_busy"}


class Breakpoints(Body):
    break_on: list[str | Breakpoint]


class Send(Body):
    session: str
    text: str | None = None
    attachments: list[Attachment] = []
    agent: str | None = None
    key: str | None = None
    if_busy: IfBusy = "queue"
    break_on: list[str | Breakpoint] = []
    labels: dict[str, str] = {}
    context: dict[str, Any] | None = None
    args: dict[str, Any] | None = None
    delay: StrictFloat | None = None
    at: AwareDatetime | None = None


class Cancel(Body):
    reason: str | None = None


@router.post("")
async def send(body: Send, who: SenderOrEndUser, tk: Tk) -> TurnState:
    fields = dict(body)
    session = session_for(tk, who, fields.pop("session"))
    who.check_agent(body.agent)
    staff_only = [name for name in fields if fields[name] and name not in _END_USER_FIELDS]
    if staff_only and not who.has("sender"):
        raise Forbidden(f"Setting `{staff_only[0]}` needs the role sender. Leave it out.")
    turn = await session.send(**fields, by=who.name, roles=who.roles)
    return await turn.state(diagnose=False)


@router.get("")
async def list_turns(
    who: ReaderOrEndUser,
    tk: Tk,
    labels: Labels,
    during: During,
    status: Status | None = None,
    session: str | None = None,
    limit: Limit = None,
    after: str | None = None,
    newest_first: bool = False,
    agent: str | None = None,
    tool: str | None = None,
    search: str | None = None,
) -> list[TurnState]:
    if session is not None:
        who.check_session(session)
    if after:
        last = await reports.turn_named(backend_of(tk), after)
        if not (last and who.can_access(last.session)):
            raise not_found(f"There is no turn {after!r}.", "List them: GET /v1/turns")
    return await tk.turns.list(
        status,
        session,
        limit,
        after,
        labels=labels,
        newest_first=newest_first,
        session_prefix=who.prefix,
        since=during[0],
        until=during[1],
        agent=agent,
        tool=tool,
        search=search,
    )


@router.get(
    "/{id:path}/events", responses={**streaming.RESPONSES, 204: {}}, response_class=Response
)
async def events(
    id: str,
    request: Request,
    who: ReaderOrEndUser,
    tk: Tk,
    after: str | None = None,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """The turn's events after a cursor, up to its last. 204 if the cursor is at the last."""
    turn, cursor = await turn_for(tk, who, id), last_event_id or after
    check_cursor(cursor)
    if (await turn.state(diagnose=False)).ended and not await anext(turn.events(cursor), None):
        return Response(status_code=204)
    return streaming.stream(request, _frames(turn.events(cursor)))


async def _frames(events: AsyncIterator[Event]) -> AsyncIterator[ServerSentEvent]:
    async for event in events:
        yield ServerSentEvent(event.model_dump_json(), event=event.type, id=event.id, sep="\n")


@router.get("/{id:path}/steps")
async def steps(id: str, who: ReaderOrEndUser, tk: Tk) -> list[Step]:
    return await (await turn_for(tk, who, id)).steps()


@router.get("/{id:path}/entries")
async def entries(
    id: str,
    who: Reader,
    tk: Tk,
    after: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
) -> list[ShownEntry]:
    """The turn's own entries in its session, after a revision. None until it has started."""
    store, session = backend_of(tk).store, await (await turn_for(tk, who, id)).session_id()
    if not (record := (await store.turns.lookup(session, id)).record):
        return []
    first = max(record.first_rev, after + 1)
    links = await store.chains.read(session, first, min(record.last_rev, first + limit - 1))
    return [shown(link) for link in links]


@router.get("/{id:path}/history")
async def history(id: str, who: Reader, tk: Tk) -> History:
    """The turn's steps, waits, decisions and sub-agents, with Temporal's events while it has them."""
    return await (await turn_for(tk, who, id)).history()


@router.post("/{id:path}/cancel")
async def cancel(id: str, who: SenderOrEndUser, tk: Tk, body: Cancel | None = None) -> TurnState:
    turn = await turn_for(tk, who, id)
    await turn.cancel(by=who.name, reason=storable(body.reason) if body and body.reason else None)
    return await turn.state()


@router.post("/{id:path}/retry")
async def retry(id: str, who: Sender, tk: Tk) -> TurnState:
    """The new turn that goes on from this failed or cancelled one. Safe to repeat."""
    turn = await (await turn_for(tk, who, id)).retry(by=who.name)
    return await turn.state(diagnose=False)


@router.post("/{id:path}/pause")
async def pause(id: str, who: Sender, tk: Tk) -> TurnState:
    turn = await turn_for(tk, who, id)
    await turn.pause(by=who.name)
    return await turn.state()


@router.post("/{id:path}/breakpoints")
async def set_breakpoints(id: str, body: Breakpoints, who: Sender, tk: Tk) -> TurnState:
    turn = await turn_for(tk, who, id)
    await turn.set_breakpoints(body.break_on)
    return await turn.state(diagnose=False)


@router.get("/{id:path}")
async def state(
    id: str, who: ReaderOrEndUser, tk: Tk, wait: Annotated[float, Query(ge=0, le=60)] = 0
) -> TurnState:
    """With `wait`, first wait that many seconds for the turn to end or to need a person."""
    turn = await turn_for(tk, who, id)
    if wait:
        with suppress(TimeoutError):
            await turn.wait(wait)
    return await turn.state()
