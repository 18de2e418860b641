"""Gives the machine what has reached the workflow. Results among it pass the guards first."""

from turnkeep.activities.advance.lease import TurnLease
from turnkeep.activities.guards import Guards
from turnkeep.core.asks.models import ClosedAsk
from turnkeep.core.turn import results
from turnkeep.core.turn.protocol import PendingInputs
from turnkeep.core.turn.snapshot import Call
from turnkeep.service.reconcile import end_subagent


async def apply_inputs(lease: TurnLease, inputs: PendingInputs, *, writes_lost: bool) -> None:
    # After lost writes, Redis may show closed asks as open. If the machine takes them for open
    # too, the turn's ending withdraws them from the inbox.
    machine, closed = lease.machine, {} if writes_lost else dict(inputs.closed_asks)
    for call in machine.snapshot.calls:
        if call.ask and call.ask.id in closed:
            closed[call.ask.id] = await _guarded(lease, call, closed[call.ask.id])
    machine.inputs_received(inputs.replace(closed_asks=closed))
    for call in machine.snapshot.subagent_calls:
        if writes_lost or call.key in inputs.ended_subagents:
            state = await end_subagent(lease.worker.backend, call)
            guards = Guards(lease.scope(call.agent, call))
            machine.subagent_ended(
                call,
                state,
                await guards.result(
                    call.tool, results.of_subagent(state, for_flow=bool(machine.snapshot.is_flow))
                ),
            )


async def _guarded(lease: TurnLease, call: Call, closed: ClosedAsk) -> ClosedAsk:
    """All that a person says with a decision can reach the model, as a part of the result."""
    decision = closed.decision
    if decision is None or (call.ask and call.ask.secret and decision.verdict == "answer"):
        return closed
    guards, is_message = Guards(lease.scope(call.agent, call)), call.kind == "question"
    said = {
        name: await guards.given_result(call.tool, getattr(decision, name), is_message=is_message)
        for name in ("text", "reason", "note", "result")
    }
    return closed.replace(decision=decision.replace(**said))
