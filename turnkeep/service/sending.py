"""Starting a turn and putting it in its session's queue.

Starting the workflow is the one commit point. The sender then queues it, so that turns run in the
order sent, and the workflow does the same, in case the sender died or was Temporal's own CLI.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress

from turnkeep.clock import now
from turnkeep.core import limits
from turnkeep.core.errors import KeyConflict, SessionBusy, TooLarge, TurnkeepError, Unavailable
from turnkeep.core.limits import check_size
from turnkeep.core.turn import endings
from turnkeep.core.turn.breakpoints import Breakpoint
from turnkeep.core.turn.machine import TurnMachine
from turnkeep.core.turn.protocol import Cancel
from turnkeep.core.turn.requests import Request, check_names
from turnkeep.core.turn.state import TurnRecord, TurnState
from turnkeep.core.turn.transaction import Journal
from turnkeep.core.wire import digest
from turnkeep.service import stopping
from turnkeep.service.backend import Backend
from turnkeep.service.reconcile import reconcile
from turnkeep.service.temporal import OPEN, first_run_id_of
from turnkeep.store import TurnLookup
from turnkeep.telemetry import turns as telemetry


async def send(backend: Backend, request: Request, turn: str | None = None) -> TurnRecord:
    store, session = backend.store, request.session
    turn = (
        turn or "t" + digest(backend.settings.app, session, request.key or secrets.token_hex())[:23]
    )
    lookup = await store.turns.lookup(session, turn)
    if lookup.record:
        return _check_repeat(lookup.record, request)
    if not request.schedule:  # Nobody would see a firing's error, so its turn fails instead.
        await check_deployed(backend, request.agent, request.break_on)
    if _refusal(request, lookup) and lookup.holder:
        await reconcile(backend, session, lookup.holder)
        lookup = await store.turns.lookup(session, turn)
    if refusal := _refusal(request, lookup):
        raise refusal
    size = request.size
    way_out = "Start a new session."
    if request.kind == "message":
        check_size("The session", lookup.head.size + size, limits.MAX_SESSION_BYTES, way_out)

    if not lookup.holder and (prefetch := backend.prefetchers.get(backend.task_queue)):
        prefetch(session, lookup.head)
    request = request.replace(sent_at=now(), traceparent=telemetry.traceparent())
    record, _ = await store.turns.add_to_indexes(_record(backend, turn, request, lookup))
    # Temporal's history cannot be edited, so a message that a guard may change stays out of it.
    in_redis = size > limits.INLINE_TEXT_BYTES or record.text_hidden or request.client_tools
    if in_redis:
        await store.turns.store_input(turn, request)
    first_run_id = await backend.temporal.start(
        turn, request.without_content() if in_redis else request, backend.task_queue
    )
    if first_run_id is None:
        return _check_repeat(await _started_before(backend, record.state, request), request)
    record = record.replace(first_run_id=first_run_id)
    try:
        record = await enqueue(backend, record, request)
    except Unavailable:
        # Temporal has the message, so an error now would invite a duplicate.
        return record
    return _check_repeat(record, request)


async def check_deployed(backend: Backend, agent: str | None, points: Sequence[Breakpoint]) -> None:
    """Refuse names that no live worker knows. With none up, the turn checks when it starts."""
    if agent is None and not points:
        return
    if workers := await backend.store.workers.alive(backend.task_queue):
        agents = {name for worker in workers for name in worker.agents}
        tools = {name for worker in workers for name in worker.tools or ()}
        check_names(agent, points, agents, None if any(w.tools is None for w in workers) else tools)


def _record(backend: Backend, turn: str, request: Request, lookup: TurnLookup) -> TurnRecord:
    record = TurnRecord.queued(turn, request, "", backend.task_queue, request.sent_at or now())
    return record if record.is_delayed else _interrupting(record, request, lookup)


def _interrupting(record: TurnRecord, request: Request, lookup: TurnLookup) -> TurnRecord:
    return record.replace(interrupts=lookup.holder if request.if_busy == "interrupt" else None)


def _check_repeat(record: TurnRecord, request: Request) -> TurnRecord:
    """Returns `record`, unless it is of another message or the turn was rejected."""
    state = record.state
    if record.fingerprint != request.fingerprint:
        raise KeyConflict(
            f"The key {request.key!r} was already used for another message (turn {state.id}). "
            "Use a new key."
        )
    for kind in SessionBusy, TooLarge:
        if state.error_code == kind.code and state.started_at is None and not state.due_at:
            # The page's composer takes a new key when it sees the last sentence.
            raise kind(f"{state.error} This key is spent." if request.key else state.error)
    return record


def _refusal(request: Request, lookup: TurnLookup) -> TurnkeepError | None:
    if not request.due_at:
        return _refusal_now(request, lookup)
    if lookup.delayed >= limits.MAX_QUEUED_TURNS:
        return TooLarge(
            f"The session already has {limits.MAX_QUEUED_TURNS} delayed turns, which is the limit. "
            "Cancel some, or use a schedule."
        )
    return None


def _refusal_now(request: Request, lookup: TurnLookup) -> TurnkeepError | None:
    if request.if_busy == "reject" and lookup.holder:
        return SessionBusy(
            f'The session is busy with turn {lookup.holder}. Wait, or send with if_busy="queue".'
        )
    if lookup.queued >= limits.MAX_QUEUED_TURNS:
        return TooLarge(
            f"The session already has {limits.MAX_QUEUED_TURNS} open turns, which is the limit. "
            f"Wait for turn {lookup.holder}, or cancel it."
        )
    return None


async def _started_before(backend: Backend, sent: TurnState, request: Request) -> TurnRecord:
    """The turn that an earlier send with this key started, queued now if it was not then."""
    turn = sent.id
    workflow = await backend.temporal.describe(turn)
    first = workflow and await backend.temporal.request_of(workflow)
    if workflow and first and workflow.status in OPEN:
        with suppress(LookupError):
            return await enqueue_started(backend, turn, first, first_run_id_of(workflow))
    if record := (await backend.store.turns.lookup(request.session, turn)).record:
        return record
    await backend.store.sessions.forget_send(sent)
    raise KeyConflict(
        f"The key {request.key!r} belongs to turn {turn}, which has closed and is no longer "
        "stored. Use a new key."
    )


async def enqueue_started(
    backend: Backend, turn: str, request: Request, first_run_id: str
) -> TurnRecord:
    """Queue a running workflow from its input. `LookupError` if it was deleted, or its input was."""
    store = backend.store
    whole = await store.turns.stored_input(turn, request) if request.stored_fingerprint else request
    lookup = await store.turns.lookup(request.session, turn)
    if lookup.record:
        return lookup.record
    if whole is None or await store.tombstones.has(turn, first_run_id):
        raise LookupError(turn)
    whole = whole.replace(sent_at=request.sent_at)
    record = _record(backend, turn, whole, lookup).replace(first_run_id=first_run_id)
    record, reused = await store.turns.add_to_indexes(record)
    if reused:
        raise id_reused(turn)
    return await enqueue(backend, record, whole)


def id_reused(turn: str) -> KeyConflict:
    return KeyConflict(f"The workflow id {turn!r} belongs to an earlier turn. Use a new id.")


async def enqueue(backend: Backend, record: TurnRecord, request: Request) -> TurnRecord:
    """The sender and the workflow both call this. The first to arrive queues or rejects the turn.

    `LookupError` if the schedule that sent it has been deleted.
    """
    try:
        record = await _queue_or_reject(backend, record, request)
    except LookupError:
        await backend.store.sessions.forget_send(record.state)
        raise
    await backend.store.turns.keep_in_indexes(record.state)
    await interrupt(backend, record)
    return record


async def _queue_or_reject(backend: Backend, record: TurnRecord, request: Request) -> TurnRecord:
    turns, max_queued = backend.store.turns, 1 if request.if_busy == "reject" else None
    lookup = await turns.enqueue(record, request, max_queued=max_queued)
    if lookup.record is None and lookup.holder:
        await reconcile(backend, request.session, lookup.holder)
        lookup = await turns.enqueue(record, request, max_queued=max_queued)
    if lookup.record is None:
        error = _refusal(request, lookup) or SessionBusy("The session was busy. Send it again.")
        machine = TurnMachine(Journal(request, record), now())
        machine.end(endings.failed(error))
        lookup = await turns.reject(machine.tx.journal.record, request)
    assert lookup.record
    return lookup.record


async def release(backend: Backend, record: TurnRecord, request: Request) -> TurnkeepError | None:
    """Queue a delayed turn that is due. Returns why not, if its session refuses it."""
    turns, max_queued = backend.store.turns, 1 if request.if_busy == "reject" else None
    lookup = await turns.lookup(request.session, record.state.id)
    if lookup.holder:
        await reconcile(backend, request.session, lookup.holder)
    record = _interrupting(record, request, lookup)
    lookup = await turns.release(record, request, max_queued=max_queued)
    return _refusal_now(request, lookup) if lookup.record and lookup.record.is_delayed else None


async def interrupt(backend: Backend, record: TurnRecord) -> None:
    if record.interrupts and record.state.status == "queued":
        await stopping.cancel(
            backend, record.state.session, record.interrupts, interruption(record)
        )


def interruption(record: TurnRecord) -> Cancel:
    return Cancel(by=record.state.by, reason=f"turn {record.state.id} interrupted it.")
