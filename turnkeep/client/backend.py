"""The two servers, as every part of the client reaches them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from turnkeep.client.temporal import Temporal
from turnkeep.core.chain import Head
from turnkeep.core.ledger import Change, Ledger
from turnkeep.settings import Settings
from turnkeep.store import Store
from turnkeep.store.journals import Claim
from turnkeep.telemetry import turns as telemetry


@dataclass(frozen=True)
class Backend:
    settings: Settings
    store: Store
    temporal: Temporal
    task_queue: str
    door: str
    """Recorded with each decision."""
    prefetchers: dict[str, Callable[[str, Head], None]] = field(default_factory=dict)
    """By task queue, for the workers that share this client. Temporal hands them its turns."""
    checking: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while a waiter asks Temporal whether its turn is alive."""

    async def write(self, claim: Claim, ledger: Ledger, *, patient: bool = True) -> Change:
        """Journal a change, then report it. The journal takes it once, so it is reported once."""
        held = claim.snapshot.asks if claim.snapshot else []
        change = await self.store.journals.write(claim, ledger, patient=patient)
        still = {ask.id for ask in claim.snapshot.asks} if claim.snapshot else set()
        closed = [ask for ask in held if ask.id not in still]
        app = self.settings.app
        telemetry.written(app, ledger.journal, change.steps, closed, ledger.now)
        for other in change.absorbed:
            telemetry.written(app, other.journal, [], [], ledger.now)
        return change


def now() -> datetime:
    return datetime.now(UTC)
