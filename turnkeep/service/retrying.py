"""Starting the turn that goes on from a failed or cancelled one."""

from turnkeep.core.errors import InvalidInput, SessionBusy
from turnkeep.core.ids import check_id
from turnkeep.core.limits import MAX_QUEUED_TURNS
from turnkeep.core.turn.requests import Request, Retry
from turnkeep.core.turn.state import RetryInput, TurnRecord, TurnState
from turnkeep.core.wire import digest
from turnkeep.service import sending
from turnkeep.service.backend import Backend

# Turns that were queued behind the last admitted one, and cancelled, are listed after it.
_NEWEST = MAX_QUEUED_TURNS + 100


async def retry(backend: Backend, record: TurnRecord, by: str | None) -> TurnRecord:
    state = record.state
    # The id depends only on the retried turn, so repeating this finds the same new one.
    turn = "t" + digest(backend.settings.app, state.session, "retry", state.id)[:23]
    lookup = await backend.store.turns.lookup(state.session, turn)
    if lookup.record:
        return lookup.record
    if why := _why_not(state):
        raise InvalidInput(f"Turn {state.id} cannot be retried: {why}")
    await check_is_last(backend, state.session, state.id)
    if lookup.holder:
        raise SessionBusy(
            f"Turn {state.id} cannot be retried: turn {lookup.holder} is next in its session."
        )
    kept = record.retry_input or await _input_from_temporal(backend, record)
    retried_by = {*kept.retried_by, *([] if by is None else [check_id(by, "sender")])}
    request = Request(
        session=state.session,
        agent=state.agent,
        by=state.by,
        roles=kept.roles,
        labels=state.labels,
        context=kept.context,
        client_tools=kept.client_tools,
        retry=Retry(turn=state.id, by=sorted(retried_by)),
    )
    return await sending.send(backend, request, turn)


def _why_not(state: TurnState) -> str | None:
    if state.status not in ("failed", "cancelled"):
        return f"it is {state.status}. Only a failed or cancelled turn can be."
    if state.parent:
        return f"it is a sub-agent's. Retry the turn above it, {state.parent}."
    if state.kind == "compaction":
        return "it is a compaction. Compact the session again."
    if state.error_code == "rejected":
        return "it was rejected. Send another message."
    if state.started_at is None:
        return "it never started, so its message is not in the session. Send the message again."
    return None


async def check_is_last(backend: Backend, session: str, turn: str) -> None:
    """Raises if the session has admitted another message's turn since `turn`."""
    states = await backend.store.turns.list_states(
        status=None, session=session, labels={}, limit=_NEWEST, after=None, reverse=True
    )
    admitted = [(s.started_at, s.id) for s in states if s.started_at and s.kind == "message"]
    if (last := max(admitted, default=(None, None))[1]) != turn:
        raise InvalidInput(
            f"Turn {turn} cannot be retried: its session has gone on, with turn {last}. "
            "Retry that one, or send a new message."
        )


async def _input_from_temporal(backend: Backend, record: TurnRecord) -> RetryInput:
    """Release 0.1.0 kept no context once a turn had ended."""
    workflow = await backend.temporal.describe(record.state.id)
    request = workflow and await backend.temporal.request_of(workflow)
    if request and not request.stored_fingerprint:
        return RetryInput(context=request.context)
    raise InvalidInput(
        f"Turn {record.state.id} cannot be retried: the release that ran it did not keep its "
        "context. Go on with session.send(by=, context=, labels=), with no text."
    )
