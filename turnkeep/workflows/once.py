"""The activity of a `once` tool, as its workflow sees it: one attempt, whose outcome may be lost.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ActivityError, TimeoutType
from temporalio.exceptions import TimeoutError as ActivityTimeout

from turnkeep.core.text import clip
from turnkeep.core.turn import protocol, results
from turnkeep.core.turn.protocol import AdvanceResult, AttemptOutcome
from turnkeep.core.turn.snapshot import Call, SnapshotRef
from turnkeep.core.wire import Wire
from turnkeep.workflows import commands
from turnkeep.workflows.state import WorkflowState

Result = AttemptOutcome | AdvanceResult
Handle = workflow.ActivityHandle[Result]


def start(
    name: str, args: Wire, result: type[Result], summary: str, task_queue: str | None = None
) -> Handle:
    return commands.start_activity(name, args, result, summary, commands.NO_RETRY, task_queue)


async def wait_for(handle: Handle, state: WorkflowState) -> None:
    """Until it is done, or the turn has been cancelled and the tool's grace is over."""
    await workflow.wait_condition(lambda: handle.done() or bool(state.inputs.cancel))
    grace = workflow.now() + timedelta(seconds=protocol.CANCEL_GRACE_SECONDS)
    await commands.wait_until(handle.done, grace, "Letting the tool finish")


async def result_of(handle: Handle, call: Call, *, applies_approval: bool) -> Result:
    """Cancels an activity that is still running.

    One that `applies_approval` records a heartbeat before the tool, so with none it never began.
    """
    lost = AttemptOutcome(attempt=call.attempt_id, outcome="lost", detail=results.WORKER_LOST)
    if not handle.done():
        await commands.cancel_and_wait(handle)
        return lost.replace(detail="The tool was still running when the turn was cancelled.")
    if not isinstance(error := handle.exception(), ActivityError):
        return handle.result()
    if not isinstance(timeout := error.cause, ActivityTimeout):
        return lost
    if timeout.last_heartbeat_details:
        ref = SnapshotRef.model_validate(timeout.last_heartbeat_details[0])
        return AdvanceResult(once_outcome=lost, snapshot_ref=ref, published=True)
    if applies_approval or timeout.type == TimeoutType.SCHEDULE_TO_START:
        return lost.replace(outcome="not_started", detail=None)
    return lost


async def pause_if_not_started(outcome: AttemptOutcome, call: Call, state: WorkflowState) -> None:
    if outcome.outcome == "not_started" and outcome.detail:
        seconds = min(0.25 * 2 ** min(call.past_attempts, 8), 30)
        until = workflow.now() + timedelta(seconds=seconds)
        await commands.wait_until(lambda: state.inputs.cancel, until, clip(outcome.detail, 150))
