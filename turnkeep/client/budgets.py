"""What each tenant may spend."""

import asyncio
import logging
from contextlib import suppress

from turnkeep.clock import now
from turnkeep.core.budgets import Budget, Per, budget_of, check_tenant
from turnkeep.core.errors import Unavailable, not_found
from turnkeep.service import reports
from turnkeep.service.backend import Backend

log = logging.getLogger("turnkeep")

# Workers report every 2 s, and one that has been silent for 6 s no longer counts.
_WORKERS_SECONDS = 7.0
_REPORT_SECONDS = 10.0


class Budgets:
    """What each tenant may spend. It is `Client.budgets`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._budgets = backend.store.budgets

    async def set(
        self, tenant: str, cost: float | None = None, tokens: int | None = None, per: Per = "month"
    ) -> Budget:
        """Make or replace a tenant's budget. What it has spent in this period already counts.

        Args:
            cost: US dollars.
            per: a `day`, a `week` from Monday or a calendar `month`, in UTC.
        """
        budget = budget_of(tenant, cost, tokens, per)
        await self._budgets.put(budget)
        await self._until_workers_know()
        with suppress(Unavailable, TimeoutError):  # Workers then do it.
            async with asyncio.timeout(_REPORT_SECONDS):
                await reports.add_earlier_spend(self._backend, budget)
        return await self._budgets.get(tenant, now()) or budget

    async def _until_workers_know(self) -> None:
        backend = self._backend
        with suppress(TimeoutError):
            async with asyncio.timeout(_WORKERS_SECONDS):
                while not all(w.checks_budgets for w in await backend.store.workers.alive()):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                return
        log.warning("Some workers do not check budgets. Upgrade those of release 0.1.0.")

    async def list(self) -> list[Budget]:
        """By tenant, each with what it has spent in its current period."""
        return sorted(await self._budgets.all(now()), key=lambda budget: budget.tenant)

    async def delete(self, tenant: str) -> None:
        """Lift a tenant's budget. Raises `NotFound` if it has none."""
        check_tenant(tenant)
        if not await self._budgets.remove(tenant):
            raise not_found(
                f"The tenant {tenant!r} has no budget.", "List them: turnkeep budget list"
            )
