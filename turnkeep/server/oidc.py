"""Single sign-on: OpenID Connect's code flow with PKCE. Authlib speaks the protocol."""

import hmac
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.integrations.base_client import OAuthError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError

from turnkeep.clock import now
from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.text import clip
from turnkeep.server.claims import ClaimNames, identity_from
from turnkeep.server.errors import Forbidden, Unauthenticated
from turnkeep.settings import Settings
from turnkeep.store import STAFF_ROLES, SignIn

log = logging.getLogger("turnkeep")

_TIMEOUT_SECONDS = 5
_LOOPBACK = "localhost", "127.0.0.1", "::1"
_CHECK_CLIENT = (
    "The identity provider does not accept this server's client id or secret. "
    "An administrator must check TURNKEEP_OIDC_CLIENT_ID and TURNKEEP_OIDC_CLIENT_SECRET."
)
_CHECK_ISSUER = "An administrator must check TURNKEEP_OIDC_ISSUER."
_BY_ERROR = {
    "invalid_client": _CHECK_CLIENT,
    "unauthorized_client": _CHECK_CLIENT,
    "mismatching_issuer": f"The identity provider calls itself by another address. {_CHECK_ISSUER}",
    "access_denied": "The sign-in was cancelled, or the identity provider refused it. "
    "Try again, or ask your administrator for access.",
    "invalid_grant": "This sign-in took too long, or was already used. Sign in again.",
    "invalid_scope": "The identity provider does not allow what this server asks to know. "
    "An administrator must check TURNKEEP_OIDC_SCOPES.",
}


@dataclass(frozen=True)
class Attempt:
    """One browser's try at signing in. It keeps the secret, so a stranger stores nothing here."""

    secret: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)

    def derive(self, purpose: str) -> str:
        return hmac.new(
            self.secret.encode(errors="replace"), purpose.encode(), "sha256"
        ).hexdigest()


class Provider:
    def __init__(self, settings: Settings, claims: ClaimNames) -> None:
        self._settings = settings
        self._claims = claims
        self._issuer = _checked_issuer(settings)
        self._certificates = httpx2.create_ssl_context()

    async def address_for(self, attempt: Attempt, page: str, *, ask_again: bool) -> str:
        """Where the browser signs in. The provider then sends it back to `page`."""
        async with self._client() as client:
            made = await client.create_authorization_url(
                page,
                state=attempt.derive("state"),
                nonce=attempt.derive("nonce"),
                code_verifier=attempt.derive("verifier"),
                **({"prompt": "login"} if ask_again else {}),
            )
            if urlsplit(made["url"]).scheme not in ("https", "http"):
                raise ValueError("its authorization_endpoint is not a web address")
        return str(made["url"])

    async def redeem(self, attempt: Attempt, page: str, code: str) -> SignIn:
        async with self._client() as client:
            verifier = attempt.derive("verifier")
            token = await client.fetch_access_token(page, code=code, code_verifier=verifier)
            claims = token["userinfo"] = await client.parse_id_token(token, attempt.derive("nonce"))
            if claims is None:
                raise ValueError("it sent no ID token")
            # A failure here fails the sign-in: the missing claim could be the prefix.
            if client.server_metadata.get("userinfo_endpoint"):
                claims = {**await client.userinfo(token=token), **claims}
        return self._sign_in_from(claims)

    def _sign_in_from(self, claims: dict[str, Any]) -> SignIn:
        who = identity_from(claims, self._claims)
        if self._claims.name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise Forbidden(
                f"The address {who.name} is not verified. Verify it with your identity provider."
            )
        if not who.has("viewer"):
            log.warning("%r has no role. The claims were: %s", who.name, ", ".join(sorted(claims)))
            raise Forbidden(
                f"You signed in as {who.name}, who has no role here. Ask your administrator for "
                f"one of these, in the claim {self._claims.roles_claim!r}: {', '.join(STAFF_ROLES)}."
            )
        ends = now() + timedelta(seconds=self._settings.oidc_ttl)
        return SignIn(**who.model_dump(), issuer=self._issuer, expires_at=ends)

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Any]:
        """A new one each time, so that nobody is sent to a provider that is down."""
        settings = self._settings
        client: Any = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret,
            server_metadata_url=f"{self._issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(("openid", *settings.oidc_scopes))),
                "code_challenge_method": "S256",
                "timeout": _TIMEOUT_SECONDS,
                "verify": self._certificates,
            },
        )
        try:
            metadata = await client.load_server_metadata()
            methods = metadata.get("token_endpoint_auth_methods_supported") or ()
            if "client_secret_post" in methods and "client_secret_basic" not in methods:
                client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
            yield client
        except OAuthError as error:
            raise refusal(str(error.error), str(error.description)) from None
        except httpx2.TransportError as error:
            raise _unusable("is not answering. Try again in a moment.", error) from None
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            way_out = _CHECK_ISSUER if status == 404 else "Try again in a moment."
            raise _unusable(f"answered with the error {status}. {way_out}", error) from None
        except (JoseError, ValueError, TypeError, KeyError, AttributeError, RuntimeError) as error:
            raise _unusable(f"gave an answer that cannot be used. {_CHECK_ISSUER}", error) from None


def refusal(error: str, description: str) -> Unauthenticated:
    """Only the log has the provider's own words: the caller is not signed in."""
    log.warning("Single sign-on failed: %r, %r", clip(error, 100), clip(description, 500))
    other = f"Single sign-on failed ({clip(error, 60)}). Try again. The server's log has the cause."
    return Unauthenticated(_BY_ERROR.get(error, other))


def _unusable(what: str, error: Exception) -> Unavailable:
    log.warning("The identity provider %s (%r)", what, error)
    return Unavailable(f"The identity provider {what}")


def _checked_issuer(settings: Settings) -> str:
    needed = "issuer", "client_id", "client_secret"
    names = [f"TURNKEEP_OIDC_{n.upper()}" for n in needed if not getattr(settings, f"oidc_{n}")]
    if names:
        raise InvalidInput(
            f"Single sign-on also needs {' and '.join(names)}. "
            "Set the issuer, the client id and the client secret, or none of them."
        )
    issuer = settings.oidc_issuer or ""
    try:
        url = urlsplit(issuer)
        private = url.scheme == "https" or (url.scheme == "http" and url.hostname in _LOOPBACK)
        valid = private and url.hostname and url.port != 0 and not (url.query or url.fragment)
    except ValueError:
        valid = False
    if not valid or "/.well-known/" in issuer:
        raise InvalidInput(
            f"TURNKEEP_OIDC_ISSUER is {issuer!r}. Give the provider's https:// address without "
            "/.well-known/..., like https://login.example.com/realms/staff."
        )
    return issuer
