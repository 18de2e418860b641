"""The activities as Temporal sees them: named, heartbeating, and failing with short errors."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from temporalio import activity

from turnkeep.activities import announcing, asking
from turnkeep.activities.advance import advance
from turnkeep.activities.engine import Engine, NotDeployed
from turnkeep.activities.heartbeats import Heartbeats
from turnkeep.activities.once import run_once
from turnkeep.activities.todo_pass import todo_pass
from turnkeep.core import protocol
from turnkeep.core.errors import Unavailable
from turnkeep.core.protocol import (
    Address,
    Advance,
    CheckEdit,
    EditChecked,
    Progress,
    Publish,
    RunOnce,
    Tried,
)
from turnkeep.core.todos.passes import Nudge
from turnkeep.core.webhook import Notice
from turnkeep.store.journals import Fenced
from turnkeep.telemetry import logs

_SETTLE_SECONDS = 0.3


class Activities:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._settled_at = 0.0
        self.heartbeats = Heartbeats(engine.tuning)

    @property
    def all(self) -> list[Callable[..., Any]]:
        return [
            self.advance,
            self.run_once,
            self.publish,
            self.check_edit,
            self.stand_by,
            self.todo_pass,
            self.deliver,
        ]

    async def settle(self) -> None:
        """Before a shutdown, let a workflow that has just opened an ask come to rest.

        Temporal's SDK drops a task that is on its way as polling stops, and the turn then waits
        out the task's timeout. A program that exits on seeing an ask would often meet that.
        """
        await asyncio.sleep(self._settled_at - time.monotonic())

    @activity.defn(name=protocol.ADVANCE)
    async def advance(self, args: Advance) -> Progress:
        self._settled_at = 0.0
        with self._working(args.session, args.turn):
            return await advance(self._engine, args, activity.info().attempt)

    @activity.defn(name=protocol.RUN_ONCE)
    async def run_once(self, args: RunOnce) -> Tried:
        with self._working(args.session, args.turn):
            return await run_once(self._engine, args)

    @activity.defn(name=protocol.PUBLISH)
    async def publish(self, args: Publish) -> str:
        if any(ask.status == "open" for ask in args.asks):
            self._settled_at = time.monotonic() + _SETTLE_SECONDS
        with self._working(args.session, args.turn):
            outcome = await asking.publish(self._engine, args)
            if outcome != "behind":
                await announcing.announce(self._engine, args.asks, activity.info().attempt)
            return outcome

    @activity.defn(name=protocol.CHECK_EDIT)
    async def check_edit(self, args: CheckEdit) -> EditChecked:
        with self._working(args.session, args.turn):
            return await asking.check_edit(self._engine, args, activity.info().attempt)

    @activity.defn(name=protocol.STAND_BY)
    async def stand_by(self, args: Address) -> bool:
        with self._working(args.session, args.turn):
            return await asking.stand_by(self._engine, args)

    @activity.defn(name=protocol.TODO_PASS)
    async def todo_pass(self, args: Nudge) -> bool:
        with self._working(args.session, args.turn):
            return await todo_pass(self._engine, args, activity.info().attempt)

    @activity.defn(name=protocol.DELIVER)
    async def deliver(self, args: Notice) -> bool:
        with self._working():
            return await announcing.deliver(self._engine, args)

    @contextmanager
    def _working(self, session: str | None = None, turn: str | None = None) -> Iterator[None]:
        try:
            with self.heartbeats.beating(), logs.about(session, turn):
                yield
        except (Unavailable, Fenced, NotDeployed) as error:
            # Expected in a running system: Temporal retries, and the turn's state says why.
            raise asking.waiting(type(error).__name__, str(error)) from None
