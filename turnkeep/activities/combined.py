"""The `advance` activity, with the work of `publish` and `run_once` where the workflow asks for it.

An activity's trip through Temporal is most of a short step's time, and 6 events of the history. A
combined activity runs only the `once` attempt that the workflow names, and is itself attempted once.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from turnkeep.activities import heartbeats
from turnkeep.activities.advance.activity import advance
from turnkeep.activities.asks import webhooks
from turnkeep.activities.asks.publish import publish
from turnkeep.activities.signals import signal_is_on_its_way
from turnkeep.activities.tools.once import run_once
from turnkeep.activities.worker_context import NotDeployed, WorkerContext
from turnkeep.core.errors import Unavailable, describe
from turnkeep.core.turn import actions, protocol
from turnkeep.core.turn.protocol import AdvanceArgs, AdvanceResult, RunOnceArgs
from turnkeep.service.webhooks import endings_of
from turnkeep.store import Claim, Fenced

log = logging.getLogger("turnkeep")


async def advance_combined(
    worker: WorkerContext, args: AdvanceArgs, activity_attempt: int, worker_lost: bool = False
) -> AdvanceResult:
    return await _CombinedActivity(worker, args, activity_attempt, worker_lost).run()


class _CombinedActivity:
    def __init__(
        self, worker: WorkerContext, args: AdvanceArgs, activity_attempt: int, worker_lost: bool
    ) -> None:
        self._worker = worker
        self._args = args
        self._attempt = activity_attempt
        self._worker_lost = worker_lost
        self._published = False

    async def run(self) -> AdvanceResult:
        if once := self._args.once_attempt:
            result = await self._around_tool(once)
        else:
            result = await self._publish_and_advance()
        return result.replace(published=self._published)

    async def _publish_and_advance(self) -> AdvanceResult:
        if publication := self._args.publication:
            if await publish(self._worker, publication.args, self._attempt) == "behind":
                # The workflow's own `publish` finds the same, and parks the turn.
                return AdvanceResult(skipped=protocol.TRY_AGAIN)
            self._published = True
            inputs = self._args.inputs.replace(closed_asks=publication.closed_asks)
            self._args = self._args.replace(inputs=inputs)
        return await self._advance()

    async def _advance(self, claim: Claim | None = None) -> AdvanceResult:
        result = await advance(self._worker, self._args, self._attempt, self._worker_lost, claim)
        if state := result.ended:
            events = endings_of(state, state.ended_at or state.created_at)
            await webhooks.start_deliveries(self._worker, events, self._attempt)
        return result

    async def _around_tool(self, attempt: str) -> AdvanceResult:
        ref = self._args.snapshot_ref
        if self._args.publication:
            approved, may_run = await self._apply_approval(attempt)
            if not may_run:
                return approved
            ref = approved.snapshot_ref
        turn, session = self._args.turn, self._args.session
        args = RunOnceArgs(turn=turn, session=session, snapshot_ref=ref, attempt=attempt)
        may_start = self._may_go_on if self._args.publication else None
        outcome, claim = await run_once(self._worker, args, may_start)
        if outcome.outcome == "recorded" and claim and self._may_advance(claim, attempt):
            with _left_to_next_activity():
                if not await self._is_signalled():
                    # With the marker's claim, so that a copy that timed out stays fenced out.
                    return await self._advance(claim)
        return AdvanceResult(once_outcome=outcome, snapshot_ref=ref)

    async def _apply_approval(self, attempt: str) -> tuple[AdvanceResult, bool]:
        """With the result, whether the tool may now run in this activity."""
        result = AdvanceResult(skipped=protocol.TRY_AGAIN)
        with _left_to_next_activity():
            result = await self._publish_and_advance()
            ref = result.snapshot_ref
            if ref and _is_next(result, attempt) and not await self._is_signalled():
                # Should the worker die, this tells the workflow that the tool may have begun, and
                # which snapshot Redis must still have.
                await heartbeats.record(ref)
                return result, True
        return result, False

    async def _is_signalled(self) -> bool:
        return await signal_is_on_its_way(self._worker.backend, self._args.turn)

    def _may_advance(self, claim: Claim, attempt: str) -> bool:
        """`claim` was read before the tool ran, and an earlier attempt may have returned since."""
        assert claim.journal
        return claim.journal.attempts.keys() == {attempt} and self._may_go_on(claim)

    def _may_go_on(self, claim: Claim) -> bool:
        """False if the workflow would do something else first, or the worker is shutting down."""
        has_new_inputs = claim.inputs_version > self._args.inputs.version
        return not (has_new_inputs or self._worker.stopping.is_set())


@contextmanager
def _left_to_next_activity() -> Iterator[None]:
    """A failed activity would mean a lost call. So an error ends only the work around the tool."""
    try:
        yield
    # A shutdown cancels the activities that outlast its drain.
    except (Unavailable, Fenced, NotDeployed, asyncio.CancelledError) as error:
        log.debug("The turn goes on in another activity, after: %s", describe(error))
    except Exception as error:
        log.warning("The turn goes on in another activity, after: %s", describe(error))


def _is_next(result: AdvanceResult, attempt: str) -> bool:
    """New asks and sub-agents come before a tool, and only the workflow can open them."""
    snapshot = result.snapshot
    if snapshot is None or snapshot.asks or snapshot.subagent_calls:
        return False
    action = actions.for_workflow(snapshot)
    return (
        isinstance(action, actions.RunOnceTool)
        and action.call.attempt_id == attempt
        and not action.call.task_queue
    )
