"""A `once` tool's activity. It has one attempt, and an intent marker precedes the body."""

import asyncio
from contextlib import AsyncExitStack

from turnkeep.activities import tooling, workspace
from turnkeep.activities.engine import Engine, context_for
from turnkeep.agents.tools import Tool
from turnkeep.client.backend import now
from turnkeep.core.batch import Plan
from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.protocol import RunOnce, Tried
from turnkeep.core.snapshot import Call, Note
from turnkeep.store.journals import Claim
from turnkeep.telemetry import turns as telemetry


async def run_once(engine: Engine, args: RunOnce) -> Tried:
    def not_started(detail: str | None = None) -> Tried:
        return Tried(attempt=args.attempt, outcome="not_started", detail=detail)

    store = engine.backend.store
    try:
        claim = await store.journals.read(args.session, args.turn)
    except Unavailable as error:
        return not_started(str(error))
    # From here on, `advance` reads the truth from the journal whenever this says "not started".
    if not (claim.journal and claim.snapshot and args.mark and claim.version == args.mark.version):
        return not_started()
    call = next(call for call in claim.snapshot.calls if call.attempt == args.attempt)
    checked = claim.journal.notes[call.key].checked
    assert checked
    try:
        # Before the marker, so that a server that is down leaves no doubt about the call.
        app = await engine.equipment.equip(engine.app, call.agent)
    except (Unavailable, InvalidInput) as error:
        return not_started(str(error))
    tool = tooling.find(app, call.agent, call.tool)
    plan = tool and await tooling.plan(app, tool, checked.input)
    if not (tool and isinstance(plan, Plan) and _as_agreed(call, plan)):
        return not_started(f"{call.tool} is missing or different on this worker.")
    if engine.stopping.is_set():
        return not_started("The worker is shutting down.")
    async with AsyncExitStack() as tracked:
        # Before the marker, so that a death in the snapshot leaves no doubt about the call.
        await tracked.enter_async_context(workspace.tracking(engine, claim.journal, call))
        marker = Note(started_at=now())
        if not await store.tries.begin(claim, args.attempt, marker):
            return not_started()
        return await _enter(engine, claim, call, tool, plan, marker, tracked.pop_all())


def _as_agreed(call: Call, plan: Plan) -> bool:
    same = plan.checked.digest == call.digest
    return same and (plan.policy is None or call.may_run(plan.policy))


async def _enter(
    engine: Engine,
    claim: Claim,
    call: Call,
    tool: Tool,
    plan: Plan,
    marker: Note,
    tracked: AsyncExitStack,
) -> Tried:
    assert claim.journal
    ctx = context_for(claim.journal, call.agent, call)
    returned = asyncio.Event()

    async def run_and_record() -> Tried:
        result = await tooling.execute(tool, ctx, plan.checked)
        returned.set()
        if result.status == "unknown":
            return Tried(attempt=call.attempt, outcome="lost", detail=result.note)
        ran = marker.but(result=result, ended_at=now())
        await engine.backend.store.tries.end(claim, call.attempt, ran)
        return Tried(attempt=call.attempt, outcome="recorded")

    async def run_tracked() -> Tried:
        async with tracked:
            return await run_and_record()

    with telemetry.within(engine.backend.settings.app, claim.journal):
        effect = asyncio.create_task(run_tracked())
    engine.effects.add(effect)
    effect.add_done_callback(engine.effects.discard)
    await asyncio.wait([effect], timeout=tool.timeout)
    if returned.is_set():
        # A known result never becomes unknown, however long Redis takes to accept it.
        return await asyncio.shield(effect)
    if tool.interruptible:
        effect.cancel()
    detail, lingers = tooling.timed_out(tool).note, not tool.interruptible
    return Tried(attempt=call.attempt, outcome="lost", detail=detail, lingers=lingers)
