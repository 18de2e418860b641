"""Keeps a turn that kills its workers from taking other turns with it.

Every turn on a worker is cut off when it dies, and nothing says which was to blame. So those that
were cut off again wait for different, growing times, and each death is counted only against the
turns that were running. A worker runs only one turn's last attempt at a time.
"""

import asyncio
import logging
import random
from contextlib import suppress

from temporalio import activity

from turnkeep.activities.advance.lease import TurnLease
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.core.errors import Unavailable
from turnkeep.core.limits import MAX_CRASHES
from turnkeep.core.turn import endings, results
from turnkeep.core.turn.protocol import AdvanceArgs
from turnkeep.store import Claim

log = logging.getLogger("turnkeep")


async def last_attempt_was_lost(worker: WorkerContext) -> bool:
    """Whether the current activity's previous attempt stopped heartbeating, rather than failed."""
    info = activity.info()
    if info.attempt > 1 and info.workflow_id:
        with suppress(Unavailable):
            if workflow := await worker.backend.temporal.describe(info.workflow_id):
                return any(
                    pending.activity_id == info.activity_id
                    and pending.last_failure.HasField("timeout_failure_info")
                    for pending in workflow.raw_description.pending_activities
                )
    return False


def was_lost_after_tool(args: AdvanceArgs, claim: Claim) -> bool:
    """Whether a worker died in a `once` tool's activity, after that had gone on to advance."""
    reported, before, stored = args.inputs.once_outcome, args.snapshot_ref, claim.snapshot
    died = reported is not None and reported.detail == results.WORKER_LOST
    return bool(died and before and stored and stored.tip.rev > before.tip.rev)


async def recover(lease: TurnLease, *, worker_lost: bool) -> None:
    """Count a death, and wait if it is not the first. Raises `Interrupted` if the wait is cut."""
    machine, worker = lease.machine, lease.worker
    if worker_lost:
        doing = endings.doing(machine.running_tools)
        log.warning("A worker died or froze while this turn %s.", doing)
        machine.worker_lost()
        await lease.write()
    crashes = lease.journal.record.crashes
    if not (crashes and crashes.waiting) or machine.is_ending or machine.is_overdue:
        return
    unit = worker.tuning.heartbeat_timeout
    await lease.sleep(unit * 2 ** (crashes.count - 2) * random.uniform(0.1, 0.7))
    if crashes.count == MAX_CRASHES - 1:
        await lease.isolate()
    # A `once` tool that dies with the worker has an unknown outcome, which a person must resolve.
    with suppress(TimeoutError):
        async with asyncio.timeout(2 * unit):
            while worker.once_tools:
                await asyncio.wait(worker.once_tools)
    machine.crash_wait_ended()
    await lease.write()
