"""JWTs from the user's identity provider, checked against its published keys."""

import asyncio
import logging
import os
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any
from urllib.error import HTTPError

import jwt

from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.text import storable
from turnkeep.server.errors import Unauthenticated
from turnkeep.server.identity import Identity

log = logging.getLogger("turnkeep")

# No HMAC algorithms: anyone could use the public key as the secret and forge a token.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + [
    "EdDSA"
]
_LEEWAY_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class JwtSettings:
    jwks_url: str
    issuer: str
    audience: str
    roles_claim: str = "roles"
    name_claim: str = "sub"
    prefix_claim: str = "session_prefix"
    agents_claim: str = "agents"

    @classmethod
    def from_env(cls) -> "JwtSettings | None":
        names = {field: f"TURNKEEP_JWT_{field.upper()}" for field in cls.__dataclass_fields__}
        given = {field: value for field, name in names.items() if (value := os.environ.get(name))}
        if not given:
            return None
        if missing := [names[f] for f in ("jwks_url", "issuer", "audience") if f not in given]:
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

    async def identify(self, token: str) -> Identity:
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
        except (jwt.PyJWTError, ValueError, TypeError) as error:
            raise Unauthenticated(f"The JWT was refused: {error}. Sign in again.") from None
        name, roles = _claim(claims, settings.name_claim), _claim(claims, settings.roles_claim)
        prefix = _claim(claims, settings.prefix_claim)
        if not (isinstance(name, str) and name.strip() and isinstance(prefix, str | None)):
            claimed = f"{settings.name_claim} and any {settings.prefix_claim}"
            raise Unauthenticated(f"The JWT's {claimed} must be text.")
        agents = _claim(claims, settings.agents_claim)
        return Identity(
            name=storable(name),
            roles=_names(roles),
            prefix=storable(prefix or ""),
            agents=None if agents is None else _names(agents),
        )


def _names(claim: object) -> list[str]:
    """A list, or names with spaces between. Anything else grants nothing."""
    names = claim.split() if isinstance(claim, str) else claim if isinstance(claim, list) else []
    return [storable(name) for name in names if isinstance(name, str) and name]


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A claim by its whole name, which may be a URL, or else by a dotted path."""
    if name in claims:
        return claims[name]
    value: Any = claims
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value
