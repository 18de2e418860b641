"""Starts webhook deliveries. Each is a workflow named after its event, so a repeat starts none."""

from contextlib import suppress
from datetime import datetime

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from turnkeep.core.asks.webhook import WebhookEvent
from turnkeep.core.turn import protocol
from turnkeep.core.turn.state import TurnState
from turnkeep.service.backend import Backend


async def start(backend: Backend, event: WebhookEvent) -> None:
    """Does nothing if no webhook is set, or the settings leave this event out."""
    settings = backend.settings
    if not (settings.webhook_url and event.type in settings.webhook_events):
        return
    async with backend.temporal.calling() as client:
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                protocol.WEBHOOK,
                event,
                id=backend.workflow_id("webhook", event.id),
                task_queue=backend.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )


def endings_of(state: TurnState, at: datetime) -> list[WebhookEvent]:
    """The `turn.ended` event. A sub-agent has none, since its end is a step of its parent."""
    event = WebhookEvent(type="turn.ended", session=state.session, subject=state.id, at=at)
    return [] if state.parent else [event]
