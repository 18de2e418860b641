"""`advance`: claims the turn's journal, applies the workflow's inputs, and drives the machine.

It may run twice, late, or beside a copy of itself. Claiming the journal fences out every other
run, so each goes on from the newest step that any run wrote.
"""

from contextlib import suppress

from turnkeep.activities.advance import crash_loop
from turnkeep.activities.advance.admission import admit
from turnkeep.activities.advance.driver import Driver
from turnkeep.activities.advance.inputs import apply_inputs
from turnkeep.activities.advance.lease import Interrupted, TurnLease
from turnkeep.activities.scope import check_state, load_state
from turnkeep.activities.todos.trigger import TodoTrigger
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.agents.app import guards_messages
from turnkeep.clock import now
from turnkeep.core.errors import KeyConflict, NotFound, StoreBehind, Unavailable
from turnkeep.core.limits import INLINE_OUTPUT_BYTES
from turnkeep.core.session.chain import Step, steps_of
from turnkeep.core.turn import endings, protocol
from turnkeep.core.turn.protocol import AdvanceArgs, AdvanceResult, Cancel
from turnkeep.core.turn.snapshot import Ending
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import canonical
from turnkeep.service import sending
from turnkeep.service.reconcile import wake_next
from turnkeep.store import Claim
from turnkeep.telemetry import turns as telemetry

_LISTED_STEPS = 300
_GONE = "Redis no longer has the turn: its session was deleted, or its message was lost."


async def advance(
    worker: WorkerContext,
    args: AdvanceArgs,
    activity_attempt: int = 1,
    worker_lost: bool = False,
    claim: Claim | None = None,
) -> AdvanceResult:
    """`claim` is for an activity that has claimed the journal already."""
    try:
        claim = claim or await _claim(worker, args)
    except (KeyConflict, NotFound) as error:
        return _unrecorded(args, endings.failed(error))
    if claim.record and claim.record.state.ended:
        return await _result(worker, args, claim, [], [])
    if claim.inputs_version > args.inputs.version:
        return AdvanceResult(skipped=protocol.NEWER_INPUTS)
    writes_lost = await worker.backend.store.journals.has_lost_writes(claim, args.snapshot_ref)
    # A workflow reset can drop a cancel that the earlier run had published to Redis.
    cancel = args.inputs.cancel or (Cancel() if claim.cancel else None)
    if not cancel and writes_lost:
        return AdvanceResult(skipped="behind")
    if claim.journal is None:
        return _unrecorded(args, endings.cancelled(cancel or Cancel()))

    refusal = None
    if claim.journal.record.is_delayed and args.inputs.is_due and not cancel:
        refusal = await sending.release(worker.backend, claim.journal.record, claim.journal.request)
        if not refusal:
            return await advance(worker, args, activity_attempt)

    lease = TurnLease(worker, claim)
    machine = lease.machine
    if not claim.snapshot and guards_messages(worker.app):
        machine.message_awaits_guards()
    if refusal:
        machine.end(endings.failed(refusal))
    elif not cancel and claim.holder != args.turn:
        if machine.tx.change.dirty:
            await lease.write()
        await sending.interrupt(worker.backend, claim.journal.record)
        return AdvanceResult(skipped="delayed" if claim.journal.record.is_delayed else "queued")
    try:
        if not cancel:
            worker_lost |= activity_attempt == 1 and crash_loop.was_lost_after_tool(args, claim)
            await crash_loop.recover(lease, worker_lost=worker_lost)
        await _load_state(lease, ending=bool(cancel) or machine.is_ending or machine.is_overdue)
        if claim.snapshot and not machine.tx.state.ended:
            await apply_inputs(lease, args.inputs, writes_lost=writes_lost)
        if cancel:
            machine.cancelled(cancel, writes_lost=writes_lost)
        elif not machine.is_ending:
            await (_load_view(lease) if claim.snapshot else admit(lease, args.inputs))
        with telemetry.within(worker.backend.settings.app, lease.journal):
            await Driver(lease, args.inputs.version, activity_attempt).run()
    except Interrupted:
        return AdvanceResult(skipped=protocol.NEWER_INPUTS)
    finally:
        lease.release()
    return await _result(worker, args, claim, lease.steps, lease.merged_turns)


