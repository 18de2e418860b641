"""Authenticates requests, limits their size and adds security headers.

Every route under /v1 needs a credential unless it is listed as public.
"""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnkeep.core.errors import TooLarge, TurnkeepError
from turnkeep.core.limits import MIB
from turnkeep.server.credentials import Credentials
from turnkeep.server.errors import response_to
from turnkeep.telemetry.turns import called_from

_PUBLIC_PATHS = (
    "/v1/health",
    "/v1/sign-in",
    "/v1/sign-in/start",
    "/v1/sign-in/finish",
    "/v1/sign-out",
)
_BODY_BYTES = {"/v1/turns": 20 * MIB, "/v1/messages": 64 * MIB, "/v1/ag-ui": 64 * MIB}
_SECURITY_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
}


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, credentials: Credentials) -> None:
        self._app = app
        self._credentials = credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope, receive)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            if path.startswith("/v1/") and path not in _PUBLIC_PATHS:
                request.state.identity = await self._credentials.of(request)
            first = await _whole_body(request, _BODY_BYTES.get(path, MIB))
        except TurnkeepError as error:
            return await response_to(error, request)(scope, receive, send_with_headers)
        waiting = [first]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        with called_from(request.headers.get("traceparent")):
            return await self._app(scope, replay, send_with_headers)


async def _whole_body(request: Request, limit: int) -> Message:
    declared, body = request.headers.get("content-length", ""), bytearray()
    while len(body) <= limit and not (declared.isdecimal() and int(declared) > limit):
        message = await request.receive()
        body += message.get("body", b"")
        if message["type"] != "http.request":
            return message
        if not message.get("more_body") and len(body) <= limit:
            return {"type": "http.request", "body": bytes(body)}
    raise TooLarge(f"The body is over the limit of {limit:,} bytes for this route. Send less.")
