"""Streams one AG-UI run: a turn's events until it ends or waits for the front end."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from ag_ui import core as ui

from turnkeep.client import Client, Turn, backend_of
from turnkeep.core.asks.models import Ask
from turnkeep.core.turn.state import Event, TurnState
from turnkeep.server.agui.front_end_tools import ToolResults, pending_calls
from turnkeep.server.agui.interrupts import interrupt_of
from turnkeep.server.agui.translate import EventTranslator
from turnkeep.tasks import stop

_STATE = {"id", "status", "agent", "usage"}


async def events_of(
    tk: Client, run: ui.RunAgentInput, turn: Turn, resumed: Sequence[Ask], results: ToolResults
) -> AsyncGenerator[ui.BaseEvent]:
    """The run's events after RUN_STARTED."""
    await results.cancel_abandoned(turn)
    translator, after = EventTranslator(run.messages, resumed), None
    while True:
        async with aclosing(_until_ended_or_waiting(tk, turn, after, results)) as items:
            async for item in items:
                if isinstance(item, TurnState):
                    state = item
                    continue
                after = item.id
                for event in translator.translate(item):
                    yield event
        interrupts = [interrupt_of(a) for a in state.asks if a.id not in translator.closed_asks]
        if state.ended or interrupts or pending_calls(state):
            break
    for event in translator.close(interrupts):
        yield event
    todos = [todo.model_dump(mode="json") for todo in await tk.session(state.session).todos()]
    ours = {"turn": state.model_dump(mode="json", include=_STATE), "todos": todos}
    theirs = run.state if isinstance(run.state, dict) else {}
    yield ui.StateSnapshotEvent(snapshot={**theirs, "turnkeep": ours})
    yield translator.snapshot()
    yield _ending(run, state, interrupts)


async def _until_ended_or_waiting(
    tk: Client, turn: Turn, after: str | None, results: ToolResults
) -> AsyncGenerator[Event | TurnState]:
    """Yield live events until the turn ends or needs the front end, then yield that state.

    Events cannot show when to stop: a vote short of the quorum emits no new `ask.opened`.
    """
    events = turn.events(after)
    stopped, next_event = (
        asyncio.ensure_future(results.wait(turn)),
        asyncio.ensure_future(anext(events, None)),
    )
    try:
        while not stopped.done():
            await asyncio.wait([stopped, next_event], return_when=asyncio.FIRST_COMPLETED)
            if next_event.done():
                if (event := next_event.result()) is None:
                    break
                after = event.id
                yield event
                next_event = asyncio.ensure_future(anext(events, None))
        state = await stopped
    finally:
        await stop(stopped, next_event)
    while page := await backend_of(tk).store.events.read(state.session, turn.id, after):
        after = page[-1].id
        for event in page:
            yield event
    yield state


def _ending(
    run: ui.RunAgentInput, state: TurnState, interrupts: list[ui.Interrupt]
) -> ui.BaseEvent:
    if state.status == "failed":
        return ui.RunErrorEvent(message=state.error or "The turn failed.", code=state.error_code)
    ending = ui.RunFinishedEvent(thread_id=run.thread_id, run_id=run.run_id)
    if interrupts:
        ending.outcome = ui.RunFinishedInterruptOutcome(interrupts=interrupts)
    elif state.status == "cancelled":
        ending.outcome = ui.RunFinishedCancelledOutcome()
    elif calls := pending_calls(state):
        ending.outcome = ui.RunFinishedSuccessOutcome(pending_tool_call_ids=calls)
    else:
        ending.outcome, ending.result = ui.RunFinishedSuccessOutcome(), state.output
    return ending
