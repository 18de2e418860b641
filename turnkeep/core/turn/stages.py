"""The stages of a tool call, and every move between them.

`ToolCalls.move` is the only code that changes a call's stage, and it reads this table. So does the
diagram in docs/architecture.md.
"""

from typing import Literal

Stage = Literal["new", "held", "ready", "running", "waiting", "lost", "done"]
"""
new: to be validated, and checked for a breakpoint and an approval.
held: waits on an ask.
ready: may run. A `once` call stays here while its own activity runs it, and a final answer until
    the calls beside it have results, and a flow's sub-agent until there is room for it.
running: begun by `advance`, or by a sub-agent. A `read` call comes here only if it was interrupted.
waiting: sleeps, or waits for an outside event.
lost: a `once` attempt ended with no result, so its effect may have happened.
done: has its result, which joins the session after those of the calls before it.
"""

Trigger = Literal[
    "ask opened",
    "ask closed",
    "cleared",
    "delegated",
    "wait opened",
    "started",
    "interrupted",
    "resumed",
    "not started",
    "no result",
    "retry",
    "result",
]

TRANSITIONS: dict[Stage, dict[Trigger, Stage]] = {
    "new": {
        "ask opened": "held",
        "cleared": "ready",
        "delegated": "running",
        "wait opened": "waiting",
        # One activity applies an approval and runs the call, and Redis may have no trace of it.
        "no result": "lost",
        "result": "done",
    },
    "held": {"ask closed": "new", "retry": "new", "result": "done"},
    "ready": {
        "started": "running",
        "interrupted": "running",
        "not started": "new",
        "no result": "lost",
        # Each worker validates a ready call again, and a deploy may have changed its tool.
        "ask opened": "held",
        "delegated": "running",
        "wait opened": "waiting",
        "result": "done",
    },
    "running": {"resumed": "new", "not started": "new", "no result": "lost", "result": "done"},
    "waiting": {"result": "done"},
    "lost": {"ask opened": "held", "retry": "new", "result": "done"},
    "done": {},
}


def stage_after(stage: Stage, trigger: Trigger) -> Stage:
    assert trigger in TRANSITIONS[stage], f"a {stage} call has no move for {trigger!r}"
    return TRANSITIONS[stage][trigger]
