"""Who is signed in to the web page. Only a hash of each cookie is stored, and no credential."""

import secrets
from datetime import datetime

from turnkeep.core.wire import Wire
from turnkeep.store.database import Database
from turnkeep.store.script import Script
from turnkeep.store.tokens import hash_of

SIGN_IN_PREFIX = "sign-in_"


class SignIn(Wire):
    name: str
    roles: list[str]
    prefix: str = ""
    agents: list[str] | None = None
    expires_at: datetime | None = None
    token_hash: str | None = None
    """The hash of the token that the person signed in with. Revoking that ends the sign-in."""
    issuer: str | None = None
    """The identity provider that named the person. It ends when that is no longer trusted."""


class SignIns:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def create(self, sign_in: SignIn, kept_seconds: int) -> str:
        """Returns the cookie's value, which cannot be read again."""
        secret, script = SIGN_IN_PREFIX + secrets.token_hex(32), Script()
        # As `Script.allow_when_full` does, so that someone can sign in to delete sessions.
        script.do("DEL", self._key(secret))
        script.do("HSET", self._key(secret), "who", sign_in.encode())
        script.do("EXPIRE", self._key(secret), kept_seconds)
        await self._db.run(script)
        return secret

    async def find(self, secret: str) -> SignIn | None:
        value = await self._db.read("HGET", self._key(secret), "who")
        return SignIn.model_validate_json(value) if value else None

    async def end(self, secret: str) -> None:
        script = Script()
        script.do("DEL", self._key(secret))
        await self._db.run(script)

    def _key(self, secret: str) -> str:
        return f"{self._db.keys.shared}sign-in:{hash_of(secret)}"
