"""Routes that span sessions: the audit record, usage and the overview."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from turnkeep.core.asks import audit as records
from turnkeep.core.asks.audit import AuditRecord
from turnkeep.core.errors import InvalidInput
from turnkeep.core.reports.queries import UsageRow
from turnkeep.server.access import During, Limit, Reader, Tk
from turnkeep.server.overview import Overview, overview_of

router = APIRouter(tags=["reports"])

_FILES = {"csv": "text/csv", "jsonl": "application/jsonl"}


@router.get(
    "/audit",
    response_model=list[AuditRecord],
    responses={200: {"content": {kind: {} for kind in _FILES.values()}}},
)
async def audit(
    who: Reader,
    tk: Tk,
    during: During,
    session: str | None = None,
    limit: Limit = None,
    after: str | None = None,
    format: Literal["json", "csv", "jsonl"] = "json",
    by: str | None = None,
    tool: str | None = None,
    newest_first: bool = False,
) -> list[AuditRecord] | Response:
    if session is not None:
        who.check_session(session)
    found = await tk.inbox.audit(
        session,
        limit,
        after,
        session_prefix=who.prefix,
        since=during[0],
        until=during[1],
        by=by,
        tool=tool,
        newest_first=newest_first,
    )
    if format == "json":
        return found
    text = records.as_csv(found) if format == "csv" else records.as_lines(found)
    headers = {"Content-Disposition": f'attachment; filename="audit.{format}"'}
    return Response(text, headers=headers, media_type=_FILES[format])


@router.get("/usage")
async def usage(
    request: Request, who: Reader, tk: Tk, during: During, group_by: str = "tenant"
) -> list[UsageRow]:
    """`group_by` is `tenant`, `agent`, `model`, `day` or `label:NAME`."""
    # A misspelt filter would give a total that looks right.
    if unknown := request.query_params.keys() - {"since", "until", "group_by"}:
        raise InvalidInput(
            f"There is no filter {min(unknown)!r:.60}. Use since, until or group_by."
        )
    return await tk.reports.usage(*during, group_by, session_prefix=who.prefix)


@router.get("/overview")
async def overview(
    who: Reader, tk: Tk, hours: Annotated[int, Query(ge=1, le=24 * 90)] = 24
) -> Overview:
    return await overview_of(tk, who.prefix, hours)
