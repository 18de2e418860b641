"""The sweep: finds what no client or queued turn has come across, a page at a time."""

import asyncio
import logging
import random
from datetime import timedelta

from turnkeep.activities import workspace
from turnkeep.activities.engine import Engine
from turnkeep.client.backend import now
from turnkeep.client.reconcile import reconcile, wake_if_adrift
from turnkeep.core.errors import Unavailable
from turnkeep.store.index import PAGE, Hint
from turnkeep.telemetry import instruments

log = logging.getLogger("turnkeep")

# A hint comes before its fact. One this old is from a sender that died in between.
_ORPHANED = timedelta(hours=1)


class Sweep:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._backend = engine.backend
        self._store = engine.backend.store
        self._every = engine.tuning.sweep_every
        self._cursors: dict[str, Hint | None] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._every * random.uniform(0.5, 1))
            try:
                await self.once()
            except Unavailable as error:
                log.warning("The sweep will try again: %s", error)
            except Exception:
                log.exception("The sweep failed, and will try again")

    async def once(self) -> None:
        await self._turns()
        await self._asks()
        waiting = await self._store.db.read("ZCARD", self._store.index.inbox)
        instruments.open_asks.set(waiting, {instruments.APP: self._backend.settings.app})
        await self._store.roster.alive(prune=True)
        if ttl := self._backend.settings.session_ttl:
            await self._store.sessions.expire(now().timestamp() - ttl, now().timestamp())
        await workspace.correct_phases(self._engine)

    async def _page(self, key: str) -> list[Hint]:
        page: list[Hint] = await anext(self._store.index.pages(key, self._cursors.get(key)), [])
        self._cursors[key] = page[-1] if len(page) == PAGE else None
        return page

    async def _turns(self) -> None:
        hints = await self._page(self._store.index.open_turns)
        stale = []
        for hint, record in zip(hints, await self._store.turns.check(hints), strict=True):
            if record.state.ended if record else now() - hint.at > _ORPHANED:
                stale.append(hint)
            elif record and (
                workflow := await reconcile(self._backend, record.state.session, hint.id)
            ):
                await wake_if_adrift(self._backend, record.state, workflow)
        await self._store.index.close(turns=stale)

    async def _asks(self) -> None:
        hints = await self._page(self._store.index.inbox)
        checked = await self._store.inbox.check(hints)
        await self._store.index.close(
            asks=[
                hint
                for hint, (ask, _) in zip(hints, checked, strict=True)
                if (ask.status not in ("draft", "open") if ask else now() - hint.at > _ORPHANED)
            ]
        )
