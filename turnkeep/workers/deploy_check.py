"""Finds the open turns that a worker with an app's code would not simply carry on."""

import asyncio
import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic import BaseModel

from turnkeep.activities.advance.dry_run import DryRun, Effect, Forecast
from turnkeep.activities.view_cache import ViewCache
from turnkeep.activities.worker_context import Tuning, WorkerContext
from turnkeep.agents.app import AppDefinition, guards_of
from turnkeep.client import Client, backend_of
from turnkeep.core.errors import TurnkeepError
from turnkeep.core.turn.state import TurnRecord

_AT_ONCE = 8


class Note(BaseModel):
    turn: str | None = None
    """None for a schedule, or a session that cannot be read."""
    session: str | None = None
    agent: str | None = None
    parent: str | None = None
    why: str


class Finding(Note):
    effect: Effect


class Report(BaseModel):
    open_turns: int = 0
    findings: list[Finding] = []
    unchecked: list[Note] = []


async def check_deploy(app: AppDefinition, client: Client, deps: Any) -> Report:
    """Only reads. `deps` are the app's, opened."""
    store, room = backend_of(client).store, asyncio.Semaphore(_AT_ONCE)
    records = await store.turns.all_open()
    async with _dry_worker(app, client, deps) as worker:

        async def forecast(record: TurnRecord) -> Forecast:
            async with room:
                return await _forecast(worker, record)

        forecasts = await asyncio.gather(*map(forecast, records))
    report = Report(open_turns=len(records))
    for record, found in zip(records, forecasts, strict=True):
        state = record.state
        about = {
            "turn": state.id,
            "session": state.session,
            "agent": state.agent,
            "parent": state.parent,
        }
        guards = [
            f"The {method} guards of {agent} were not run."
            for agent, method in sorted(found.skipped_guards)
            if guards_of(app, agent, method)
        ]
        report.findings += [Finding(**about, effect=each, why=why) for each, why in found.effects]
        report.unchecked += [Note(**about, why=why) for why in (*found.unchecked, *guards)]
    for _, schedule in await store.schedules.all():
        request = schedule.request
        is_ours = schedule.task_queue == backend_of(client).task_queue
        if is_ours and request.agent not in (None, *app.agents):
            why = f"The schedule {schedule.name!r} sends to {request.agent}, which is gone."
            report.findings.append(
                Finding(session=request.session, agent=request.agent, effect="failed", why=why)
            )
    for hashed, error in store.unreadable.found.items():
        report.unchecked.append(
            Note(why=f"The session with the hash {hashed} cannot be read. {error}")
        )
    return report


async def _forecast(worker: WorkerContext, record: TurnRecord) -> Forecast:
    if record.task_queue != worker.backend.task_queue:
        return Forecast(unchecked=[f"It runs on another task queue, {record.task_queue}."])
    try:
        claim = await worker.backend.store.journals.read(record.state.session, record.state.id)
        return await DryRun(worker, claim).forecast() if claim.journal else Forecast()
    except TurnkeepError as error:
        return Forecast(unchecked=[str(error)])


@asynccontextmanager
async def _dry_worker(
    app: AppDefinition, client: Client, deps: Any
) -> AsyncIterator[WorkerContext]:
    backend, tuning = backend_of(client), Tuning()
    views = ViewCache(backend.store.chains, tuning.cache_bytes)
    worker = WorkerContext(_without_guards(app), backend, tuning, views, deps)
    try:
        yield worker
    finally:
        await worker.toolsets.close()
        await worker.flows.close()


def _without_guards(app: AppDefinition) -> AppDefinition:
    bare = copy.copy(app)
    bare.agents = {name: copy.copy(agent) for name, agent in app.agents.items()}
    bare.first, bare.guards = bare.agents[app.first.name], []
    for agent in bare.agents.values():
        agent.guards = []
    return bare
