"""A turn's side of the todo list: it asks for passes, and never fails over one."""

import asyncio
import logging

from turnkeep.activities.engine import Engine
from turnkeep.activities.tooling import describe
from turnkeep.core import protocol
from turnkeep.core.snapshot import Snapshot
from turnkeep.core.todos.passes import Backlog, Nudge
from turnkeep.store.keys import Keys, place_of

log = logging.getLogger("turnkeep")

_PATIENCE = 3.0


class Nudger:
    def __init__(self, engine: Engine, session: str) -> None:
        self._engine = engine
        self._session = session
        self._checked = 0
        self._tasks: set[asyncio.Task[None]] = set()

    def check(self, snapshot: Snapshot | None) -> None:
        """In the background, ask for a pass over the turn as far as `snapshot`, if one is due."""
        if not snapshot or not snapshot.keeper or snapshot.work == self._checked:
            return
        self._checked = snapshot.work
        task = asyncio.create_task(self._send(snapshot, snapshot.keeper, final=False))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def gather(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)

    def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def review(self, snapshot: Snapshot | None) -> None:
        """Ask for an ended turn's final review. Asking twice gets one."""
        if snapshot and snapshot.keeper and snapshot.work:
            await self._send(snapshot, snapshot.keeper, final=True)

    async def _send(self, snapshot: Snapshot, agent: str, *, final: bool) -> None:
        backend = self._engine.backend
        nudge = Nudge(
            session=self._session,
            turn=snapshot.turn,
            agent=agent,
            first=snapshot.baseline.rev + 1,
            rev=snapshot.tip.rev,
            work=snapshot.work,
            final=final,
        )
        try:
            async with asyncio.timeout(_PATIENCE):
                if not (await backend.store.todos.read(self._session)).is_worth_sending(nudge):
                    return
                async with backend.temporal.calling() as client:
                    await client.start_workflow(
                        protocol.TODOS,
                        Backlog(),
                        id=workflow_id(backend.store.db.keys, self._session),
                        task_queue=backend.task_queue,
                        start_signal=protocol.NUDGE,
                        start_signal_args=[nudge],
                    )
        except Exception as error:
            log.warning("Turn %s could not ask for a todo pass: %s", nudge.turn, describe(error))


def workflow_id(keys: Keys, session: str) -> str:
    return f"{keys.prefix}todos:{place_of(session)}"
