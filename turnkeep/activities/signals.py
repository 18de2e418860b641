"""How a running activity learns that its workflow has had a signal, such as a cancel or a pause.

The workflow passes a signal on through Redis, which takes a workflow task and a `publish` activity.
Until then only Temporal knows. So ask Temporal first and Redis second, and no signal is missed.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from temporalio.client import WorkflowExecutionStatus

from turnkeep.core.errors import Unavailable
from turnkeep.service.backend import Backend
from turnkeep.store import Claim

T = TypeVar("T")

_POLL_SECONDS = 0.5


class Signalled(Exception):
    """The workflow must act on a signal before the call may start."""


async def signal_is_on_its_way(backend: Backend, turn: str) -> bool:
    """Whether a signal may have reached Temporal, and not Redis yet."""
    workflow = await backend.temporal.describe(turn)
    if not (workflow and workflow.status == WorkflowExecutionStatus.RUNNING):
        return True
    raw = workflow.raw_description
    return raw.HasField("pending_workflow_task") or len(raw.pending_activities) > 1


async def unless_signalled(
    backend: Backend, claim: Claim, inputs_version: int, work: Coroutine[Any, Any, T]
) -> T:
    """The outcome of `work`. Raises `Signalled` if inputs later than `inputs_version` come first."""

    async def check_redis() -> None:
        await backend.store.journals.refresh(claim)
        if claim.cancel or claim.inputs_version > inputs_version:
            raise Signalled

    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
            with suppress(Unavailable):
                await check_redis()
    finally:
        task.cancel()
    outcome = task.result()
    # With either server down, a signal cannot be ruled out.
    with suppress(Unavailable):
        if not await signal_is_on_its_way(backend, claim.turn):
            await check_redis()
            return outcome
    raise Signalled
