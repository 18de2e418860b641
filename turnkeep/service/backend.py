"""The connections to Redis, Temporal and the database, with the settings that go with them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from turnkeep.core.session.chain import Head
from turnkeep.core.turn.transaction import Change, TurnTransaction
from turnkeep.service.database import Database
from turnkeep.service.temporal import Temporal
from turnkeep.settings import Settings
from turnkeep.store import Claim, Store
from turnkeep.telemetry import turns as telemetry


@dataclass(frozen=True)
class Backend:
    settings: Settings
    store: Store
    database: Database
    temporal: Temporal
    task_queue: str
    door: str
    """The entry point, such as `cli` or `http`. It is recorded with each decision."""
    prefetchers: dict[str, Callable[[str, Head], None]] = field(default_factory=dict)
    """By task queue: a function that tells this process's worker to start loading a session."""
    liveness_check: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while a waiter asks Temporal whether its turn is alive."""

    def workflow_id(self, kind: str, name: str) -> str:
        """For a workflow that is not a turn."""
        return f"tk:{self.settings.app}:{kind}:{name}"

    async def write(
        self, claim: Claim, tx: TurnTransaction, *, retry_forever: bool = True
    ) -> Change:
        """Write a transaction, then its telemetry. Only one writer succeeds, so none is doubled."""
        held = claim.snapshot.asks if claim.snapshot else []
        change = await self.store.journals.write(claim, tx, retry_forever=retry_forever)
        still = {ask.id for ask in claim.snapshot.asks} if claim.snapshot else set()
        closed = [ask for ask in held if ask.id not in still]
        app = self.settings.app
        telemetry.written(app, tx.journal, change.steps, closed, tx.now)
        for other in change.merged:
            telemetry.written(app, other.journal, [], [], tx.now)
        return change
