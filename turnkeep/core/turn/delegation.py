"""Starts a call's sub-agent, within the limits. Part of the turn machine."""

from turnkeep.core.ids import SUBSESSION, root_of
from turnkeep.core.turn import results
from turnkeep.core.turn.plans import Task
from turnkeep.core.turn.requests import Request, Retry
from turnkeep.core.turn.snapshot import Call
from turnkeep.core.turn.tool_calls import ToolCalls
from turnkeep.core.turn.transaction import TurnTransaction
from turnkeep.core.wire import digest


def delegate(tx: TurnTransaction, calls: ToolCalls, call: Call, agent: str, task: Task) -> None:
    snapshot, lineage = tx.snapshot, tx.lineage()
    if any(
        turn.limits.depth is not None and len(lineage) - level > turn.limits.depth
        for level, turn in enumerate(lineage)
    ):
        way_out = "Raise it with Limits(depth=)." if snapshot.is_flow else "Do the task yourself."
        calls.finish(call, results.invalid(f"the depth limit is reached. {way_out}"))
        return
    fan_out = snapshot.limits.fan_out
    is_full = fan_out is not None and len(snapshot.subagent_calls) >= fan_out
    if is_full and not snapshot.is_flow:
        calls.finish(call, results.invalid(f"the fan_out limit is {fan_out} sub-agents at once."))
    elif not (is_full or _thread_is_taken(tx, call)):
        _start(tx, calls, call, _request(tx, call, agent, task))
    elif call.stage == "new":
        # A sub-agent's end starts a new `advance`, which brings each ready call here again.
        calls.move(call, "cleared")


def _thread_is_taken(tx: TurnTransaction, call: Call) -> bool:
    """Runs on one thread go one at a time, in the order that they were made."""
    before = (each for each in tx.snapshot.calls if each.position < call.position)
    return bool(call.thread) and any(c.thread == call.thread and c.stage != "done" for c in before)


def _request(tx: TurnTransaction, call: Call, agent: str, task: Task) -> Request:
    request = tx.journal.request
    name = "h" + digest(request.session, call.thread)[:23] if call.thread else call.child_id
    child = Request(
        session=root_of(request.session) + SUBSESSION + name,
        text=task.text,
        is_args=task.is_args or None,
        in_thread=True if call.thread else None,
        agent=agent,
        by=request.by,
        roles=request.roles,
        state=tx.journal.session_state,
        labels=request.labels,
        context=request.context,
        break_on=tx.snapshot.break_on,
        parents=tx.lineage(),
        traceparent=request.traceparent,
        sent_at=tx.now,
    )
    if earlier := call.continues:
        retry = Retry(turn=earlier.turn)
        return child.replace(
            session=earlier.session, text=None, agent=None, state=None, retry=retry
        )
    return child


def _start(tx: TurnTransaction, calls: ToolCalls, call: Call, child: Request) -> None:
    tx.change.subagents[call.child_id] = child
    tx.update_call_record(call.key, started_at=tx.now)
    calls.move(call, "delegated", child=child.without_content().replace(labels={}))
