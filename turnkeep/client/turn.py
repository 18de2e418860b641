"""One turn, from outside. Reading it needs no worker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar, cast

from pydantic import ValidationError
from temporalio.client import WorkflowExecutionDescription
from typing_extensions import TypeForm

from turnkeep.client.answers import AnswerReader
from turnkeep.client.backoff import PollBackoff
from turnkeep.client.diagnosis import diagnosed, explained
from turnkeep.client.history import History, stored_history, with_temporal_events
from turnkeep.client.standing import asks_of
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidInput, TurnFailed, Unavailable, not_found
from turnkeep.core.messages import Message
from turnkeep.core.session.chain import Link, Step, messages_of, steps_of
from turnkeep.core.turn import protocol
from turnkeep.core.turn.breakpoints import Breakpoint, Breakpoints
from turnkeep.core.turn.protocol import Cancel
from turnkeep.core.turn.state import Event, TurnRecord, TurnState
from turnkeep.core.wire import Duration, explain
from turnkeep.service import retrying, stopping
from turnkeep.service.backend import Backend
from turnkeep.service.reconcile import reconcile, wake_if_stalled
from turnkeep.service.sending import check_deployed
from turnkeep.service.temporal import OPEN, first_run_id_of
from turnkeep.store import TurnLookup

T = TypeVar("T")

_CHECK_SECONDS = 2.0
_DIAGNOSIS_SECONDS = 0.5
_END = "9999999999999-0"


class Turn:
    """The work that one message starts. Get one from `Session.send` or `Client.turn`."""

    def __init__(self, backend: Backend, id_: str, session: str | None = None) -> None:
        self._backend = backend
        self._store = backend.store
        self._session = session
        self.id = id_
        """Also the Temporal workflow's id."""

    def __repr__(self) -> str:
        return f"Turn({self.id!r})"

    async def session_id(self) -> str:
        """The id of its session."""
        return (await self._record())[0].state.session

    async def state(self, *, diagnose: bool = True) -> TurnState:
        """Where the turn stands. `diagnose` adds what it runs, why it is stuck, and `stopping`."""
        state = await self._read()
        if state.ended or not diagnose:
            return state
        workflow = None
        with suppress(Unavailable):
            workflow = await self._workflow(state)
        state = await self._read()
        if workflow is None:
            return (await explained(self._backend, [state]))[0]
        return await diagnosed(self._backend, state, workflow)

    async def wait(self, timeout: Duration | None = None) -> TurnState:
        """Until the turn has ended, or has an ask that nobody has decided."""
        return await self._until(lambda state: state.ended or bool(state.asks), timeout)

    async def result(self, timeout: Duration | None = None) -> TurnState:
        """Until the turn has ended, whatever its status."""
        return await self._until(lambda state: state.ended, timeout)

    async def output(self, type_: TypeForm[T], /, timeout: Duration | None = None) -> T:
        """Wait for the end, and return the answer as this type.

        Raises `TurnFailed` if the turn failed or was cancelled, and `InvalidInput` if the answer
        does not fit. A message that steered another turn has that turn's answer.
        """
        reader, since = AnswerReader(type_), asyncio.get_running_loop().time()
        state = await self.result(timeout)
        if state.merged_into:
            joined = Turn(self._backend, state.merged_into, state.session)
            state = await joined._until(lambda state: state.ended, timeout, since)
        if state.status != "completed":
            raise TurnFailed(state)
        return cast(T, reader.read(state))

    async def events(self, after: str | None = None) -> AsyncIterator[Event]:
        """The events after the one with id `after`, live, up to the turn's last."""
        state = await self._read()
        backoff = PollBackoff()
        with self._store.subscribe.to_events(state.session, self.id) as subscription:
            while True:
                events: list[Event] = []
                with backoff:
                    events = await self._store.events.read(state.session, self.id, after)
                    if not events and state.ended:
                        break
                if events:
                    backoff.reset()
                elif not await subscription.wait(backoff.interval()):
                    with suppress(Unavailable):
                        await self._check_alive_unless_checking(state)
                        state = await self._read()
                for event in events:
                    after = event.id
                    yield event
                    if event.type == "turn.ended":
                        return
        if after != _END and await self._store.events.expired(state.session, self.id):
            yield Event(id=_END, type="turn.ended", data=state.ended_event())

    async def steps(self) -> list[Step]:
        """The model calls, tool calls and compactions that it has finished, in order."""
        return steps_of(await self._links())

    async def history(self) -> History:
        """Its steps, waits and sub-agents, with Temporal's events for as long as it keeps them."""
        record, _ = await self._record()
        history = await stored_history(self._backend, record)
        # Read after the steps, so that none of them is also running or waiting in it.
        state = await self.state()
        if state.ended and not record.state.ended:
            return await self.history()  # for its last steps
        history = history.replace(turn=state, usage=state.usage)
        return await with_temporal_events(self._backend, history)

    async def asks(self) -> list[Ask]:
        """Every ask that the turn or its sub-agents opened, with the decisions, oldest first."""
        record, _ = await self._record()
        asks = await asks_of(self._store, record.state.session)
        return [ask for ask in asks if self.id in (ask.turn, *ask.parents)]

    async def cancel(self, *, by: str | None = None, reason: str | None = None) -> None:
        """Stop the turn and its sub-agents, keeping what they did. An ended turn is left as it is."""
        cancel = Cancel(by=by, reason=reason)
        await self._signal(lambda session: stopping.cancel(self._backend, session, self.id, cancel))

    async def retry(self, *, by: str | None = None) -> "Turn":
        """A new turn that goes on from where this failed or cancelled one stopped.

        It has the same sender, context and labels. No call that ran, or may have, runs again.
        Repeating this returns the same new turn. `by` counts as a requester of its calls.
        """
        await self.state()  # ends the turn if its workflow has died
        record, _ = await self._record()
        state = (await retrying.retry(self._backend, record, by)).state
        return Turn(self._backend, state.id, state.session)

    async def pause(self, *, by: str | None = None) -> None:
        """Stop at a breakpoint before the next step."""
        await self._signal(lambda session: stopping.pause(self._backend, session, self.id, by))

    async def set_breakpoints(self, break_on: Sequence[str | Breakpoint]) -> None:
        """Replace the turn's breakpoints."""
        try:
            points = Breakpoints.model_validate({"break_on": break_on}).break_on
        except ValidationError as error:
            raise InvalidInput(f"Invalid breakpoints: {explain(error)}.") from None
        await check_deployed(self._backend, None, points)
        await self._signal(
            lambda _: self._backend.temporal.signal(self.id, protocol.BREAK_ON, points)
        )

    async def _signal(self, send: Callable[[str], Awaitable[bool]]) -> None:
        """`send` takes the session's id, and returns whether the workflow was open."""
        state = await self._read()
        if not state.ended and not await send(state.session):
            await self._check_alive(state)

    async def _until(
        self,
        done: Callable[[TurnState], bool],
        timeout: Duration | None,
        since: float | None = None,
    ) -> TurnState:
        limit = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        clock = asyncio.get_running_loop().time
        deadline = float("inf") if limit is None else (since or clock()) + limit
        state = await self._read()
        if state.asks and done(state) and not await self._check_alive(state):
            state = await self._read()
        backoff = PollBackoff()
        with self._store.subscribe.to_changes(state.session, self.id) as subscription:
            while not done(state):
                if (left := deadline - clock()) <= 0:
                    return await self._timed_out(state, done, limit)
                interval = backoff.interval()
                notified = await subscription.wait(min(left, interval))
                if notified:
                    backoff.reset()
                with backoff:
                    if not notified and left > interval:
                        await self._check_alive_unless_checking(state)
                    state = await self._read()
        return state

    async def _timed_out(
        self, state: TurnState, done: Callable[[TurnState], bool], limit: float | None
    ) -> TurnState:
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_DIAGNOSIS_SECONDS):
                state = await self.state()
        if done(state):
            return state
        why = f" {state.blocked.detail}" if state.blocked else ""
        raise TimeoutError(
            f"Turn {self.id} is still {state.status} after {limit:g} s, and goes on.{why}"
        )

    async def _check_alive_unless_checking(self, state: TurnState) -> None:
        """One check at a time for a client, so that many waiters cannot overload Temporal."""
        if not (checking := self._backend.liveness_check).locked():
            async with checking:
                await self._check_alive(state)

    async def _check_alive(self, state: TurnState) -> bool:
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_CHECK_SECONDS):
                workflow = await self._workflow(state)
                return workflow is not None and workflow.close_time is None
        return True

    async def _workflow(self, state: TurnState) -> WorkflowExecutionDescription | None:
        """The turn's workflow, after repairing what Redis has wrong about it."""
        if workflow := await reconcile(self._backend, state.session, self.id):
            return workflow
        workflow = await self._backend.temporal.describe(self.id)
        # The sweep cannot find a turn that a restored Redis has never heard of.
        if workflow and workflow.task_queue == self._backend.task_queue:
            await wake_if_stalled(self._backend, state, workflow)
        return workflow

    async def _links(self) -> list[Link]:
        record, _ = await self._record()
        return await self._store.chains.read(
            record.state.session, record.first_rev, record.last_rev
        )

    async def _read(self) -> TurnState:
        """The state as Redis has it."""
        record, lookup = await self._record()
        if lookup is None:
            return record.state
        return await self._store.turns.state(record, lookup.open_asks, lookup.waits)

    async def _record(self) -> tuple[TurnRecord, TurnLookup | None]:
        if self._session is None and (found := await self._store.turns.find(self.id)):
            self._session = found[0].state.session
        if self._session is not None:
            lookup = await self._store.turns.lookup(self._session, self.id)
            if lookup.record:
                return lookup.record, lookup
        # Started straight through Temporal, and no worker has taken it yet.
        workflow = await self._backend.temporal.describe(self.id) if self.id else None
        request = workflow and await self._backend.temporal.request_of(workflow)
        if workflow and request:
            self._session = request.session
            lookup = await self._store.turns.lookup(request.session, self.id)
            if lookup.record:
                return lookup.record, lookup
            ours = workflow.task_queue == self._backend.task_queue
            deleted = await self._store.tombstones.has(self.id, first_run_id_of(workflow))
            if ours and workflow.status in OPEN and not deleted:
                details = first_run_id_of(workflow), workflow.task_queue, workflow.start_time
                record = TurnRecord.queued(self.id, request, *details)
                guarded = await self._store.workers.guard_messages(workflow.task_queue)
                return record.with_text_hidden() if guarded else record, None
        app = self._backend.settings.app
        raise not_found(f"App {app!r} has no turn {self.id!r}.", "List its turns with: turnkeep ps")


async def messages_in(turn: Turn) -> list[Message]:
    """What the turn added to its session. Not part of the public API."""
    return messages_of(await turn._links())
