"""Every model request of a turn or a todo pass goes through here, so that no path skips a budget."""

from collections.abc import Awaitable, Callable

from turnkeep.activities.worker_context import WorkerContext
from turnkeep.clock import now
from turnkeep.core.ids import tenant_of
from turnkeep.core.messages import ModelReply


async def within_budget(
    worker: WorkerContext, session: str, request: Callable[[], Awaitable[ModelReply]]
) -> ModelReply:
    """Raises `OverBudget` in place of the request. A reply is counted before anything stores it."""
    budgets, tenant = worker.backend.store.budgets, tenant_of(session)
    if worker.checks_budgets and (budget := await budgets.get(tenant, now())):
        budget.check()
    reply = await request()
    if worker.checks_budgets and reply.usage:
        await budgets.count(tenant, reply.usage, now())
    return reply
