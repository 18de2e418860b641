"""Finds who is calling: by a token, a JWT or the web page's cookie."""

from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import Response

from turnkeep.client import Client, backend_of
from turnkeep.clock import now
from turnkeep.core.errors import Unavailable
from turnkeep.server.cookies import Cookie, refuse_cross_site
from turnkeep.server.errors import Unauthenticated
from turnkeep.server.identity import Identity
from turnkeep.server.jwts import JwtSettings, JwtVerifier
from turnkeep.store import SIGN_IN_PREFIX, TOKEN_PREFIX, SignIn, hash_of

# A sign-in that has expired is kept this long too, so that whoever returns is told why it ended.
_KEPT_SECONDS = 30 * 86400


class Credentials:
    def __init__(self, client: Client, jwt: JwtSettings | None) -> None:
        backend = backend_of(client)
        self._store = backend.store
        self._jwts = JwtVerifier(jwt) if jwt else None
        self._issuers = {None, jwt and jwt.issuer, backend.settings.oidc_issuer}
        self.cookie = Cookie(client.app)

    async def of(self, request: Request) -> Identity:
        if header := request.headers.get("authorization"):
            scheme, _, secret = header.partition(" ")
            return _identity(await self.check(secret.strip() if scheme.lower() == "bearer" else ""))
        identity = await self.of_cookie(self.cookie.read(request))
        refuse_cross_site(request)
        _refuse_another_person(request, identity)
        return identity

    async def check(self, secret: str) -> SignIn:
        """What a token or a JWT grants, and until when."""
        if not secret:
            raise Unauthenticated(
                "Send `Authorization: Bearer TOKEN`. Make one: turnkeep token create"
            )
        if self._jwts and not secret.startswith(TOKEN_PREFIX):
            return await self._jwts.check(secret)
        token = await self._store.tokens.find(secret)
        if token is None:
            raise Unauthenticated("The token is unknown, revoked or expired. Ask for a new one.")
        _refuse_expired(token.expires_at, "The token", "Ask for a new one.")
        granted = token.model_dump(include={*Identity.model_fields, "expires_at"})
        return SignIn(**granted, token_hash=hash_of(secret))

    async def of_cookie(self, value: str) -> Identity:
        if not value.startswith(SIGN_IN_PREFIX):
            # Release 0.1.0 kept the token or the JWT itself in the cookie.
            return _identity(await self.check(value))
        found = await self._store.sign_ins.find(value)
        if found is None or found.issuer not in self._issuers:
            raise Unauthenticated("Your sign-in has ended. Sign in again.")
        if not found.token_hash:
            _refuse_expired(found.expires_at, "Your sign-in", "Sign in again.")
            return _identity(found)
        _refuse_expired(found.expires_at, "Your token", "Ask for a new one.")
        if not await self._store.tokens.find_by_hash(found.token_hash):
            raise Unauthenticated("Your token was revoked. Ask for a new one.")
        return _identity(found)

    async def sign_in(self, request: Request, response: Response, granted: SignIn) -> Identity:
        identity = _identity(granted)
        identity.require("viewer")
        value = await self._store.sign_ins.create(granted, _KEPT_SECONDS)
        await self._end(request)
        self.cookie.write(request, response, value, _KEPT_SECONDS)
        return identity

    async def sign_out(self, request: Request, response: Response) -> None:
        # Someone who leaves a shared computer in an outage must still lose the cookie.
        with suppress(Unavailable):
            await self._end(request)
        self.cookie.delete(request, response)

    async def _end(self, request: Request) -> None:
        if (value := self.cookie.read(request)).startswith(SIGN_IN_PREFIX):
            await self._store.sign_ins.end(value)


def _identity(granted: SignIn) -> Identity:
    return Identity(**{field: getattr(granted, field) for field in Identity.model_fields})


def _refuse_expired(moment: datetime | None, what: str, way_out: str) -> None:
    if moment and moment <= now():
        when = f"{moment.astimezone(UTC):%-d %B %Y at %H:%M} UTC"
        raise Unauthenticated(f"{what} expired on {when}. {way_out}")


def _refuse_another_person(request: Request, identity: Identity) -> None:
    """Tabs share the cookie, so each says whom it shows."""
    if (header := request.headers.get("x-turnkeep-as")) is None:
        return
    shown = parse_qs(header, keep_blank_values=True)
    if shown != {"name": [identity.name], "prefix": [identity.prefix]}:
        raise Unauthenticated(
            f"Nothing was done, because this browser is now signed in as {identity.name}. "
            "Reload the page."
        )
