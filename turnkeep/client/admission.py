"""Starting a turn and putting it in its session's queue.

Starting the workflow is the one commit point. The sender then queues it, so that turns run in the
order sent, and the workflow does the same, in case the sender died or was Temporal's own CLI.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress

from temporalio.client import WorkflowExecutionStatus

from turnkeep.client.backend import Backend, now
from turnkeep.client.reconcile import reconcile
from turnkeep.client.temporal import origin_of
from turnkeep.core import limits, protocol
from turnkeep.core.errors import KeyConflict, SessionBusy, TooLarge, TurnkeepError, Unavailable
from turnkeep.core.protocol import Cancel
from turnkeep.core.requests import Breakpoint, Request, check_names, check_size
from turnkeep.core.state import TurnRecord
from turnkeep.core.wire import digest
from turnkeep.store.turns import Standing
from turnkeep.telemetry import turns as telemetry


async def send(backend: Backend, request: Request) -> TurnRecord:
    store, session = backend.store, request.session
    turn = "t" + digest(backend.settings.app, session, request.key or secrets.token_hex())[:23]
    standing = await store.turns.standing(session, turn)
    if standing.record:
        return _same(standing.record, request)
    await check_deployed(backend, request.agent, request.break_on)
    if _refusal(request, standing) and standing.holder:
        await reconcile(backend, session, standing.holder)
        standing = await store.turns.standing(session, turn)
    if refusal := _refusal(request, standing):
        raise refusal
    size = request.size
    way_out = "Start a new session."
    if request.kind == "message":
        check_size("The session", standing.head.size + size, limits.MAX_SESSION_BYTES, way_out)

    if not standing.holder and (prefetch := backend.prefetchers.get(backend.task_queue)):
        prefetch(session, standing.head)
    request = request.but(sent_at=now(), traceparent=telemetry.traceparent())
    record = _record(backend, turn, request, standing)
    await store.index.add_turn(record.state)
    large = size > limits.INLINE_TEXT_BYTES
    if large:
        await store.turns.store_input(turn, request)
    origin = await backend.temporal.start(
        turn, request.bare() if large else request, backend.task_queue
    )
    if origin is None:
        return _same(await _started_before(backend, turn, request), request)
    record = record.but(origin=origin)
    try:
        record = await admit(backend, record, request)
    except Unavailable:
        # Temporal has the message, so an error now would invite a duplicate.
        return record
    return _same(record, request)


async def check_deployed(backend: Backend, agent: str | None, points: Sequence[Breakpoint]) -> None:
    """Refuse names that no live worker knows. With none up, the turn checks when it starts."""
    if agent is None and not points:
        return
    if workers := await backend.store.roster.alive(backend.task_queue):
        agents = {name for worker in workers for name in worker.agents}
        tools = {name for worker in workers for name in worker.tools or ()}
        check_names(agent, points, agents, None if any(w.tools is None for w in workers) else tools)


def _record(backend: Backend, turn: str, request: Request, standing: Standing) -> TurnRecord:
    record = TurnRecord.queued(turn, request, "", backend.task_queue, request.sent_at or now())
    return record.but(interrupts=standing.holder if request.if_busy == "interrupt" else None)


def _same(record: TurnRecord, request: Request) -> TurnRecord:
    state = record.state
    if record.fingerprint != request.fingerprint:
        raise KeyConflict(
            f"The key {request.key!r} was already used for another message (turn {state.id}). "
            "Use a new key."
        )
    for kind in SessionBusy, TooLarge:
        if state.error_code == kind.code and state.started_at is None:
            raise kind(f"{state.error} This key is spent." if request.key else state.error)
    return record


def _refusal(request: Request, standing: Standing) -> TurnkeepError | None:
    if request.if_busy == "reject" and standing.holder:
        return SessionBusy(
            f'The session is busy with turn {standing.holder}. Wait, or send with if_busy="queue".'
        )
    if standing.queued >= limits.MAX_QUEUED_TURNS:
        return TooLarge(
            f"The session already has {limits.MAX_QUEUED_TURNS} open turns, which is the limit. "
            f"Wait for turn {standing.holder}, or cancel it."
        )
    return None


async def _started_before(backend: Backend, turn: str, request: Request) -> TurnRecord:
    """The turn that an earlier send with this key started, queued now if it was not then."""
    workflow = await backend.temporal.describe(turn)
    first = workflow and await backend.temporal.request_of(workflow)
    if workflow and first and workflow.status == WorkflowExecutionStatus.RUNNING:
        with suppress(LookupError):
            return await admit_started(backend, turn, first, origin_of(workflow))
    if record := (await backend.store.turns.standing(request.session, turn)).record:
        return record
    raise KeyConflict(
        f"The key {request.key!r} belongs to turn {turn}, which has closed and is no longer "
        "stored. Use a new key."
    )


async def admit_started(backend: Backend, turn: str, request: Request, origin: str) -> TurnRecord:
    """Queue a running workflow from its input. `LookupError` if its stored input is gone."""
    store = backend.store
    whole = await store.turns.stored_input(turn, request) if request.stored else request
    standing = await store.turns.standing(request.session, turn)
    if standing.record:
        return standing.record
    if whole is None:
        raise LookupError(turn)
    whole = whole.but(sent_at=request.sent_at)
    record = _record(backend, turn, whole, standing).but(origin=origin)
    elsewhere = await store.index.add_turn(record.state)
    if any(await store.turns.records([(turn, place) for place in elsewhere])):
        raise reused(turn)
    return await admit(backend, record, whole)


def reused(turn: str) -> KeyConflict:
    return KeyConflict(f"The workflow id {turn!r} belongs to an earlier turn. Use a new id.")


async def admit(backend: Backend, record: TurnRecord, request: Request) -> TurnRecord:
    """Whoever gets here first decides whether the turn is queued or turned away."""
    turns, room = backend.store.turns, 1 if request.if_busy == "reject" else None
    standing = await turns.enqueue(record, request, room=room)
    if standing.record is None and standing.holder:
        await reconcile(backend, request.session, standing.holder)
        standing = await turns.enqueue(record, request, room=room)
    if standing.record is None:
        error = _refusal(request, standing) or SessionBusy("The session was busy. Send it again.")
        ending = {"error": str(error), "error_code": error.code, "ended_at": now()}
        standing = await turns.turn_away(
            record.saying(status="failed", text=request.text, **ending)
        )
    assert standing.record
    await interrupt(backend, standing.record)
    return standing.record


async def interrupt(backend: Backend, record: TurnRecord) -> None:
    if record.interrupts and record.state.status == "queued":
        await backend.temporal.signal(record.interrupts, protocol.CANCEL, interruption(record))


def interruption(record: TurnRecord) -> Cancel:
    return Cancel(by=record.state.by, reason=f"turn {record.state.id} interrupted it.")
