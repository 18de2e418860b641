"""Says what an open turn is doing, why it is not moving, and what a cancel or a pause waits for.

Redis tells most of it, for many turns at once. For one turn, Temporal adds what only it knows.
"""

import asyncio
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.failure.v1 import Failure
from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus

from turnkeep.clock import now
from turnkeep.core.errors import Unavailable
from turnkeep.core.text import clip
from turnkeep.core.turn import protocol
from turnkeep.core.turn.open_turn import OpenTurn
from turnkeep.core.turn.state import Blocked, RunningStep, Stopping, TurnState
from turnkeep.service.backend import Backend

_SCHEDULED = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
_DESCRIBED_SUBAGENTS = 16
"""Each costs a call to Temporal."""


@dataclass(frozen=True)
class _Workers:
    app: str
    queues: set[str]
    store_error: str | None
    """Workers cannot report while Redis takes no writes, so they only seem to be gone."""

    @classmethod
    async def of(cls, backend: Backend, turns: Sequence[OpenTurn]) -> "_Workers":
        alive, error = {each.task_queue for each in await backend.store.workers.alive()}, None
        if any(each.task_queues - alive for turn in turns for each in turn.family):
            try:
                await backend.store.check_writable()
            except Unavailable as found:
                error = str(found)
        return cls(backend.settings.app, alive, error)

    def missing(self, needed: set[str]) -> Blocked | None:
        if (queue := min(needed - self.queues, default=None)) is None:
            return None
        if self.store_error:
            return Blocked(reason="retrying", detail=self.store_error)
        flag = "" if queue == self.app else f" --task-queue {shlex.quote(queue)}"
        detail = f"No worker is polling {queue!r}. Start one: turnkeep worker APP{flag}"
        return Blocked(reason="no_worker", detail=detail)


async def explained(backend: Backend, states: Sequence[TurnState]) -> list[TurnState]:
    """With `blocked`, `running` and `stopping`, as far as Redis can tell."""
    if not (turns := await backend.store.open_turns.read(states)):
        return list(states)
    workers = await _Workers.of(backend, turns)
    found = {turn.state.id: _explain(turn, workers, {}) for turn in turns}
    return [found.get(state.id, state) for state in states]


async def diagnosed(
    backend: Backend, state: TurnState, workflow: WorkflowExecutionDescription
) -> TurnState:
    """As `explained`, with what Temporal knows of the turn and its sub-agents."""
    if state.ended:
        return state
    # Redis has no record of a turn that was started through Temporal, until a worker takes it.
    (turn,) = await backend.store.open_turns.read([state]) or [OpenTurn(state, workflow.task_queue)]
    workers = await _Workers.of(backend, [turn])
    in_temporal = {state.id: await _in_temporal(backend, state, workflow, workers)}

    async def describe(child: TurnState) -> None:
        with suppress(Unavailable):
            if found := await backend.temporal.describe(child.id):
                in_temporal[child.id] = await _in_temporal(backend, child, found, workers)

    busy = [each.state for each in turn.family[1:] if each.needs_worker(now())]
    await asyncio.gather(*map(describe, busy[:_DESCRIBED_SUBAGENTS]))
    return _explain(turn, workers, in_temporal)


def _explain(
    turn: OpenTurn, workers: _Workers, in_temporal: Mapping[str, Blocked | None]
) -> TurnState:
    blocked, running = None, list[RunningStep]()
    for each in turn.family:
        own = _own_block(each, workers, in_temporal.get(each.state.id))
        if not own:
            running += each.running
        elif not blocked:
            blocked = own if each is turn else _of_subagent(each, own)
    # A sub-agent's usage is stored with its parent's only once it has ended.
    usage = sum((each.state.usage for each in turn.family[1:]), turn.state.usage)
    state = turn.state.replace(blocked=blocked, running=running, usage=usage)
    if stop := turn.stopping:
        has_worker = turn.task_queue in workers.queues
        waits_for = _awaited(stop, turn, state) if has_worker else "a worker"
        state = state.replace(stopping=stop.replace(waits_for=waits_for))
    return state


def _own_block(turn: OpenTurn, workers: _Workers, in_temporal: Blocked | None) -> Blocked | None:
    state, holder = turn.state, turn.holder
    if in_temporal and in_temporal.reason == "paused":
        return in_temporal
    is_queued = state.status == "queued" and not state.waiting_for and not turn.is_cancelled
    if is_queued and holder not in (None, state.id):
        return Blocked(reason="queued", detail=f"Queued behind turn {holder}.", behind=holder)
    needed = turn.task_queues if turn.needs_worker(now()) else set()
    return workers.missing(needed) or in_temporal or state.blocked


def _of_subagent(child: OpenTurn, blocked: Blocked) -> Blocked:
    who = f"Sub-agent {child.agent}" if child.agent else "A sub-agent"
    return blocked.replace(detail=f"{who}: {blocked.detail}", subagent=child.state.id)


def _awaited(stop: Stopping, turn: OpenTurn, state: TurnState) -> str:
    """What must happen before a turn that has a worker can stop."""
    if stop.action == "cancel":
        if tools := [tool for each in turn.family for tool in each.running_effects]:
            return f"{_listed(tools)} to finish"
        return "its sub-agents to stop" if turn.subagents else "the worker to stop it"
    if tools := [step.tool for step in state.running if step.tool]:
        return f"{_listed(tools)} to finish"
    if state.running:
        return f"{_listed([step.agent for step in state.running])} to finish a step"
    if state.blocked and state.blocked.reason == "no_worker":
        return "a worker"
    if state.asks:
        return "a person's decision"
    if state.waiting_for:
        return "its wait to end" if state.waits else "its due time"
    return "the turn to start" if state.status == "queued" else "its next step"


def _listed(names: Sequence[str]) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:3]) + (f" and {len(unique) - 3} more" if unique[3:] else "")


async def _in_temporal(
    backend: Backend, state: TurnState, workflow: WorkflowExecutionDescription, workers: _Workers
) -> Blocked | None:
    raw = workflow.raw_description
    if workflow.status == WorkflowExecutionStatus.PAUSED:
        return _paused("The turn's workflow", "workflow", state)
    if any(activity.paused for activity in raw.pending_activities):
        return _paused("An activity of the turn", "activity", state)
    queues = {a.activity_options.task_queue.name for a in raw.pending_activities} - {""}
    if raw.HasField("pending_workflow_task") and state.waiting_for:
        queues.add(workflow.task_queue)
    if missing := workers.missing(queues):
        return missing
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
    return None


def _paused(what: str, command: str, state: TurnState) -> Blocked:
    way_out = f"temporal {command} unpause --workflow-id {shlex.quote(state.id)}"
    return Blocked(reason="paused", detail=f"{what} is paused in Temporal. To go on: {way_out}")


async def _message(backend: Backend, failure: Failure) -> str:
    converter = (await backend.temporal.client()).data_converter
    return clip(str(await converter.decode_failure(failure)), 1000)
