"""Wires an app to Temporal, and drains it at shutdown."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio.worker import (
    UnsandboxedWorkflowRunner,
    Worker,
)

from turnkeep.activities.heartbeats import BEATS_PER_TIMEOUT
from turnkeep.activities.registry import Activities
from turnkeep.activities.view_cache import ViewCache
from turnkeep.activities.worker_context import Tuning, WorkerContext
from turnkeep.agents.app import AppDefinition, guards_messages, tool_names
from turnkeep.agents.deps import opened
from turnkeep.agents.flows.cache import FlowCache
from turnkeep.agents.model_choice import is_model_function
from turnkeep.agents.tools import check_options
from turnkeep.client import Client, backend_of
from turnkeep.core.errors import InvalidInput, ModelFailure, Unavailable
from turnkeep.gc_tuning import collecting_less_often
from turnkeep.store import WorkerInfo
from turnkeep.telemetry import exporting, logs
from turnkeep.workers.catalog import catalog_of
from turnkeep.workers.command_options import CommandOptions
from turnkeep.workers.database_upkeep import DatabaseUpkeep
from turnkeep.workers.sweep import Sweep
from turnkeep.workers.temporal_worker import TemporalWorker
from turnkeep.workflows.firing import FiringWorkflow
from turnkeep.workflows.todos import TodosWorkflow
from turnkeep.workflows.turn import TurnWorkflow
from turnkeep.workflows.webhook import WebhookWorkflow

log = logging.getLogger("turnkeep")

_REPORT_SECONDS = 2.0


@asynccontextmanager
async def running(
    app: AppDefinition,
    client: Client,
    tuning: Tuning | None = None,
    *,
    task_queue: str | None = None,
) -> AsyncIterator[None]:
    """Run a worker on the client's task queue. On exit, running steps get time to finish.

    With another `task_queue`, it runs only the tools that are sent to that queue.
    """
    if not isinstance(app, AppDefinition):
        raise InvalidInput(f"A worker runs an App, not {type(app).__name__}. Give it App(agent).")
    backend, tuning = backend_of(client), tuning or Tuning()
    logs.install()
    exporting.configure()
    check_options("The worker", task_queue=task_queue)
    async with opened(app.deps) as deps:
        views = ViewCache(backend.store.chains, tuning.cache_bytes)
        async with _polling(
            WorkerContext(app, backend, tuning, views, deps, flows=FlowCache(tuning.cached_turns)),
            task_queue or backend.task_queue,
        ):
            yield


@asynccontextmanager
async def _polling(context: WorkerContext, queue: str) -> AsyncIterator[None]:
    app, backend, tuning = context.app, context.backend, context.tuning
    store = backend.store
    await asyncio.to_thread(_check_agents, context, models=queue == backend.task_queue)
    await store.set_metadata("temporal", await backend.temporal.identity())
    await store.set_metadata("key", store.cipher.key_id)
    unsafe, hidden = await store.inspection.durability()
    for trouble in *await store.inspection.unmet_needs(), *unsafe, *hidden:
        log.warning("%s", trouble)
    upkeep = DatabaseUpkeep(context)
    await upkeep.start()
    info = WorkerInfo(
        id=f"{os.getpid()}@{socket.gethostname()}-{secrets.token_hex(3)}",
        task_queue=queue,
        agents=list(app.agents),
        tools=tool_names(app),
        guards_messages=guards_messages(app),
        marks_rows=store.marks_rows,
        combines_activities=True,
    )
    activities = Activities(context)
    worker = await _worker(context, activities, info)
    await store.workers.record_catalog(queue, catalog_of(app))
    await _report_once(context, info, starting=True)
    background = [
        asyncio.create_task(_report(context, info)),
        asyncio.create_task(Sweep(context).run()),
        asyncio.create_task(upkeep.run()),
    ]
    backend.prefetchers[queue] = context.views.prefetch
    try:
        async with worker:
            try:
                with collecting_less_often():
                    yield
            finally:
                context.stopping.set()
                drained = asyncio.get_running_loop().time() + tuning.drain
                await activities.before_shutdown()
        if context.once_tools:
            await asyncio.wait(
                context.once_tools, timeout=drained - asyncio.get_running_loop().time()
            )
    finally:
        if backend.prefetchers.get(queue) == context.views.prefetch:
            del backend.prefetchers[queue]
        tasks = [*background, *context.once_tools, *context.views.fetching.values()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=5)
        await upkeep.finish()
        await context.toolsets.close()
        await context.flows.close()
        with suppress(Unavailable):
            await store.workers.leave(info.id)
        await asyncio.to_thread(exporting.flush)


def _check_agents(context: WorkerContext, *, models: bool) -> None:
    """Also does the slow imports, which would otherwise stall the first turn."""

    def check(model: Any, settings: Any = None) -> None:
        if model and not is_model_function(model):
            context.models.caller(model, settings).check()

    for agent in context.app.agents.values():
        if agent.workspace:
            _ = agent.workspace.repo
        for tool in agent.tools.values():
            _ = tool.spec
        if not models:
            continue
        try:
            check(agent.model, agent.settings)
            check(agent.compaction and agent.compaction.model)
        except ModelFailure as error:
            # Other agents may work, and waiting turns can still be decided.
            log.warning("Turns of %s will fail: %s", agent.name, error)
        try:
            check(agent.todos and agent.todos.model)
        except ModelFailure as error:
            log.warning("%s will have no todo list: %s", agent.name, error)


async def _worker(context: WorkerContext, activities: Activities, info: WorkerInfo) -> Worker:
    whole = info.task_queue == context.backend.task_queue
    tuning = context.tuning
    heartbeat = timedelta(seconds=tuning.heartbeat_timeout)
    return TemporalWorker(
        await context.backend.temporal.client(),
        task_queue=info.task_queue,
        identity=info.id,
        build_id="turnkeep",
        workflows=[TurnWorkflow, TodosWorkflow, WebhookWorkflow, FiringWorkflow] if whole else [],
        activities=activities.all if whole else [activities.run_once],
        # Workflows run no user code, and the sandbox costs about 11 ms a turn.
        workflow_runner=UnsandboxedWorkflowRunner(),
        interceptors=[
            CommandOptions(activities.heartbeats.timeout, context.backend.temporal.priorities),
        ],
        max_concurrent_activities=tuning.max_turns,
        max_cached_workflows=tuning.cached_turns,
        max_heartbeat_throttle_interval=heartbeat / BEATS_PER_TIMEOUT,
        # A dead worker's own queue would otherwise hold its turns for 10 s.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        graceful_shutdown_timeout=timedelta(seconds=tuning.drain),
    )


async def _report_once(context: WorkerContext, info: WorkerInfo, *, starting: bool = False) -> None:
    info = info.replace(checks_budgets=context.checks_budgets)
    conditions = await context.backend.store.workers.report(info, starting=starting)
    context.checks_budgets = conditions.has_budgets
    context.combines_activities = conditions.all_combine_activities
    if context.checks_budgets and not info.checks_budgets:
        # The client that set the app's first budget is waiting for the workers to confirm it.
        await _report_once(context, info)


async def _report(context: WorkerContext, info: WorkerInfo) -> None:
    failing = False
    while True:
        await asyncio.sleep(_REPORT_SECONDS)
        try:
            await _report_once(context, info)
            failing = False
        except Unavailable as error:
            if not failing:
                log.warning("This worker cannot report that it is up: %s", error)
            failing = True
