"""Routes for schedules. A name can hold any text, so it goes in the query or the body."""

from typing import Any

from fastapi import APIRouter

from turnkeep.client import Client, backend_of
from turnkeep.client.schedules import Schedules
from turnkeep.core.schedules import Schedule
from turnkeep.server.access import Reader, Sender, Tk
from turnkeep.server.identity import Identity
from turnkeep.server.routes import Body

router = APIRouter(prefix="/schedules", tags=["schedules"])


class Put(Body):
    name: str
    cron: str
    timezone: str = "UTC"
    session: str
    text: str | None = None
    args: dict[str, Any] | None = None
    agent: str | None = None
    labels: dict[str, str] = {}
    context: dict[str, Any] | None = None


def _schedules_for(tk: Client, who: Identity) -> Schedules:
    return Schedules(backend_of(tk), who.prefix)


@router.post("")
async def put_schedule(body: Put, who: Sender, tk: Tk) -> Schedule:
    """Makes a schedule, or replaces the one of this name. Its turns are sent as the caller."""
    who.check_session(body.session)
    who.check_agent(body.agent)
    return await _schedules_for(tk, who).put(**dict(body), by=who.name, roles=who.roles)


@router.get("")
async def list_schedules(who: Reader, tk: Tk) -> list[Schedule]:
    return await _schedules_for(tk, who).list()


@router.delete("", status_code=204)
async def delete_schedule(name: str, who: Sender, tk: Tk) -> None:
    await _schedules_for(tk, who).delete(name)
