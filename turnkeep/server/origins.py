"""Lets browser front ends on named origins call the API, with bearer tokens only."""

import re
from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from turnkeep.core.errors import InvalidInput

_ORIGIN = re.compile(
    r"(?!file:|ftp:|wss?:)(?P<scheme>[a-z][a-z0-9+.-]*)://"
    r"(?P<host>[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::(?P<port>[1-9][0-9]{0,4}))?(?:[/?#].*)?"
)
_DEFAULT_PORTS = {"http": "80", "https": "443"}
# Without `X-Turnkeep`, which a write with the cookie needs.
_REQUEST_HEADERS = (
    "Authorization",
    "Cache-Control",
    "Last-Event-ID",
    "X-Requested-With",
    "baggage",
    "traceparent",
    "tracestate",
)


def check_origins(origins: Sequence[str]) -> list[str]:
    """Browsers send an origin in one spelling, so any other would never match."""
    if isinstance(origins, str):
        raise InvalidInput(f"`origins` is a list. Write origins=[{origins!r}].")
    return [_checked(origin) for origin in origins]


def _checked(origin: str) -> str:
    match = _ORIGIN.fullmatch(str(origin).lower())
    if not match or int(match["port"] or 0) > 65535:
        problem = "has a wildcard" if "*" in str(origin) else "is not an origin"
        raise InvalidInput(
            f"{origin!r} {problem}. Name each front end's origin, "
            "like https://app.example.com or http://localhost:5173."
        )
    scheme, host, port = match.groups()
    port = "" if port in (None, _DEFAULT_PORTS.get(scheme)) else f":{port}"
    if origin != (spelt := f"{scheme}://{host}{port}"):
        raise InvalidInput(f"No browser sends the origin {origin!r}. Write it as {spelt}")
    return origin


def allowing(origins: Sequence[str], app: ASGIApp) -> ASGIApp:
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=("GET", "POST", "DELETE"),
        allow_headers=_REQUEST_HEADERS,
        allow_credentials=False,
        expose_headers=("Content-Disposition", "Retry-After", "WWW-Authenticate"),
    )
