"""Says why a turn is not moving."""

import shlex

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.failure.v1 import Failure
from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus

from turnkeep.core.errors import Unavailable
from turnkeep.core.text import clip
from turnkeep.core.turn import protocol
from turnkeep.core.turn.state import Blocked, TurnState
from turnkeep.service.backend import Backend

_SCHEDULED = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED


async def why_blocked(
    backend: Backend, state: TurnState, holder: str | None, workflow: WorkflowExecutionDescription
) -> Blocked | None:
    raw = workflow.raw_description
    if workflow.status == WorkflowExecutionStatus.PAUSED:
        return _paused("The turn's workflow", "workflow", state)
    if any(activity.paused for activity in raw.pending_activities):
        return _paused("An activity of the turn", "activity", state)
    if state.status == "queued" and not state.waiting_for and holder not in (None, state.id):
        return Blocked(reason="queued", detail=f"Queued behind turn {holder}.", behind=holder)
    queues = {workflow.task_queue} if not (state.asks or state.waiting_for) else set()
    queues |= {a.activity_options.task_queue.name for a in raw.pending_activities} - {""}
    if raw.HasField("pending_workflow_task") and state.waiting_for:
        queues.add(workflow.task_queue)
    for queue in sorted(queues):
        if not await backend.store.workers.alive(queue):
            try:
                await backend.store.check_writable()
            except Unavailable as error:  # Workers cannot report, so they only seem to be gone.
                return Blocked(reason="retrying", detail=str(error))
            flag = "" if queue == backend.settings.app else f" --task-queue {shlex.quote(queue)}"
            detail = f"No worker is polling {queue!r}. Start one: turnkeep worker APP{flag}"
            return Blocked(reason="no_worker", detail=detail)
    for activity in raw.pending_activities:
        if not activity.HasField("last_failure"):
            continue
        kind = activity.last_failure.application_failure_info.type
        detail = await _message(backend, activity.last_failure)
        if kind == protocol.STORE_BEHIND:
            return Blocked(reason="store_behind", detail=detail)
        if state.blocked and state.blocked.code_changed and state.blocked.detail[:200] in detail:
            break
        if kind != protocol.QUEUED and activity.state == _SCHEDULED:
            return Blocked(reason="retrying", detail=f"Attempt {activity.attempt}: {detail}")
    if raw.pending_workflow_task.attempt > 2:
        detail = "The workflow's task keeps failing. The worker's log has the error."
        return Blocked(reason="retrying", detail=detail)
    return state.blocked


def _paused(what: str, command: str, state: TurnState) -> Blocked:
    way_out = f"temporal {command} unpause --workflow-id {shlex.quote(state.id)}"
    return Blocked(reason="paused", detail=f"{what} is paused in Temporal. To go on: {way_out}")


async def _message(backend: Backend, failure: Failure) -> str:
    converter = (await backend.temporal.client()).data_converter
    return clip(str(await converter.decode_failure(failure)), 1000)
