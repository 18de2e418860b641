"""One `advance` activity's exclusive right to write a turn, and waits that a cancel can end."""

import asyncio
from collections.abc import Collection, Coroutine
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from turnkeep.activities import heartbeats, workspace
from turnkeep.activities.scope import Scope
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.clock import now
from turnkeep.core.errors import FlowChanged, Unavailable
from turnkeep.core.session.chain import Step
from turnkeep.core.turn.machine import TurnMachine
from turnkeep.core.turn.snapshot import Call
from turnkeep.core.turn.state import Blocked, Event
from turnkeep.store import Claim

# Most steps end sooner than this, and so never pay for a subscription.
_SUBSCRIBE_AFTER_SECONDS = 0.1
_POLL_SECONDS = 5.0

T = TypeVar("T")


class Interrupted(Exception):
    """A cancel, the deadline or a shutdown cut a step short. `advance` returns to the workflow."""


class TurnLease:
    def __init__(self, worker: WorkerContext, claim: Claim) -> None:
        assert claim.journal
        self.worker = worker
        self.claim = claim
        self.journal = claim.journal
        self.machine = TurnMachine(claim.journal, now())
        self.steps: list[Step] = []
        """Those written under this lease."""
        self.merged_turns: list[str] = []
        """The queued turns that steered this one, and whose workflows must be woken to close."""
        self._store = worker.backend.store
        self._cancelled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._watcher: asyncio.Task[None] | None = None
        self._isolated = False

    async def write(self) -> None:
        tx = self.machine.tx
        if not tx.state.ended:
            heartbeats.between_steps()
        await workspace.before_write(self.worker, tx)
        change = await self.worker.backend.write(self.claim, tx)
        self.machine.written(change)
        self.steps += change.steps
        self.merged_turns += [other.turn for other in change.merged]
        if not self.journal.record.crashes:
            self._end_isolation()

    def scope(self, agent: str, call: Call | None = None) -> Scope:
        return Scope.of(self.worker, self.journal, agent, call)

    async def park(self, error: Unavailable) -> NoReturn:
        """Tell readers why the turn cannot go on, and have Temporal try the activity again."""
        changed = isinstance(error, FlowChanged)
        self.machine.blocked(Blocked(reason="retrying", detail=str(error), code_changed=changed))
        if self.machine.tx.change.dirty:
            await self.write()
        raise error

    async def isolate(self) -> None:
        """Wait until no other turn on this worker is on its last attempt. See `crash_loop.py`.

        The lock is held until the step is over.
        """

        async def acquire() -> None:
            self._isolated = await self.worker.last_attempts.acquire()

        await self.run(acquire())

    def _end_isolation(self) -> None:
        if self._isolated:
            self._isolated = False
            self.worker.last_attempts.release()

    async def emit(self, type_: str, /, **data: Any) -> None:
        """Write an event in the middle of a step."""
        event = Event(type=type_, data={**data, "at": now().isoformat()})
        await self._store.journals.emit(self.claim, [event])

    async def wait(self, tasks: Collection[asyncio.Future[Any]]) -> bool:
        """Wait for the first of `tasks`. False if a cancel or the turn's deadline comes first."""
        self._watcher = self._watcher or asyncio.create_task(self._watch_for_cancel())
        deadline = self.journal.snapshot.deadline if self.journal.snapshot else None
        await asyncio.wait(
            [*tasks, self._cancelled],
            timeout=(deadline - now()).total_seconds() + 0.001 if deadline else None,
            return_when=asyncio.FIRST_COMPLETED,
        )
        self.machine.set_time(now())
        return any(task.done() for task in tasks)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """The outcome of `work`. Raises `Interrupted` if a cancel or the deadline comes first."""
        task = asyncio.create_task(work)
        try:
            if not await self.wait([task]):
                raise Interrupted
            return task.result()
        finally:
            task.cancel()

    async def wait_for_share(self) -> bool:
        """Wait until the fair queue starts this step. False if a cancel or the deadline is first."""
        if (place := self.worker.fair_queue.join(self.claim.session)) is None:
            return True
        try:
            return await self.wait([place])
        finally:
            place.cancel()

    async def sleep(self, delay: float) -> None:
        """Wait before a retry. A worker that is shutting down leaves the retry to another."""

        async def until_shutdown() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self.worker.stopping.wait()
                raise Interrupted

        await self.run(until_shutdown())

    async def _watch_for_cancel(self) -> None:
        await asyncio.sleep(_SUBSCRIBE_AFTER_SECONDS)
        claim = self.claim
        with self._store.subscribe.to_inputs(claim.session, claim.turn) as subscription:
            while not claim.cancel:
                await subscription.wait(_POLL_SECONDS)
                with suppress(Unavailable):
                    await self._store.journals.refresh(claim)
        self._cancelled.set_result(None)

    def release(self) -> None:
        self._end_isolation()
        if self._watcher:
            self._watcher.cancel()
        if self.machine.tx.state.ended:
            self.worker.flows.drop(self.claim.turn)
        if self.machine.view.is_whole:
            self.worker.views.keep(self.claim.session, self.machine.view)
