"""The routes' dependencies: the client, role checks, and lookups within the caller's prefix."""

import re
from collections.abc import Awaitable, Callable
from datetime import date
from typing import Annotated

from fastapi import Depends, Query, Request, Security
from fastapi.security import HTTPBearer

from turnkeep.client import Client, Session, Turn
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidInput, NotFound, not_found
from turnkeep.core.reports.queries import parse_moment
from turnkeep.server.identity import Identity

# The middleware checks the credential. This only puts the scheme in the OpenAPI document.
_BEARER = Security(HTTPBearer(auto_error=False))


async def _client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


def _require_role(role: str, *, or_end_user: bool = False) -> Callable[..., Awaitable[Identity]]:
    async def identity(request: Request, _: object = _BEARER) -> Identity:
        found: Identity = request.state.identity
        found.require(role, or_end_user=or_end_user)
        return found

    return identity


async def _labels(
    label: Annotated[list[str] | None, Query(description="name=value")] = None,
) -> dict[str, str]:
    if wrong := [each for each in label or () if "=" not in each]:
        raise InvalidInput(f"The label {wrong[0]!r} has no value. Write label=name=value.")
    return dict(each.split("=", 1) for each in label or ())


Tk = Annotated[Client, Depends(_client)]
Reader = Annotated[Identity, Depends(_require_role("viewer"))]
Sender = Annotated[Identity, Depends(_require_role("sender"))]
Approver = Annotated[Identity, Depends(_require_role("approver"))]
Admin = Annotated[Identity, Depends(_require_role("admin"))]
# A route is closed to end users unless it takes one of these.
ReaderOrEndUser = Annotated[Identity, Depends(_require_role("viewer", or_end_user=True))]
SenderOrEndUser = Annotated[Identity, Depends(_require_role("sender", or_end_user=True))]
ApproverOrEndUser = Annotated[Identity, Depends(_require_role("approver", or_end_user=True))]
Labels = Annotated[dict[str, str], Depends(_labels)]
Moment = Annotated[
    str | None, Query(description="A date, or a time with an offset: 2030-01-31T09:00:00Z")
]


async def _period(since: Moment = None, until: Moment = None) -> tuple[date | None, date | None]:
    # An offset's "+" arrives as a space unless the caller encoded it.
    first, last = (
        text and re.sub(r"(:\S+) (?=\d\d:?\d\d$)", r"\1+", text) for text in (since, until)
    )
    return parse_moment(first) if first else None, parse_moment(last) if last else None


During = Annotated[tuple[date | None, date | None], Depends(_period)]
Limit = Annotated[int | None, Query(ge=1, le=100_000)]


def session_for(tk: Client, who: Identity, session: str) -> Session:
    who.check_session(session)
    return tk.session(session)


async def turn_for(tk: Client, who: Identity, id_: str) -> Turn:
    """A turn outside the caller's prefix is reported as not found, so that ids reveal nothing."""
    turn = tk.turn(id_)
    try:
        if who.can_access(await turn.session_id()):
            return turn
    except NotFound:
        pass
    raise not_found(f"There is no turn {id_!r}.", "List them: GET /v1/turns")


async def ask_for(tk: Client, who: Identity, id_: str) -> Ask:
    try:
        if who.can_access((ask := await tk.inbox.get(id_)).session):
            return ask
    except NotFound:
        pass
    raise not_found(f"There is no ask {id_!r}.", "List the open ones: GET /v1/asks")
