"""Maps every error to an HTTP status and `{"error": {"code", "message", "fields"}}`."""

import logging
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from turnkeep.core import errors
from turnkeep.core.field_errors import plainly
from turnkeep.core.text import clip, storable

log = logging.getLogger("turnkeep")


class Unauthenticated(errors.TurnkeepError):
    code = "unauthenticated"


class Forbidden(errors.TurnkeepError):
    code = "forbidden"


class FieldProblem(BaseModel):
    path: list[str | int]
    """Within the arguments or the answer that was refused, or else within the request's body."""
    message: str


class Problem(BaseModel):
    code: str
    message: str
    fields: list[FieldProblem] = []


class Failure(BaseModel):
    error: Problem


# A subclass comes before its base.
_STATUSES: dict[type[errors.TurnkeepError], int] = {
    Unauthenticated: 401,
    Forbidden: 403,
    errors.NotAllowed: 403,
    errors.NotFound: 404,
    errors.AlreadyDecided: 409,
    errors.KeyConflict: 409,
    errors.SessionBusy: 409,
    errors.TooLarge: 413,
    errors.InvalidDecision: 422,
    errors.InvalidInput: 422,
    errors.Unavailable: 503,
}
DOCUMENTED: dict[int | str, dict[str, object]] = {
    status: {"model": Failure} for status in _STATUSES.values()
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
_MAX_FIELDS = 20


def response_to(error: Exception, request: Request | None = None) -> JSONResponse:
    """The web page gets no advice on the API, and a caller who is not signed in no address."""
    headers, fields = None, list(errors.fields_of(error))
    from_page = request is not None and request.headers.get("x-turnkeep") == "1"
    if isinstance(error, RequestValidationError):
        found = error.errors()[:10]
        fields = [errors.FieldError(list(e["loc"][1:]), plainly(e["msg"])) for e in found]
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in found]
        error = errors.InvalidInput(
            " ".join(map(_in_words, fields))
            if from_page
            else f"Invalid request: {'; '.join(problems)}."
        )
    elif isinstance(error, HTTPException) and error.status_code == HTTPStatus.BAD_REQUEST:
        error = errors.InvalidInput("The body cannot be read. Send JSON in UTF-8.")
    if isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        code = HTTPStatus(status).name.lower()
        message = f"{error.detail}." if from_page else f"{error.detail}. See /openapi.json."
    elif isinstance(error, tuple(_STATUSES)) and isinstance(error, errors.TurnkeepError):
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        code, message = error.code, errors.without_advice(error) if from_page else str(error)
    else:
        status, code, message = 500, "internal", "The server failed. Its log has the cause."
    is_known = request and getattr(request.state, "identity", None)
    if (server := errors.server_of(error)) and not is_known:
        log.warning("A request failed before its caller was known: %s", message)
        message = f"{server} is not answering. Try again, or see the server's log."
    problem = Problem(code=code, message=_sendable(message), fields=_field_problems(fields))
    body = Failure(error=problem).model_dump(exclude_defaults=True)
    return JSONResponse(body, status, headers or _HEADERS.get(status))


def _sendable(text: str) -> str:
    return storable(clip(text, 2000))


def _field_problems(fields: list[errors.FieldError]) -> list[FieldProblem]:
    # A schema's errors can name one field twice.
    distinct = dict.fromkeys((tuple(path), message) for path, message in fields)
    return [
        FieldProblem(
            path=[_sendable(step) if isinstance(step, str) else step for step in path],
            message=_sendable(message),
        )
        for path, message in list(distinct)[:_MAX_FIELDS]
    ]


def _in_words(field: errors.FieldError) -> str:
    names = [step.replace("_", " ") for step in field.path if isinstance(step, str)]
    return f"{names[-1].capitalize()}: {field.message}" if names else field.message


async def handle(request: Request, error: Exception) -> JSONResponse:
    return response_to(error, request)
