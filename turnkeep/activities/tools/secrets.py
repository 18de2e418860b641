"""Finds the values of the secret answers that a call was given."""

from turnkeep.activities.scope import Scope
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.flows.secrets import handles_in
from turnkeep.core.turn.requests import Request


async def secrets_of(worker: WorkerContext, request: Request, turn: str) -> dict[str, str]:
    root = request.parents[0].turn if request.parents else turn
    return await worker.backend.store.secrets.values(request.session, root)


async def secrets_for(scope: Scope, validated: ValidatedArgs) -> dict[str, str] | None:
    """By handle. None if one of them is no longer stored."""
    if validated.source is None or not (handles := handles_in(validated.source)):
        return {}
    values = await secrets_of(scope.worker, scope.request, scope.turn)
    return {each: values[each] for each in handles} if values.keys() >= set(handles) else None
