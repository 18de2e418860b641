"""Makes, lists and revokes the HTTP server's tokens."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from turnkeep.clock import now
from turnkeep.core.errors import InvalidInput, not_found
from turnkeep.core.ids import check_id
from turnkeep.core.wire import Duration
from turnkeep.service.backend import Backend
from turnkeep.store import END_USER, STAFF_ROLES, Token

log = logging.getLogger("turnkeep")

# Inside the class, `list` is a method.
TokenList = list[Token]


class Tokens:
    """The tokens that the HTTP server accepts. It is `Client.tokens`."""

    def __init__(self, backend: Backend) -> None:
        self._app = backend.settings.app
        self._tokens = backend.store.tokens

    async def create(
        self,
        name: str,
        *,
        roles: Sequence[str] = ("viewer",),
        prefix: str = "",
        agents: Sequence[str] | None = None,
        expires: Duration | None = None,
    ) -> str:
        """A new token. Only its hash is stored, so it cannot be read again.

        Args:
            name: who sends and decides with it.
            prefix: it reaches only sessions whose ids start so. End it with "/".
            agents: those that it may name in a send. By default, any.
            expires: how long it lasts, as seconds or a `timedelta`. By default, until revoked.
        """
        created_at = now()
        token = Token(
            name=check_id(name.strip() if isinstance(name, str) else name, "token name"),
            roles=_names(roles, "role"),
            prefix="" if prefix == "" else check_id(prefix, "prefix"),
            agents=None if agents is None else _names(agents, "agent"),
            created_at=created_at,
            expires_at=None if expires is None else _expiry(created_at, expires),
        )
        _check_opens_something(token)
        if END_USER in token.roles and token.prefix[-1:].isalnum():
            log.warning(
                "The prefix %r also reaches sessions such as %r. End it with '/'.",
                prefix,
                prefix + "2",
            )
        return await self._tokens.create(token)

    async def list(self) -> TokenList:
        """Oldest first, without their secrets."""
        return await self._tokens.all()

    async def revoke(self, which: str) -> TokenList:
        """Revoke a token, given itself or its id, or every token with a name."""
        if revoked := await self._tokens.revoke(str(which)):
            return revoked
        # The argument may be another app's secret, so the message leaves it out.
        raise not_found(f"App {self._app!r} has no such token.", "List them: turnkeep token list")


def _names(given: object, what: str) -> list[str]:
    if not isinstance(given, list | tuple | set | frozenset):
        raise InvalidInput(f"`{what}s` is a list of names. Write {what}s=[{given!r:.60}].")
    return list(dict.fromkeys(check_id(each, f"token's {what}") for each in given))


def _expiry(start: datetime, expires: Duration) -> datetime:
    try:
        life = expires if isinstance(expires, timedelta) else timedelta(seconds=expires)
        if life > timedelta(0):
            return start + life
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidInput(
        f"`expires` is {expires!r:.60}. Give seconds or a timedelta above zero, or None for never."
    )


def _check_opens_something(token: Token) -> None:
    if set(token.roles) & set(STAFF_ROLES):
        return
    if END_USER not in token.roles:
        raise InvalidInput(
            f"A token needs one of the roles {', '.join(STAFF_ROLES)} or {END_USER}, or it opens "
            "nothing. To let it decide, add the role approver."
        )
    if not token.prefix:
        raise InvalidInput(
            f"The role {END_USER} opens nothing without a prefix. Give one, like 'acme/ana/'."
        )
