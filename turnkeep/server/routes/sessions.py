"""Routes for sessions. An id can hold a slash, so it goes in the query or the body."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from turnkeep import transcripts
from turnkeep.client import backend_of
from turnkeep.core.catalog import Catalog
from turnkeep.core.errors import InvalidInput, not_found
from turnkeep.core.session.chain import Checkpoint, Origin
from turnkeep.core.todos.items import Todo
from turnkeep.core.turn.state import Compacted, SessionInfo
from turnkeep.server.access import (
    Admin,
    Limit,
    Reader,
    ReaderOrEndUser,
    Sender,
    Tk,
    session_for,
    turn_for,
)
from turnkeep.server.downloads import download
from turnkeep.server.entries import ShownEntry, files_of, shown
from turnkeep.server.routes import Body

router = APIRouter(tags=["sessions"])


class Load(Body):
    session: str
    messages: list[Any] | dict[str, Any]
    format: str | None = None


class Fork(Body):
    session: str
    at: str | None = None
    to: str


class Compact(Body):
    session: str
    focus: str | None = None


class Notify(Body):
    session: str
    name: str
    data: Any = None
    key: str | None = None


class ShownSession(SessionInfo):
    forked_from: Origin | None = None
    """None also if the caller may not read that session."""


@router.get("/sessions")
async def list_sessions(
    who: ReaderOrEndUser, tk: Tk, limit: Limit = None, search: str = ""
) -> list[SessionInfo]:
    """With `search`, those whose id holds that text, in any case."""
    return await backend_of(tk).store.sessions.recent(limit, who.prefix, search)


@router.get("/agents")
async def list_agents(who: Reader, tk: Tk) -> Catalog:
    """The agents and flows that the caller may send to. Empty until a worker has started."""
    backend = backend_of(tk)
    catalog = await backend.store.workers.catalog(backend.task_queue)
    allowed = [each for each in catalog.agents if who.agents is None or each.name in who.agents]
    return catalog.replace(agents=allowed)


@router.get("/session")
async def info(session: str, who: ReaderOrEndUser, tk: Tk) -> ShownSession:
    found = await session_for(tk, who, session).info()
    origin = await backend_of(tk).store.chains.origin(session)
    visible = origin and who.can_access(origin.session)
    return ShownSession(**vars(found), forked_from=origin if visible else None)


@router.delete("/session", status_code=204)
async def delete(session: str, who: Admin, tk: Tk) -> None:
    await session_for(tk, who, session).delete()


@router.get("/messages")
async def export(
    session: str, who: ReaderOrEndUser, tk: Tk, format: str = "openai", view: bool = False
) -> list[dict[str, Any]]:
    """The whole history, or with `view` what the model sees."""
    found = session_for(tk, who, session)
    return transcripts.write(await found.view(), format) if view else await found.export(format)


@router.post("/messages")
async def load(body: Load, who: Sender, tk: Tk) -> transcripts.Loaded:
    return await session_for(tk, who, body.session).load(body.messages, format=body.format)


@router.get("/entries")
async def entries(
    session: str,
    who: ReaderOrEndUser,
    tk: Tk,
    after: Annotated[int | None, Query(ge=0)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
) -> list[ShownEntry]:
    """Entries after a revision, or else the last ones."""
    chains = backend_of(tk).store.chains
    last = (await chains.head(session_for(tk, who, session).id)).rev
    start = max(0, last - limit) if after is None else after
    links = await chains.read(session, start + 1, min(last, start + limit))
    return [shown(link) for link in links]


@router.get("/attachment", response_class=Response)
async def attachment(
    checkpoint: Annotated[str, Query(pattern=r"^[0-9]{1,11}-[0-9a-f]+$")],
    who: ReaderOrEndUser,
    tk: Tk,
    session: str | None = None,
    turn: str | None = None,
    index: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """A file of the entry with that checkpoint, as a download. `turn` stands for its session."""
    if session is None:
        if turn is None:
            raise InvalidInput("Say where the file is: give `session`, or else `turn`.")
        session = await (await turn_for(tk, who, turn)).session_id()
    chains = backend_of(tk).store.chains
    head = await chains.head(session_for(tk, who, session).id)
    if 0 < (rev := int(checkpoint.partition("-")[0])) <= head.rev:
        (link,) = await chains.read(session, rev, rev)
        if link.checkpoint == checkpoint and index < len(files := files_of(link)):
            return download(files[index])
    raise not_found(
        f"Session {session!r} has no attachment {index} at {checkpoint!r}.",
        "List them: GET /v1/entries",
    )


@router.get("/checkpoints")
async def checkpoints(session: str, who: ReaderOrEndUser, tk: Tk) -> list[Checkpoint]:
    return await session_for(tk, who, session).checkpoints()


@router.get("/todos")
async def todos(session: str, who: ReaderOrEndUser, tk: Tk) -> list[Todo]:
    return await session_for(tk, who, session).todos()


@router.get("/state")
async def session_state(session: str, who: ReaderOrEndUser, tk: Tk) -> dict[str, Any]:
    """What the session's tools have kept in `ctx.state`."""
    return await session_for(tk, who, session).state()


@router.post("/forks")
async def fork(body: Fork, who: Sender, tk: Tk) -> SessionInfo:
    who.check_session(body.to)
    return await (await session_for(tk, who, body.session).fork(body.at, to=body.to)).info()


@router.post("/notifications", status_code=204)
async def notify(body: Notify, who: Sender, tk: Tk) -> None:
    """Gives an event to the session's flows. With `key`, it is safe to repeat."""
    await session_for(tk, who, body.session).notify(body.name, body.data, key=body.key)


@router.post("/compactions")
async def compact(body: Compact, who: Sender, tk: Tk) -> Compacted:
    return await session_for(tk, who, body.session).compact(body.focus)
