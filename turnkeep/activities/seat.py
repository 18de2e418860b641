"""One activity's hold on a turn: its claim, its machine, and the session as the model sees it."""

import asyncio
from collections.abc import Collection, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from turnkeep.activities import heartbeats, workspace
from turnkeep.activities.engine import Engine
from turnkeep.client.backend import now
from turnkeep.core.chain import Link, Step
from turnkeep.core.errors import Unavailable
from turnkeep.core.ledger import Ledger
from turnkeep.core.machine import Machine
from turnkeep.core.state import Event
from turnkeep.core.view import View
from turnkeep.store.journals import Claim

# Most steps are over before this, and never pay for a subscription.
_WATCH_AFTER = 0.1
_WATCH_EVERY = 5.0


T = TypeVar("T")


class Interrupted(Exception):
    """A step was left unfinished, and the turn must go back to its workflow."""


class Seat:
    def __init__(self, engine: Engine, claim: Claim) -> None:
        assert claim.journal
        self.engine = engine
        self.claim = claim
        self.journal = claim.journal
        self.ledger = Ledger(claim.journal, now())
        self.machine = Machine(self.ledger)
        self.view = View([])
        self.steps: list[Step] = []
        """Those written from this seat."""
        self.absorbed: list[str] = []
        self._store = engine.backend.store
        self._cancelled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._watcher: asyncio.Task[None] | None = None

    async def write(self) -> None:
        if not self.journal.record.state.ended:
            heartbeats.between_steps()
        await workspace.before_write(self.engine, self.ledger)
        change = await self.engine.backend.write(self.claim, self.ledger)
        self.view.extend([Link(link.ref, link.size, link.entry) for link in change.links])
        self.steps += change.steps
        self.absorbed += [other.turn for other in change.absorbed]
        self.machine.follow(self.view.links)

    async def emit(self, type_: str, /, **data: Any) -> None:
        event = Event(type=type_, data={**data, "at": now().isoformat()})
        await self._store.journals.emit(self.claim, [event])

    async def wait(self, tasks: Collection[asyncio.Future[Any]]) -> bool:
        """For the first of `tasks`. False if a cancel or the turn's deadline comes first."""
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        deadline = self.machine.snapshot.deadline
        await asyncio.wait(
            [*tasks, self._cancelled],
            timeout=(deadline - now()).total_seconds() + 0.001 if deadline else None,
            return_when=asyncio.FIRST_COMPLETED,
        )
        self.ledger.now = now()
        return any(task.done() for task in tasks)

    async def finish(self, work: Coroutine[Any, Any, T]) -> T:
        """The outcome of `work`, unless a cancel or the deadline comes first."""
        task = asyncio.create_task(work)
        try:
            if not await self.wait([task]):
                raise Interrupted
            return task.result()
        finally:
            task.cancel()

    async def pause(self, delay: float) -> None:
        """Wait before another try. A worker that is shutting down leaves that try to the next."""

        async def sleep() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self.engine.stopping.wait()
                raise Interrupted

        await self.finish(sleep())

    async def _watch(self) -> None:
        await asyncio.sleep(_WATCH_AFTER)
        claim, db = self.claim, self._store.db
        with db.watch.on(db.keys.session(claim.session).turn(claim.turn).journal) as bell:
            while not claim.cancel:
                await bell.wait(_WATCH_EVERY)
                with suppress(Unavailable):
                    await self._store.journals.refresh(claim)
        self._cancelled.set_result(None)

    def leave(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        if self.view.is_whole:
            self.engine.history.keep(self.claim.session, self.view)
