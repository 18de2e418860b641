"""The sweep: a worker's periodic repair of dead turns, stale indexes and expired sessions."""

import asyncio
import logging
import random

from turnkeep.activities import workspace
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.clock import now
from turnkeep.core.errors import Unavailable
from turnkeep.core.ids import session_hash
from turnkeep.core.turn import protocol
from turnkeep.core.turn.state import TurnRecord
from turnkeep.service.deletion import clear_tombstones
from turnkeep.service.reconcile import reconcile, wake_if_stalled
from turnkeep.telemetry import instruments

log = logging.getLogger("turnkeep")

# A dead turn that is delayed, asleep or far back in a queue holds up nobody, and there may be very
# many live ones. So Temporal is asked about such turns only in a random sample, of this many a page.
_SAMPLED = 4


class Sweep:
    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._backend = worker.backend
        self._store = worker.backend.store
        self._every = worker.tuning.sweep_every
        self._indexes = self._store.index_sweep()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._every * random.uniform(0.5, 1))
            try:
                await self.sweep()
            except Unavailable as error:
                log.warning("The sweep will try again: %s", error)
            except Exception:
                log.exception("The sweep failed, and will try again")

    async def sweep(self) -> None:
        records = await self._indexes.next_open_turns()
        random.shuffle(records)
        asleep = await self._indexes.asleep(records)
        for at, record in enumerate(records):
            sampled = at < _SAMPLED
            if sampled or not (record.is_delayed or asleep[at]):
                with self._store.unreadable.passing_over(session_hash(record.state.session)):
                    await self._check(record, sampled)
        await self._indexes.prune_inbox()
        waiting = await self._store.inbox.count()
        instruments.open_asks.set(waiting, {instruments.APP: self._backend.settings.app})
        await self._store.workers.alive(prune=True)
        if ttl := self._backend.settings.session_ttl:
            await self._store.sessions.expire(now().timestamp() - ttl, now().timestamp())
        await workspace.mark_ended_sessions(self._worker)
        await clear_tombstones(self._backend)

    async def _check(self, record: TurnRecord, sampled: bool) -> None:
        state = record.state
        queued = state.status == "queued"
        position = (
            await self._store.journals.queue_position(state.session, state.id) if queued else 0
        )
        if position and position > 1 and not sampled:
            return
        if not (workflow := await reconcile(self._backend, state.session, state.id)):
            return
        waits_in = {each.activity_type.name for each in workflow.raw_description.pending_activities}
        if queued and position == 0 and protocol.STAND_BY in waits_in:
            await self._backend.temporal.signal(state.id, protocol.WAKE)  # its wake-up was lost
        await wake_if_stalled(self._backend, state, workflow)
