"""JWTs from the user's identity provider, checked against its published keys."""

import asyncio
import logging
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from urllib.error import HTTPError

import jwt

from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.server.claims import ClaimNames, given_in_env, identity_from, variable_of
from turnkeep.server.errors import Unauthenticated
from turnkeep.store import SignIn

log = logging.getLogger("turnkeep")

# No HMAC algorithms: anyone could use the public key as the secret and forge a token.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + [
    "EdDSA"
]
_LEEWAY_SECONDS = 5
_LAST_SECOND = 2**37  # A `datetime` cannot hold every `exp`.


@dataclass(frozen=True, kw_only=True)
class JwtSettings(ClaimNames):
    """The JWTs that the server accepts: whose keys sign them, who issues them, and for whom."""

    jwks_url: str
    issuer: str
    audience: str

    @classmethod
    def from_env(cls) -> "JwtSettings | None":
        """From the `TURNKEEP_JWT_*` variables. None if they name no issuer, keys or audience."""
        given, needed = given_in_env(cls), ("jwks_url", "issuer", "audience")
        missing = [variable_of(field) for field in needed if field not in given]
        # Single sign-on reads the claims' names too, and needs none of the rest.
        if len(missing) == len(needed) and (not given or os.environ.get("TURNKEEP_OIDC_ISSUER")):
            return None
        if missing:
            raise InvalidInput(f"JWTs cannot be checked without {' and '.join(missing)}. Set it.")
        return cls(**given)


class _Keys(jwt.PyJWKClient):
    """Tells a fault of the provider from a fault of the token."""

    def get_signing_keys(self, refresh: bool = False) -> list[jwt.PyJWK]:
        try:
            return super().get_signing_keys(refresh)
        except (jwt.PyJWTError, ValueError, OSError) as error:
            if isinstance(error.__cause__, HTTPError):
                cause = f"it answered HTTP {error.__cause__.code}"
            elif isinstance(error, jwt.PyJWKClientConnectionError | OSError):
                cause = "the connection failed"
            else:
                cause = "its answer is not a key set"
            # Only the log has the detail: the caller is not signed in.
            message = f"The identity provider's keys cannot be fetched: {cause}."
            log.warning("%s Check TURNKEEP_JWT_JWKS_URL. (%s)", message, error)
            raise Unavailable(f"{message} Try again, or see the server's log.") from None


class JwtVerifier:
    def __init__(self, settings: JwtSettings) -> None:
        if not settings.jwks_url.startswith(("https://", "http://")):
            raise InvalidInput("The JWKS URL must start with https://.")
        self._settings = settings
        # Some hosts refuse urllib's own user agent.
        headers = {"User-Agent": f"turnkeep/{version('turnkeep')}"}
        self._keys = _Keys(settings.jwks_url, headers=headers, timeout=3)

    async def check(self, token: str) -> SignIn:
        settings = self._settings
        try:
            key = await asyncio.to_thread(self._keys.get_signing_key_from_jwt, token)
            claims = jwt.decode(
                token,
                key,
                algorithms=_ALGORITHMS,
                issuer=settings.issuer,
                audience=settings.audience,
                leeway=_LEEWAY_SECONDS,
                options={"require": ["exp"]},
            )
            ends = datetime.fromtimestamp(
                min(int(claims["exp"]), _LAST_SECOND) + _LEEWAY_SECONDS, UTC
            )
        except jwt.ExpiredSignatureError:
            raise Unauthenticated(
                "The token has expired. Get a new one, and sign in again."
            ) from None
        except (jwt.PyJWTError, ValueError, TypeError) as error:
            raise Unauthenticated(f"The JWT was refused: {error}. Sign in again.") from None
        who = identity_from(claims, settings)
        return SignIn(**who.model_dump(), issuer=settings.issuer, expires_at=ends)
