"""Starts a turn that has reached the front of its session's queue."""

from turnkeep.activities.advance.lease import TurnLease
from turnkeep.activities.guards import Guards
from turnkeep.agents.agent import Agent
from turnkeep.agents.app import tool_names
from turnkeep.agents.flows.flow import Flow
from turnkeep.core.errors import InvalidInput, NotFound
from turnkeep.core.flows.record import start_of
from turnkeep.core.messages import UserMessage
from turnkeep.core.turn import endings
from turnkeep.core.turn.protocol import PendingInputs
from turnkeep.core.turn.requests import Request, check_names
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
    is_flow = isinstance(agent, Flow) and request.kind == "message"
    if is_flow and request.text is None and start_of(view.links, agent.name) is None:
        machine.message_guarded(UserMessage(text="{}", is_args=True))
    elif request.text is not None and guards.on("message"):
        machine.message_guarded(await lease.run(guards.message(request.message)))
        if machine.is_ending:
            return
    try:
        _check_message(agent, lease.journal.request)
    except InvalidInput as error:
        machine.end(endings.failed(error))
        return
    reviews = bool(guards.on("answer") or (agent.final and agent.final.native))
    machine.admitted(
        head,
        view,
        agent.name,
        agent.limits,
        reviews_answers=reviews,
        is_flow=isinstance(agent, Flow),
    )
    machine.inputs_received(inputs)
    if request.if_busy == "interrupt":
        # If a newer interrupt is queued, cancel this turn too, so that only the newest runs.
        for later in await worker.backend.store.turns.queued(request.session):
            if later.interrupts:
                machine.cancelled(sending.interruption(later))


def _check_message(agent: Agent, request: Request) -> None:
    if request.text is None:
        return
    if not isinstance(agent, Flow):
        if request.is_args:
            raise InvalidInput(
                f"{agent.name} is an agent, so it takes text and no `args`. Name a flow with `agent`."
            )
    elif request.attachments:
        raise InvalidInput(f"The flow {agent.name} takes no attachments. Send their ids in `args`.")
    else:
        agent.args_in(request.message)
