"""Repairs every ungraceful ending: a turn that Redis has as open, and whose workflow has closed."""

from contextlib import suppress

from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus

from turnkeep.clock import now
from turnkeep.core.errors import Unavailable
from turnkeep.core.turn import protocol
from turnkeep.core.turn.machine import TurnMachine
from turnkeep.core.turn.protocol import PendingInputs
from turnkeep.core.turn.snapshot import Call, Ending
from turnkeep.core.turn.state import TurnRecord, TurnState
from turnkeep.service import webhooks
from turnkeep.service.backend import Backend
from turnkeep.service.temporal import OPEN, first_run_id_of
from turnkeep.store import Fenced

_ENDINGS = {
    WorkflowExecutionStatus.TERMINATED: Ending(
        status="cancelled", code="terminated", error="The turn's workflow was terminated."
    ),
    WorkflowExecutionStatus.TIMED_OUT: Ending(
        status="failed", code="timed_out", error="The turn's workflow timed out."
    ),
}
_CLOSED_UNRECORDED = Ending(
    status="failed",
    code="lost",
    error="The turn's workflow has closed, but Redis has no record of how. Check what its tools did.",
)


async def reconcile(
    backend: Backend, session: str, turn: str
) -> WorkflowExecutionDescription | None:
    """End the turn if its workflow is gone. Returns the workflow if it is running.

    Only Temporal's own answer proves a workflow dead. If there is none, this raises `Unavailable`.
    """
    record = (await backend.store.turns.lookup(session, turn)).record
    if record is None or record.state.ended:
        return None
    workflow = await backend.temporal.describe(turn)
    if workflow and first_run_id_of(workflow) == record.first_run_id:
        if workflow.status in OPEN:
            return workflow
        ending = (
            _ENDINGS.get(workflow.status, _CLOSED_UNRECORDED)
            if workflow.status
            else _CLOSED_UNRECORDED
        )
    elif workflow or await backend.store.metadata("temporal") == await backend.temporal.identity():
        ending = _CLOSED_UNRECORDED
    else:
        # Perhaps this process was pointed at the wrong Temporal.
        return None
    with suppress(Fenced):
        await _close(backend, record, ending)
    return None


async def _close(backend: Backend, record: TurnRecord, ending: Ending) -> None:
    session = record.state.session
    claim = await backend.store.journals.claim(session, record.state.id, record.first_run_id)
    if claim.journal is None:
        return
    machine = TurnMachine(claim.journal, now())
    if claim.snapshot:
        machine.inputs_received(PendingInputs())
        for call in claim.snapshot.subagent_calls:
            machine.subagent_ended(call, await end_subagent(backend, call))
    machine.end(ending, writes_lost=ending is _CLOSED_UNRECORDED)
    # Before the write, since an ended turn is never reconciled again. The delivery waits for it.
    for event in webhooks.endings_of(record.state, now()):
        await webhooks.start(backend, event)
    await backend.write(claim, machine.tx, retry_forever=False)
    await wake_next(backend, session, claim.holder)


async def end_subagent(backend: Backend, call: Call) -> TurnState | None:
    """A sub-agent's final state. It is terminated if it still runs, as its parent waits no more."""
    assert call.child
    session, turn = call.child.session, call.child_id

    async def record() -> TurnRecord | None:
        return (await backend.store.turns.lookup(session, turn)).record

    if (found := await record()) and found.state.ended:
        return found.state
    await backend.temporal.terminate(turn, "Its parent no longer waits for it.")
    await reconcile(backend, session, turn)
    if (found := await record()) and not found.state.ended:
        raise Unavailable(f"Sub-agent {turn} has not ended yet. Try again.")
    return found.state if found else None


async def wake_if_stalled(
    backend: Backend, state: TurnState, workflow: WorkflowExecutionDescription
) -> None:
    """After a reset or a restore, a workflow can wait on an ask that the inbox lacks.

    Woken, it publishes the ask again, or finds that Redis is behind and says so.
    """
    raw = workflow.raw_description
    busy = raw.pending_activities or raw.pending_children or raw.HasField("pending_workflow_task")
    if busy or workflow.status != WorkflowExecutionStatus.RUNNING:
        return
    lookup = await backend.store.turns.lookup(state.session, state.id)
    if lookup.record and lookup.record.is_delayed:
        return
    if waits := [wait for each in lookup.waits if each.turn == state.id for wait in each.waits]:
        # Its event is here, so whoever sent that died before waking it.
        if await backend.store.notifications.matching(state.session, waits):
            await backend.temporal.signal(state.id, protocol.WAKE)
    elif not lookup.open_asks and (lookup.record is None or lookup.record.state == state):
        await backend.temporal.signal(state.id, protocol.WAKE)


async def wake_next(backend: Backend, session: str, holder: str | None) -> None:
    """Wake the session's new holder. This only saves time: a queued turn also polls."""
    with suppress(Unavailable):
        if holder and not await backend.temporal.signal(holder, protocol.WAKE):
            await reconcile(backend, session, holder)
