"""Secret answers. They are kept beside the root turn's journal, and removed when that turn ends."""

from turnkeep.core.asks.models import Ask
from turnkeep.core.flows.secrets import new_handle
from turnkeep.core.ids import root_of
from turnkeep.core.wire import Wire
from turnkeep.store.database import Database
from turnkeep.store.keys import TurnKeys
from turnkeep.store.script import Script, equals


class _Secret(Wire):
    ask: str
    value: str


class Secrets:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def handle_for(self, ask: Ask, value: str) -> str:
        """The same for a repeated answer. The value is stored only while the ask is open."""
        keys = self._keys(ask.session, ask.parents[0] if ask.parents else ask.turn)
        secret = _Secret(ask=ask.id, value=value)
        for handle, stored in (await self._all(keys)).items():
            if stored == secret:
                return handle
        handle, script = new_handle(), Script()
        if ask.status == "open":
            with script.when(equals(1, "HEXISTS", keys.journal, "request")):
                script.do("HSET", keys.secrets, handle, self._db.pack(secret))
            await self._db.run(script)
        return handle

    async def values(self, session: str, root_turn: str) -> dict[str, str]:
        """By handle."""
        stored = await self._all(self._keys(session, root_turn))
        return {handle: secret.value for handle, secret in stored.items()}

    def _keys(self, session: str, root_turn: str) -> TurnKeys:
        return self._db.keys.session(root_of(session)).turn(root_turn)

    async def _all(self, keys: TurnKeys) -> dict[str, _Secret]:
        fields = await self._db.read("HGETALL", keys.secrets)
        return {name.decode(): self._db.unpack(_Secret, value) for name, value in fields.items()}
