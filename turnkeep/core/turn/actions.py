"""What a turn can need next. The `advance` activity carries out some, and the workflow the rest.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from turnkeep.core.asks.models import ClosedAsk
from turnkeep.core.turn.snapshot import Call, Snapshot
from turnkeep.core.turn.state import CompactionCause
from turnkeep.core.wire import JsonObject


@dataclass(frozen=True, slots=True)
class AgentProfile:
    """What the machine needs to know of an agent's deployed code."""

    name: str
    window: int | None = None
    """In tokens. None if compaction is off."""
    fixed_tokens: int = 0
    """The estimate for its instructions and tools."""
    has_output_type: bool = False
    is_flow: bool = False
    has_todos: bool = False
    todos_use_context: bool = False
    schemas: Mapping[str, JsonObject] = field(default_factory=dict)
    """Its tools' parameters, by name."""
    model: str = ""


@dataclass(frozen=True, slots=True)
class LoadAgent:
    """Find the agent in the deployed code. Answer with `agent_loaded`."""

    agent: str


@dataclass(frozen=True, slots=True)
class Steer:
    """Read the queued turn whose message is to join this one. Answer with `steered`."""

    turn: str


@dataclass(frozen=True, slots=True)
class Compact:
    """Summarise the older part of the session. Answer with `compaction_ended`."""

    agent: str
    cause: CompactionCause


@dataclass(frozen=True, slots=True)
class CallModel:
    """Answer with `model_replied` or `model_failed`. A flow's code stands in for its model."""

    agent: str


@dataclass(frozen=True, slots=True)
class ValidateCalls:
    """Have the deployed code validate these calls. Answer with `calls_validated`."""

    calls: list[Call]


@dataclass(frozen=True, slots=True)
class RunTools:
    """These calls are safe to repeat, and should be running. Answer each with `tool_returned`."""

    calls: list[Call]


@dataclass(frozen=True, slots=True)
class LookUpOutcome:
    """Ask the tool's `lookup` whether this lost call happened. Answer with `outcome_looked_up`."""

    call: Call


@dataclass(frozen=True, slots=True)
class ReadNotifications:
    """Look for the events that these calls wait for. Answer with `notifications_read`."""

    calls: list[Call]


@dataclass(frozen=True, slots=True)
class RunOnceTool:
    """Run the call in an activity with a single attempt. Its outcome comes as a pending input."""

    call: Call


@dataclass(frozen=True, slots=True)
class OpenWaits:
    """Open the snapshot's new asks and start its new sub-agents, before any tool runs."""


@dataclass(frozen=True, slots=True)
class Wait:
    """Nothing can happen until a person decides, a sub-agent ends, an event comes or time passes."""


@dataclass(frozen=True, slots=True)
class Ended:
    pass


@dataclass(frozen=True, slots=True)
class Advance:
    """Start the `advance` activity."""


ActivityAction = (
    LoadAgent
    | Steer
    | Compact
    | CallModel
    | ValidateCalls
    | RunTools
    | LookUpOutcome
    | ReadNotifications
)
WorkflowAction = RunOnceTool | OpenWaits | Wait | Ended
Action = ActivityAction | WorkflowAction


def for_workflow(snapshot: Snapshot) -> RunOnceTool | Wait | Advance:
    """The next action as far as the snapshot alone tells, which is all that a workflow has."""
    if not snapshot.calls:
        return Wait() if snapshot.ask else Advance()
    stages, runnable = {call.stage for call in snapshot.calls}, snapshot.runnable()
    if runnable and runnable[0].kind == "once" and not snapshot.ending and "new" not in stages:
        return RunOnceTool(runnable[0])
    return Advance() if runnable or stages & {"new", "lost"} else Wait()


def approved_once_call(snapshot: Snapshot, closed: Mapping[str, ClosedAsk]) -> Call | None:
    """The `once` call that is next to run, if the turn waited only for its unedited approval."""
    call = next((call for call in snapshot.calls if call.stage != "done"), None)
    if not (call and call.kind == "once" and call.ask and snapshot.asks == [call.ask]):
        return None
    found = closed.get(call.ask.id)
    is_approved = found and found.decision and found.decision.verdict == "approve"
    return call if found and is_approved and not (found.edit or call.task_queue) else None
