"""The AG-UI endpoint."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from ag_ui import core as ui
from fastapi import APIRouter, Request, Response
from sse_starlette import ServerSentEvent

from turnkeep.core.errors import InvalidInput, NotAllowed, TurnkeepError, Unavailable
from turnkeep.core.text import clip, storable
from turnkeep.server import streaming
from turnkeep.server.access import ReaderOrEndUser, Tk
from turnkeep.server.agui.front_end_tools import ToolResults
from turnkeep.server.agui.run_input import start
from turnkeep.server.agui.stream import events_of
from turnkeep.server.errors import Forbidden

router = APIRouter(tags=["ag-ui"])


@router.post("/ag-ui", responses=streaming.RESPONSES, response_class=Response)
async def ag_ui(
    run: ui.RunAgentInput, request: Request, who: ReaderOrEndUser, tk: Tk, agent: str | None = None
) -> Response:
    """An AG-UI run. A message or a tool's result needs `sender`, and `resume` needs `approver`.

    An `end_user` may send, and answer questions. `agent` names the agent that takes the message.
    """
    try:
        run.model_dump_json()
    except ValueError:
        # Snapshots echo the input, and once streaming starts it is too late for an HTTP error.
        raise InvalidInput("The run holds text that is not valid Unicode. Remove it.") from None
    started = _frame(ui.RunStartedEvent(thread_id=run.thread_id, run_id=run.run_id))
    try:
        turn, resumed = await start(tk, who, run, agent)
        results = ToolResults(tk, who, run)
        # Now, so that a missing role is still an HTTP error.
        await results.deliver(await turn.state(diagnose=False))
    except (Forbidden, NotAllowed, Unavailable):
        raise
    except TurnkeepError as error:
        return streaming.stream(request, _each(started, _failure(error)))

    async def frames() -> AsyncIterator[ServerSentEvent]:
        yield started
        try:
            async with aclosing(events_of(tk, run, turn, resumed, results)) as events:
                async for event in events:
                    yield _frame(event)
        except TurnkeepError as error:
            yield _failure(error)

    return streaming.stream(request, frames())


async def _each(*frames: ServerSentEvent) -> AsyncIterator[ServerSentEvent]:
    for frame in frames:
        yield frame


def _failure(error: TurnkeepError) -> ServerSentEvent:
    return _frame(ui.RunErrorEvent(message=storable(clip(str(error), 2000)), code=error.code))


def _frame(event: ui.BaseEvent) -> ServerSentEvent:
    return ServerSentEvent(event.model_dump_json(by_alias=True), sep="\n")
