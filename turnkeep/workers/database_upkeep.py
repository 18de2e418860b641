"""A worker's share of the work on the database: sending rows, archiving, and expiring the audit."""

import asyncio
import logging
import time
from contextlib import suppress

from turnkeep.activities.worker_context import WorkerContext
from turnkeep.clock import now
from turnkeep.core.errors import Unavailable
from turnkeep.service import archiving, outbox, reports

log = logging.getLogger("turnkeep")

_EVERY_SECONDS = 1.0
_LAST_SECONDS = 2.0


class DatabaseUpkeep:
    def __init__(self, worker: WorkerContext) -> None:
        self._backend = worker.backend
        self._worker = worker
        self._every = min(_EVERY_SECONDS, worker.tuning.sweep_every)
        self._rare_due = 0.0
        self._is_adopted = False
        self._trouble = ""

    async def start(self) -> None:
        self._is_adopted = await outbox.check_at_start(self._backend, in_place_of_another=True)

    async def run(self) -> None:
        while self._backend.database.is_set:
            await asyncio.sleep(self._every)
            try:
                while await self.step():
                    pass
                self._trouble = ""
            except Unavailable as error:
                if self._trouble != (trouble := str(error)):
                    log.warning("Turns go on, and their rows wait in Redis. %s", trouble)
                self._trouble = trouble
            except Exception:
                log.exception("The work on the database failed, and will be tried again")

    async def step(self) -> bool:
        """True if more is waiting."""
        backend = self._backend
        if not self._is_adopted:
            await outbox.adopt(backend, in_place_of_another=True)
            self._is_adopted = True
        has_more = await outbox.send_next(
            backend, await backend.store.outbox.open_sessions(newest=False)
        )
        if time.monotonic() >= self._rare_due:
            self._rare_due = time.monotonic() + self._worker.tuning.sweep_every
            await self._rare_work()
        if not (after := backend.settings.archive_after):
            return has_more
        idle_since, until = now().timestamp() - after, time.monotonic() + _EVERY_SECONDS
        while await archiving.archive_next(backend, idle_since):
            if time.monotonic() > until:
                return True
        return has_more

    async def _rare_work(self) -> None:
        backend, sql = self._backend, await self._backend.database.sql()
        if await sql.listing.has_expired_audit(now()):
            await sql.connection.write(lambda tx: sql.writer(tx).drop_expired_audit(now()))
        for budget in await backend.store.budgets.all(now()) if self._worker.checks_budgets else ():
            if budget.spent_is_partial:
                await reports.add_earlier_spend(backend, budget)

    async def finish(self) -> None:
        """So that the tables are current for whoever reads them after a short run."""
        if self._is_adopted and not self._trouble:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_LAST_SECONDS):
                    await outbox.catch_up(self._backend)
