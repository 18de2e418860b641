"""Starts a turn that has reached the front of its session's queue."""

from turnkeep.activities.advance.lease import TurnLease
from turnkeep.activities.guards import Guards
from turnkeep.agents.app import tool_names
from turnkeep.core.errors import InvalidInput, NotFound
from turnkeep.core.turn import endings
from turnkeep.core.turn.protocol import PendingInputs
from turnkeep.core.turn.requests import check_names
from turnkeep.service import retrying, sending


async def admit(lease: TurnLease, inputs: PendingInputs) -> None:
    worker, machine = lease.worker, lease.machine
    app, request, head = worker.app, lease.journal.request, lease.claim.head
    try:
        check_names(
            request.agent, [] if request.parents else request.break_on, app.agents, tool_names(app)
        )
        if request.text is None and not head.rev:
            raise InvalidInput("The session is empty, so the turn needs a message: give `text`.")
        if request.retry and not request.parents:
            await retrying.check_is_last(worker.backend, request.session, request.retry.turn)
    except (NotFound, InvalidInput) as error:
        machine.end(endings.failed(error))
        return
    agent = app.agents.get(request.agent or head.agent or "", app.first)
    view, guards = await worker.views.load(request.session, head), Guards(lease.scope(agent.name))
    if request.text is not None and guards.on("message"):
        machine.message_guarded(await lease.run(guards.message(request.message)))
        if machine.is_ending:
            return
    reviews = bool(guards.on("answer") or (agent.final and agent.final.native))
    machine.admitted(head, view, agent.name, agent.limits, reviews_answers=reviews)
    machine.inputs_received(inputs)
    if request.if_busy == "interrupt":
        # If a newer interrupt is queued, cancel this turn too, so that only the newest runs.
        for later in await worker.backend.store.turns.queued(request.session):
            if later.interrupts:
                machine.cancelled(sending.interruption(later))
