"""A flow's round: its function runs until it waits, and the calls that it made are the reply."""

import json
import logging
import secrets
from typing import Any

from pydantic_core import to_json

from turnkeep.activities.advance.lease import TurnLease
from turnkeep.activities.flow_replay import resumed
from turnkeep.activities.guards import Guards, SentBack
from turnkeep.agents.flows import watchdog
from turnkeep.agents.flows.context import SecretHandle
from turnkeep.agents.flows.flow import Flow
from turnkeep.agents.flows.run import FlowRun, PendingCall, Returned
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import (
    FlowChanged,
    FlowFailed,
    OverBudget,
    Rejected,
    TurnFailed,
    describe,
    first_of,
)
from turnkeep.core.limits import MAX_RESULT_BYTES
from turnkeep.core.messages import ModelReply, ToolCall
from turnkeep.core.turn import endings
from turnkeep.core.turn.answers import Review
from turnkeep.core.wire import check_depth

log = logging.getLogger("turnkeep")


async def step_flow(lease: TurnLease, flow: Flow[Any]) -> None:
    machine, message_id = lease.machine, secrets.token_hex(8)
    try:
        run, outcome = await lease.run(next_round(lease, flow))
        if isinstance(outcome, Returned):
            reply, review = await lease.run(_answer(lease, flow, outcome.value))
        else:
            rev = machine.snapshot.tip.rev
            calls = [ToolCall(f"call_{rev}_{at}", c.tool, c.args) for at, c in enumerate(outcome)]
            reply, review = ModelReply.of(calls=calls), Review()
    except FlowChanged as error:
        await lease.park(error)
    except FlowFailed as error:
        log.warning("%s", error, exc_info=error.__cause__)
        machine.end(endings.failed(_over_budget(error) or error))
        return
    machine.blocked(None)
    if reply.text and not review.withheld:
        machine.stream_ended(message_id, reply.text)
    machine.model_replied(reply.replace(flow_start=run.start), message_id, run.now, review=review)


def _over_budget(error: BaseException | None) -> OverBudget | None:
    """Finds a spent budget among the causes, so that the flow's turn fails as an agent's would."""
    while error:
        error = first_of(error)
        if isinstance(error, TurnFailed) and error.state.limit == "budget":
            return OverBudget(error.error)
        error = error.__cause__
    return None


async def next_round(
    lease: TurnLease, flow: Flow[Any]
) -> tuple[FlowRun, list[PendingCall] | Returned]:
    """Replay the record and run on until the function waits. It makes none of the calls."""
    worker, machine = lease.worker, lease.machine
    now, tip = machine.tx.now, machine.snapshot.tip.ref
    async with resumed(worker, flow, lease.journal, machine.view.links) as run:
        limit = worker.tuning.flow_round_seconds
        return run, await watchdog.watched(run, lambda: run.step(now, tip), limit)


async def _answer(lease: TurnLease, flow: Flow[Any], value: Any) -> tuple[ModelReply, Review]:
    try:
        value = await Guards(lease.scope(flow.name)).answer(value, lambda replacement: replacement)
    except (Rejected, SentBack) as why:  # A flow cannot be asked to answer again.
        return ModelReply.of(), Review(fault=str(why), withheld=True, rejected=True)
    if isinstance(value, SecretHandle):
        raise FlowFailed(
            f"The flow {flow.name} returned a secret answer. Pass it to a tool, and return other data."
        )
    try:
        encoded = to_json(value, inf_nan_mode="strings")
        check_depth(output := json.loads(encoded))
    except BaseException as error:  # Serialising runs users' code, which may even exit.
        raise FlowFailed(
            f"The flow {flow.name} returned a value of type {type(value).__name__}, which does not "
            f"fit in JSON ({describe(error):.200}). Return text or JSON-like data."
        ) from None
    if len(encoded) > MAX_RESULT_BYTES:
        raise FlowFailed(
            f"The flow {flow.name} returned over {MAX_RESULT_BYTES:,} bytes. Return an id."
        )
    reply = ModelReply.of(output if isinstance(output, str) else encoded.decode())
    return reply, Review(native_answer=ValidatedArgs(args={"answer": output}))