async def _claim(worker: WorkerContext, args: AdvanceArgs) -> Claim:
    journals = worker.backend.store.journals
    claim = await journals.claim(args.session, args.turn, args.first_run_id)
    if claim.record is None and args.request:
        request = args.request.replace(sent_at=args.created_at)
        try:
            await sending.enqueue_started(worker.backend, args.turn, request, args.first_run_id)
        except LookupError:
            raise NotFound(_GONE) from None
        claim = await journals.claim(args.session, args.turn, args.first_run_id)
    elif claim.record is None and (
        args.snapshot_ref is None
        or await worker.backend.store.tombstones.has(args.turn, args.first_run_id)
    ):
        raise NotFound(_GONE)
    if claim.record and claim.record.first_run_id != args.first_run_id:
        raise sending.id_reused(args.turn)
    return claim


async def _load_state(lease: TurnLease, *, ending: bool) -> None:
    """State that is missing, or that the app refuses, parks the turn. It can still end."""
    if lease.worker.app.state is None:
        return
    try:
        lease.claim.head = await load_state(lease.worker, lease.journal, lease.claim.head)
        check_state(lease.worker, lease.journal)
    except Unavailable as error:
        if not ending:
            await lease.park(error)
    if not lease.machine.is_ending:
        lease.machine.blocked(None)


async def _load_view(lease: TurnLease) -> None:
    assert lease.claim.snapshot
    view = await lease.worker.views.load(lease.claim.session, lease.claim.snapshot.tip)
    lease.machine.view_loaded(view)


async def _result(
    worker: WorkerContext, args: AdvanceArgs, claim: Claim, steps: list[Step], merged: list[str]
) -> AdvanceResult:
    backend, record, before = worker.backend, claim.record, args.snapshot_ref
    assert record
    first = before.tip.rev + 1 if before else record.first_rev
    taken = record.state.steps - (before.steps if before else 0)
    if len(steps) < min(taken, _LISTED_STEPS):
        # An earlier attempt took some of them. The list is only informative, so damage to the
        # chain must not keep a cancelled turn from closing.
        start = max(first, record.last_rev - _LISTED_STEPS + 1)
        with suppress(StoreBehind):
            steps = steps_of(await backend.store.chains.read(args.session, start, record.last_rev))
    for turn in merged:
        with suppress(Unavailable):
            await backend.temporal.signal(turn, protocol.WAKE)
    result = AdvanceResult(
        snapshot=claim.snapshot,
        snapshot_ref=claim.snapshot_ref,
        steps=steps[-_LISTED_STEPS:],
        continue_as_new=worker.tuning.always_renew,
        may_combine=worker.combines_activities,
    )
    if not record.state.ended:
        return result
    # Before the next turn is woken, so that its todo passes queue after this one's review.
    await TodoTrigger(worker, args.session).request_review(claim.snapshot)
    await wake_next(backend, args.session, claim.holder)
    return result.replace(ended=_for_temporal(record.state))


def _for_temporal(state: TurnState) -> TurnState:
    """Leaves out a sub-agent's output, or a large one. Those are read from Redis."""
    inline = not state.parent and len(canonical(state.output).encode()) <= INLINE_OUTPUT_BYTES
    return state.replace(text=None, labels={}, output=state.output if inline else None)


def _unrecorded(args: AdvanceArgs, ending: Ending) -> AdvanceResult:
    """The result for a turn that Redis has no record of."""
    state = TurnState(
        id=args.turn,
        session=args.session,
        status=ending.status,
        error=ending.error,
        error_code=ending.code,
        created_at=args.created_at,
        ended_at=now(),
    )
    return AdvanceResult(ended=state)
