"""The HTTP server's tokens. Only hashes are stored, so reading Redis gives nobody a credential."""

import hashlib
import secrets
from datetime import datetime, timedelta

from turnkeep.core.wire import Wire
from turnkeep.store.database import Database
from turnkeep.store.script import Script

TOKEN_PREFIX = "tk_"
STAFF_ROLES = ("viewer", "sender", "approver", "admin")
END_USER = "end_user"

# Release 0.1.0 would ignore a token's `agents`. It cannot find one stored under this mark, so it
# refuses the token, and can still list it and revoke it by name or id.
_WITH_AGENTS = "agents:"
_KEPT_AFTER_EXPIRY = timedelta(days=7)


class Token(Wire):
    id: str = ""
    """The start of its hash."""
    name: str
    """Who decides with it. Tokens of one name are one person."""
    roles: list[str]
    prefix: str = ""
    agents: list[str] | None = None
    """Those that it may name in a send. With None, any."""
    created_at: datetime
    expires_at: datetime | None = None


def hash_of(secret: str) -> str:
    # A secret has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def token_id(secret: str) -> str:
    return hash_of(secret)[:12]


class Tokens:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._key = db.keys.shared + "tokens"
        self._cursor = 0

    async def create(self, token: Token) -> str:
        """Returns the secret, which cannot be read again."""
        secret, script = TOKEN_PREFIX + secrets.token_hex(32), Script()
        field = ("" if token.agents is None else _WITH_AGENTS) + hash_of(secret)
        script.do("HSET", self._key, field, token.replace(id=token_id(secret)).encode())
        if stale := await self._some_expired_before(token.created_at - _KEPT_AFTER_EXPIRY):
            script.do("HDEL", self._key, *stale)
        await self._db.run(script)
        return secret

    async def find(self, secret: str) -> Token | None:
        return await self.find_by_hash(hash_of(secret))

    async def find_by_hash(self, hashed: str) -> Token | None:
        values = await self._db.read("HMGET", self._key, hashed, _WITH_AGENTS + hashed)
        value = values[0] or values[1]
        return Token.model_validate_json(value) if value else None

    async def all(self) -> list[Token]:
        return sorted((await self._by_hash()).values(), key=lambda token: token.created_at)

    async def revoke(self, which: str) -> list[Token]:
        """By name, id or secret."""
        doomed = {
            hashed: token
            for hashed, token in (await self._by_hash()).items()
            if which in (token.name, token.id)
            or hash_of(which) == hashed.removeprefix(_WITH_AGENTS)
        }
        if doomed:
            script = Script()
            script.do("HDEL", self._key, *doomed)
            await self._db.run(script)
        return list(doomed.values())

    async def _some_expired_before(self, moment: datetime) -> list[str]:
        """From the next page of a scan, so that a token for each sign-in does not fill Redis."""
        self._cursor, fields = await self._db.read("HSCAN", self._key, self._cursor, "COUNT", 20)
        return [
            field.decode()
            for field, value in fields.items()
            if (Token.model_validate_json(value).expires_at or moment) < moment
        ]

    async def _by_hash(self) -> dict[str, Token]:
        fields = await self._db.read("HGETALL", self._key)
        return {key.decode(): Token.model_validate_json(value) for key, value in fields.items()}
