"""Repairs every ungraceful ending: a turn that Redis has as open, and whose workflow has closed."""

from contextlib import suppress

from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus

from turnkeep.client.backend import Backend, now
from turnkeep.client.temporal import origin_of
from turnkeep.core import protocol
from turnkeep.core.errors import Unavailable
from turnkeep.core.ledger import Ledger
from turnkeep.core.machine import Machine
from turnkeep.core.protocol import Mail
from turnkeep.core.snapshot import Call, Stop
from turnkeep.core.state import TurnRecord, TurnState
from turnkeep.store.journals import Fenced

_OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_STOPS = {
    WorkflowExecutionStatus.TERMINATED: Stop(
        status="cancelled", code="terminated", error="The turn's workflow was terminated."
    ),
    WorkflowExecutionStatus.TIMED_OUT: Stop(
        status="failed", code="timed_out", error="The turn's workflow timed out."
    ),
}
_LOST = Stop(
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
    record = (await backend.store.turns.standing(session, turn)).record
    if record is None or record.state.ended:
        return None
    workflow = await backend.temporal.describe(turn)
    if workflow and origin_of(workflow) == record.origin:
        if workflow.status in _OPEN:
            return workflow
        stop = _STOPS.get(workflow.status, _LOST) if workflow.status else _LOST
    elif workflow or await backend.store.about("temporal") == await backend.temporal.identity():
        stop = _LOST
    else:
        # Perhaps this process was pointed at the wrong Temporal.
        return None
    with suppress(Fenced):
        await _close(backend, record, stop)
    return None


async def _close(backend: Backend, record: TurnRecord, stop: Stop) -> None:
    session = record.state.session
    claim = await backend.store.journals.claim(session, record.state.id, record.origin)
    if claim.journal is None:
        return
    machine = Machine(Ledger(claim.journal, now()))
    if claim.snapshot:
        machine.receive(Mail())
        for call in claim.snapshot.children:
            machine.batch.child_ended(call, await settle_child(backend, call))
    machine.stop(stop, blind=stop is _LOST)
    await backend.write(claim, machine.ledger, patient=False)
    await wake_next(backend, session, claim.holder)


async def settle_child(backend: Backend, call: Call) -> TurnState | None:
    """How a sub-agent ended, now that its parent no longer waits for it."""
    assert call.child
    session, turn = call.child.session, call.child_id

    async def record() -> TurnRecord | None:
        return (await backend.store.turns.standing(session, turn)).record

    if (found := await record()) and found.state.ended:
        return found.state
    await backend.temporal.terminate(turn, "Its parent no longer waits for it.")
    await reconcile(backend, session, turn)
    if (found := await record()) and not found.state.ended:
        raise Unavailable(f"Sub-agent {turn} has not ended yet. Try again.")
    return found.state if found else None


async def wake_if_adrift(
    backend: Backend, state: TurnState, workflow: WorkflowExecutionDescription
) -> None:
    """After a reset or a restore, a workflow can wait on an ask that the inbox lacks.

    Woken, it publishes the ask again, or finds that Redis is behind and says so.
    """
    raw = workflow.raw_description
    busy = raw.pending_activities or raw.pending_children or raw.HasField("pending_workflow_task")
    if busy or workflow.status != WorkflowExecutionStatus.RUNNING:
        return
    standing = await backend.store.turns.standing(state.session, state.id)
    if not standing.marks and (standing.record is None or standing.record.state == state):
        await backend.temporal.signal(state.id, protocol.WAKE)


async def wake_next(backend: Backend, session: str, holder: str | None) -> None:
    """Only a shortcut: a queued turn also checks for itself."""
    with suppress(Unavailable):
        if holder and not await backend.temporal.signal(holder, protocol.WAKE):
            await reconcile(backend, session, holder)
