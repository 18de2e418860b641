"""A turn's whole history. Redis has all of it but Temporal's own events, and outlasts those."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from turnkeep.client.standing import asks_of
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import Unavailable
from turnkeep.core.messages import Usage
from turnkeep.core.session.chain import Step, steps_of
from turnkeep.core.turn.state import TurnRecord, TurnState
from turnkeep.core.wire import Wire
from turnkeep.service.backend import Backend

_MOST_EVENTS = 10_000


class TemporalEvent(Wire):
    """One event of the turn's workflow."""

    event_id: int
    time: datetime
    type: str
    summary: str | None = None
    attempt: int | None = None
    worker: str | None = None


class History(Wire):
    """What a turn and its sub-agents have done so far."""

    turn: TurnState
    steps: list[Step]
    asks: list[Ask]
    """Its own waits, with their decisions."""
    subagents: list["History"]
    usage: Usage
    temporal: list[TemporalEvent] = []
    """Of the turn that was asked for, not its sub-agents; about the newest 10,000."""
    temporal_available: bool = False


async def stored_history(backend: Backend, record: TurnRecord) -> History:
    family = await backend.store.turns.of_subagents(record.state.session)
    asks = await asks_of(backend.store, record.state.session)
    return await _stored_history(backend, record, family, asks)


async def with_temporal_events(backend: Backend, history: History) -> History:
    with suppress(Unavailable):
        async with backend.temporal.calling() as client:
            events = await _temporal_events(client, history.turn.id)
        return history.replace(temporal=events, temporal_available=bool(events))
    return history


async def _stored_history(
    backend: Backend, record: TurnRecord, family: Sequence[TurnRecord], asks: Sequence[Ask]
) -> History:
    state = record.state
    links = await backend.store.chains.read(state.session, record.first_rev, record.last_rev)
    if not state.ended and state.parent:
        lookup = await backend.store.turns.lookup(state.session, state.id)
        state = await backend.store.turns.state(record, lookup.open_asks, lookup.waits)
    children = [each for each in family if each.state.parent == state.id]
    return History(
        turn=state,
        steps=steps_of(links),
        asks=[ask for ask in asks if ask.turn == state.id],
        subagents=[await _stored_history(backend, child, family, asks) for child in children],
        usage=state.usage,
    )


async def _temporal_events(client: Client, turn: str) -> list[TemporalEvent]:
    events: list[TemporalEvent] = []
    run: str | None = None
    while len(events) < _MOST_EVENTS:
        try:
            found = (await client.get_workflow_handle(turn, run_id=run).fetch_history()).events
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            break
        events[:0] = [await _describe(client, event) for event in found]
        if not (
            run := found[0].workflow_execution_started_event_attributes.continued_execution_run_id
        ):
            break
    return events


async def _describe(client: Client, event: HistoryEvent) -> TemporalEvent:
    summary = event.workflow_execution_signaled_event_attributes.signal_name
    if event.user_metadata.HasField("summary"):
        (summary,) = await client.data_converter.decode([event.user_metadata.summary])
    started = event.activity_task_started_event_attributes
    return TemporalEvent(
        event_id=event.event_id,
        time=event.event_time.ToDatetime(UTC),
        type=EventType.Name(event.event_type).removeprefix("EVENT_TYPE_").title().replace("_", ""),
        summary=summary or None,
        attempt=started.attempt or None,
        worker=started.identity or None,
    )
