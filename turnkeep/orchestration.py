"""Starts and controls turns from your own Temporal workflows.

This imports only Temporal, so it works in the workflow sandbox, with any data converter, on a
worker that has none of the agents' code.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError, ChildWorkflowError, TerminatedError

__all__ = ["ChildTurn", "TurnResult", "start_turn"]


@dataclass(frozen=True)
class TurnResult:
    """How a turn that a workflow started has ended."""

    status: str
    """`completed`, `failed` or `cancelled`."""
    output: Any = None
    """The turn's answer. It is None if over 512 KiB: then read it with `tk.turn(id).state()`."""
    error: str | None = None
    """Why the turn did not complete."""
    usage: dict[str, Any] = field(default_factory=dict)
    """The tokens and the cost of its model requests, with the fields of `Usage`."""


class ChildTurn:
    """A turn that `start_turn` started. Its asks appear in the app's inbox, like any turn's."""

    def __init__(self, handle: workflow.ChildWorkflowHandle[Any, Any]) -> None:
        self._handle = handle
        self.id = handle.id

    async def result(self) -> TurnResult:
        """Wait for the turn to end, whatever its status. Cancelling the wait leaves it running."""
        try:
            # Unshielded, a cancel of the caller would go to the turn instead, and be swallowed.
            ended = await asyncio.shield(self._handle)
        except ChildWorkflowError as error:
            status = "cancelled" if isinstance(error.cause, TerminatedError) else "failed"
            return TurnResult(status, error=f"The turn's workflow was stopped: {error.cause}")
        return TurnResult(**{f.name: ended[f.name] for f in fields(TurnResult) if f.name in ended})

    async def decide(self, ask: str, verdict: str, *, by: str, **details: Any) -> None:
        """Decide an ask. A decision that is invalid, or comes after the turn's end, is ignored."""
        await self._signal("decide", {"ask": ask, "verdict": verdict, "by": by, **details})

    async def cancel(self, *, by: str | None = None, reason: str | None = None) -> None:
        """Cancel the turn. This does nothing if it has ended."""
        await self._signal("cancel", {"by": by, "reason": reason})

    async def _signal(self, name: str, given: Mapping[str, Any]) -> None:
        if self._handle.done():
            return
        try:
            await self._handle.signal(name, given)
        except ApplicationError as error:
            # The turn can end before this workflow hears of it.
            if error.type != "ExternalWorkflowExecutionNotFound":
                raise


async def start_turn(
    session: str,
    text: str | None,
    *,
    app: str = "default",
    agent: str | None = None,
    by: str | None = None,
    if_busy: str = "queue",
    break_on: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    context: Mapping[str, Any] | None = None,
    roles: Sequence[str] = (),
    args: Mapping[str, Any] | None = None,
    outlive: bool = False,
) -> ChildTurn:
    """Start a turn of `app` as a child workflow. The arguments are those of `Session.send`.

    If your workflow closes or continues as new first, the turn is cancelled cleanly. With
    `outlive=True`, it continues.
    """
    request = {"session": session, "text": text, "agent": agent, "by": by, "if_busy": if_busy}
    extras = {
        "break_on": [break_on] if isinstance(break_on, str) else list(break_on),
        "labels": dict(labels or {}),
        "context": dict(context or {}),
        # Left out if empty, since release 0.1.0's workers refuse these fields.
        **({} if args is None else {"args": dict(args)}),
        **({"roles": [roles] if isinstance(roles, str) else list(roles)} if roles else {}),
    }
    policies = workflow.ParentClosePolicy
    handle = await workflow.start_child_workflow(
        "turnkeep.Turn",
        {**request, **extras},
        id="t" + workflow.uuid4().hex[:23],
        task_queue=app,
        parent_close_policy=policies.ABANDON if outlive else policies.REQUEST_CANCEL,
        task_timeout=timedelta(seconds=5),
    )
    return ChildTurn(handle)
