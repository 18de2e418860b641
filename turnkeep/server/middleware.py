"""Authenticates requests, limits their size and adds security headers.

Every route under /v1 needs a credential unless it is listed as public.
"""

from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnkeep.client import Client, backend_of
from turnkeep.clock import now
from turnkeep.core.errors import TooLarge, TurnkeepError
from turnkeep.core.limits import MIB
from turnkeep.core.wire import digest
from turnkeep.server.errors import Forbidden, Unauthenticated, response_to
from turnkeep.server.identity import Identity
from turnkeep.server.jwts import JwtSettings, JwtVerifier
from turnkeep.store import TOKEN_PREFIX
from turnkeep.telemetry.turns import called_from

_PUBLIC_PATHS = ("/v1/sign-in", "/v1/sign-out")
_BODY_BYTES = {"/v1/turns": 20 * MIB, "/v1/messages": 64 * MIB, "/v1/ag-ui": 64 * MIB}
_SECURITY_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
}


class Credentials:
    def __init__(self, client: Client, jwt: JwtSettings | None) -> None:
        self._tokens = backend_of(client).store.tokens
        self._jwts = JwtVerifier(jwt) if jwt else None
        self._app = client.app

    def cookie_of(self, request: Request) -> tuple[str, str]:
        """The cookie's name and path. The path keeps it from the routes of an app that mounts this."""
        mount = request.scope.get("root_path", "").rstrip("/")
        # Browsers share cookies between ports, so each app and mount has a name of its own.
        return f"turnkeep-{digest(self._app + mount)[:8]}", quote(mount) or "/"

    async def of(self, request: Request) -> Identity:
        if header := request.headers.get("authorization"):
            scheme, _, secret = header.partition(" ")
            return await self.identify(secret.strip() if scheme.lower() == "bearer" else "")
        name, _ = self.cookie_of(request)
        identity = await self.identify(request.cookies.get(name, ""))
        refuse_cross_site(request)
        return identity

    async def identify(self, secret: str) -> Identity:
        if not secret:
            raise Unauthenticated(
                "Send `Authorization: Bearer TOKEN`. Make one: turnkeep token create"
            )
        if self._jwts and not secret.startswith(TOKEN_PREFIX):
            return await self._jwts.identify(secret)
        token = await self._tokens.find(secret)
        if token is None or (token.expires_at and token.expires_at <= now()):
            raise Unauthenticated("The token is unknown, revoked or expired. Ask for a new one.")
        return Identity(
            name=token.name, roles=token.roles, prefix=token.prefix, agents=token.agents
        )


def refuse_cross_site(request: Request) -> None:
    """Block CSRF: another origin cannot add `X-Turnkeep` without a preflight, which is refused."""
    if request.method in ("GET", "HEAD"):
        return
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    own = (
        site == "same-origin"
        if site
        else origin is None or _host(origin) == request.headers.get("host")
    )
    if not own or request.headers.get("x-turnkeep") != "1":
        raise Forbidden("With a cookie, send `X-Turnkeep: 1` from the server's own page.")


def _host(origin: str) -> str | None:
    try:
        return urlsplit(origin).netloc
    except ValueError:
        return None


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
            return await response_to(error)(scope, receive, send_with_headers)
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
