"""A `once` tool's activity. Temporal attempts it once.

An intent marker is written to the journal before the tool is called. A marker with no result means
that the effect may have happened, and the tool is then never called again unless someone says so.
"""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack

from turnkeep.activities import workspace
from turnkeep.activities.scope import Scope
from turnkeep.activities.signals import Signalled
from turnkeep.activities.tools import execute
from turnkeep.activities.tools.call import run_call
from turnkeep.activities.tools.preview import PreviewChanged, look_again
from turnkeep.activities.tools.secrets import secrets_for
from turnkeep.activities.tools.validation import tool_for, validate_call
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.agents.tools import Tool
from turnkeep.clock import now
from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.turn.gates import ValidCall
from turnkeep.core.turn.protocol import AttemptOutcome, RunOnceArgs
from turnkeep.core.turn.snapshot import Call, CallRecord
from turnkeep.store import Claim
from turnkeep.telemetry import turns as telemetry


async def run_once(
    worker: WorkerContext, args: RunOnceArgs, may_start: Callable[[Claim], bool] | None = None
) -> tuple[AttemptOutcome, Claim | None]:
    """With the outcome, the journal as the attempt left it."""
    if place := worker.fair_queue.join(args.session):
        await place
    not_started = AttemptOutcome(attempt=args.attempt, outcome="not_started")
    try:
        claim = await worker.backend.store.journals.read(args.session, args.turn)
    except Unavailable as error:
        return not_started.replace(detail=str(error)), None
    if may_start and not may_start(claim):
        return not_started, None
    return await _attempt(worker, args, claim), claim


async def _attempt(worker: WorkerContext, args: RunOnceArgs, claim: Claim) -> AttemptOutcome:
    def not_started(detail: str | None = None) -> AttemptOutcome:
        return AttemptOutcome(attempt=args.attempt, outcome="not_started", detail=detail)

    store = worker.backend.store
    # "Not started" is always safe to report: `advance` then looks in the journal for a marker.
    if not (
        claim.journal
        and claim.snapshot
        and args.snapshot_ref
        and claim.digest == args.snapshot_ref.digest
    ):
        return not_started()
    call = next(call for call in claim.snapshot.calls if call.attempt_id == args.attempt)
    record = claim.journal.call_records[call.key]
    validated = record.validated
    assert validated
    try:
        # Before the marker, so that a toolset that is down does not make the outcome unknown.
        scope, tool = await tool_for(worker, claim.journal, call)
    except (Unavailable, InvalidInput) as error:
        return not_started(str(error))
    valid = tool and await validate_call(scope, tool, validated.input)
    if not (tool and isinstance(valid, ValidCall) and _is_unchanged(call, valid)):
        return not_started(f"{call.tool} is missing or different on this worker.")
    async with AsyncExitStack() as tracked:
        try:
            await tracked.enter_async_context(tool.connected())
            secrets = await secrets_for(scope, valid.validated)
        except (Unavailable, InvalidInput) as error:
            return not_started(str(error))
        # Before the marker, so that a crash in git's snapshot does not make the outcome unknown.
        await tracked.enter_async_context(workspace.tracking(worker, claim.journal, call))
        try:
            await look_again(scope, tool, valid.validated, record, claim, claim.inputs_version)
        except Signalled:
            return not_started()
        except PreviewChanged as changed:
            await store.attempts.keep_preview(claim, args.attempt, changed.found)
            return not_started()
        except Unavailable as error:
            return not_started(str(error))
        # A preview may be slow, so this comes after it.
        if worker.stopping.is_set():
            return not_started("The worker is shutting down.")
        marker = CallRecord(started_at=now())
        if not await store.attempts.begin(claim, args.attempt, marker):
            return not_started()
        return await _run(scope, claim, tool, valid, secrets, marker, tracked.pop_all())


def _is_unchanged(call: Call, valid: ValidCall) -> bool:
    """Whether this worker's code makes the same arguments, and finds the approval enough."""
    same = (valid.validated.digest, valid.connection) == (call.digest, call.connection)
    return same and all(map(call.is_approved_under, valid.policies))


async def _run(
    scope: Scope,
    claim: Claim,
    tool: Tool,
    valid: ValidCall,
    secrets: dict[str, str] | None,
    marker: CallRecord,
    tracked: AsyncExitStack,
) -> AttemptOutcome:
    worker, call = scope.worker, scope.call
    assert claim.journal
    assert call
    returned = asyncio.Event()
    # Redis acknowledges markers in batches, whose tools would otherwise all start at once.
    place = worker.fair_queue.join(claim.session, first=True)

    async def run_and_record() -> AttemptOutcome:
        if place:
            await place
        result, state = await run_call(scope, tool, valid.validated, secrets, returned.set)
        if result.status == "unknown":
            return AttemptOutcome(attempt=call.attempt_id, outcome="lost", detail=result.note)
        ran = marker.replace(result=result, state=state, ended_at=now())
        await worker.backend.store.attempts.end(claim, call.attempt_id, ran)
        return AttemptOutcome(attempt=call.attempt_id, outcome="recorded")

    async def run_tracked() -> AttemptOutcome:
        async with tracked:
            return await run_and_record()

    with telemetry.within(worker.backend.settings.app, claim.journal):
        task = asyncio.create_task(run_tracked())
    worker.once_tools.add(task)
    task.add_done_callback(worker.once_tools.discard)
    if place:
        await asyncio.wait([place])
    await asyncio.wait([task], timeout=tool.timeout)
    if returned.is_set():
        # A known result never becomes unknown, however long Redis takes to accept it.
        return await asyncio.shield(task)
    if tool.interruptible:
        task.cancel()
    detail, still_running = execute.timed_out(tool).note, not tool.interruptible
    return AttemptOutcome(
        attempt=call.attempt_id, outcome="lost", detail=detail, still_running=still_running
    )
