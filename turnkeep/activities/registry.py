"""The activities as Temporal sees them: named, heartbeating, and failing with short errors."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from temporalio import activity

from turnkeep.activities.advance.crash_loop import last_attempt_was_lost
from turnkeep.activities.asks import webhooks
from turnkeep.activities.asks.check_edit import check_edit
from turnkeep.activities.asks.publish import publish
from turnkeep.activities.combined import advance_combined
from turnkeep.activities.failures import expected_failure
from turnkeep.activities.heartbeats import Heartbeats
from turnkeep.activities.stand_by import stand_by
from turnkeep.activities.todos.update import todo_pass
from turnkeep.activities.tools.once import run_once
from turnkeep.activities.worker_context import NotDeployed, WorkerContext
from turnkeep.core.asks.webhook import WebhookEvent
from turnkeep.core.errors import Unavailable
from turnkeep.core.schedules import Firing
from turnkeep.core.todos.passes import PassRequest
from turnkeep.core.turn import protocol
from turnkeep.core.turn.protocol import (
    AdvanceArgs,
    AdvanceResult,
    AttemptOutcome,
    CheckEditArgs,
    CheckEditResult,
    PublishArgs,
    RunOnceArgs,
    TurnRef,
)
from turnkeep.service import scheduling
from turnkeep.store import Fenced
from turnkeep.telemetry import logs

_AFTER_ASK_SECONDS = 0.3


class Activities:
    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._quiet_at = 0.0
        self.heartbeats = Heartbeats(worker.tuning)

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
            self.fire,
        ]

    async def before_shutdown(self) -> None:
        """Let a workflow that has just opened an ask finish its workflow task.

        Temporal's SDK drops a task that is on its way as polling stops, and the turn then waits
        out the task's timeout. A program that exits on seeing an ask would often meet that.
        """
        await asyncio.sleep(self._quiet_at - time.monotonic())

    @activity.defn(name=protocol.ADVANCE)
    async def advance(self, args: AdvanceArgs) -> AdvanceResult:
        self._quiet_at = 0.0
        if activity.info().workflow_run_id != args.first_run_id:
            # Only the first run may queue the turn, or a reset would bring a deleted session back.
            args = args.replace(request=None)
        with self._working(args.session, args.turn):
            lost = await last_attempt_was_lost(self._worker)
            return await advance_combined(self._worker, args, activity.info().attempt, lost)

    @activity.defn(name=protocol.RUN_ONCE)
    async def run_once(self, args: RunOnceArgs) -> AttemptOutcome:
        with self._working(args.session, args.turn):
            outcome, _ = await run_once(self._worker, args)
            return outcome

    @activity.defn(name=protocol.PUBLISH)
    async def publish(self, args: PublishArgs) -> str:
        if any(ask.status == "open" for ask in args.asks):
            self._quiet_at = time.monotonic() + _AFTER_ASK_SECONDS
        with self._working(args.session, args.turn):
            return await publish(self._worker, args, activity.info().attempt)

    @activity.defn(name=protocol.CHECK_EDIT)
    async def check_edit(self, args: CheckEditArgs) -> CheckEditResult:
        with self._working(args.session, args.turn):
            if activity.info().attempt > 2 and await last_attempt_was_lost(self._worker):
                return CheckEditResult(
                    error="Workers died checking the edit. The ask is still open."
                )
            return await check_edit(self._worker, args, activity.info().attempt)

    @activity.defn(name=protocol.STAND_BY)
    async def stand_by(self, args: TurnRef) -> bool:
        with self._working(args.session, args.turn):
            return await stand_by(self._worker, args)

    @activity.defn(name=protocol.TODO_PASS)
    async def todo_pass(self, args: PassRequest) -> bool:
        with self._working(args.session, args.turn):
            if activity.info().attempt > 2 and await last_attempt_was_lost(self._worker):
                return False  # It may be what kills the workers. The next pass catches up.
            return await todo_pass(self._worker, args, activity.info().attempt)

    @activity.defn(name=protocol.DELIVER)
    async def deliver(self, args: WebhookEvent) -> bool:
        with self._working():
            return await webhooks.deliver(self._worker, args)

    @activity.defn(name=protocol.FIRE)
    async def fire(self, args: Firing) -> bool:
        with self._working():
            return await scheduling.fire(self._worker.backend, args)

    @contextmanager
    def _working(self, session: str | None = None, turn: str | None = None) -> Iterator[None]:
        try:
            with self.heartbeats.beating(), logs.about(session, turn):
                yield
        except (Unavailable, Fenced, NotDeployed) as error:
            # Expected in a running system: Temporal retries, and the turn's state says why.
            raise expected_failure(type(error).__name__, str(error)) from None
