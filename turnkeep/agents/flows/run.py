"""One run of a flow's function, fed its record round by round. It does no I/O."""

import asyncio
import contextvars
import json
import operator
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Any

from turnkeep.agents.flows import calls
from turnkeep.agents.flows.context import FlowContext
from turnkeep.agents.flows.flow import Flow
from turnkeep.agents.flows.loop import FlowLoop
from turnkeep.agents.flows.tracebacks import where
from turnkeep.agents.state import StateModel
from turnkeep.core.arguments import masked_text
from turnkeep.core.errors import (
    FlowChanged,
    FlowFailed,
    InvalidInput,
    ResultUnavailable,
    describe,
    first_of,
)
from turnkeep.core.flows.record import Round
from turnkeep.core.limits import MAX_BATCH_CALLS
from turnkeep.core.messages import ToolResult, UserMessage
from turnkeep.core.session.chain import Entry
from turnkeep.core.turn.requests import Request
from turnkeep.core.wire import JsonObject, canonical

_SHOWN_CHARS = 200


@dataclass(eq=False)
class PendingCall:
    tool: str
    args: str
    read: Callable[[ToolResult], Any]
    answer_type: Any
    future: asyncio.Future[Any]


@dataclass(frozen=True)
class Returned:
    value: Any


class FlowRun:
    """Only one thread at a time may call it. After any error, it can only be closed."""

    def __init__(
        self, flow: Flow[Any], request: Request, start: Entry, state: StateModel | None
    ) -> None:
        assert isinstance(start.body, UserMessage)
        assert start.ended_at
        self.flow = flow
        self.start = start.rev
        self.now = start.ended_at
        self.waits_at: str | None = None
        """The chain's tip when it made the calls that it waits on."""
        self.rounds = 0
        """How often the function has gone on. Another thread may watch it."""
        self._matched: list[PendingCall] = []
        self.open_calls: list[PendingCall] = []
        """Those of the latest reply, which in a retry makes only some of the round again."""
        self.loop = FlowLoop()  # type: ignore[abstract]
        self._message, self._model, self._state = start.body, state, start.state
        self._ctx = FlowContext(flow, self, request, start.turn or "")
        self._pending: list[PendingCall] = []
        self._main: asyncio.Task[Any] | None = None
        self._closed = False

    @property
    def state(self) -> Any:
        return self._model and self._model.load(self._state)

    def submit(
        self,
        tool: str,
        args: JsonObject,
        read: Callable[[ToolResult], Any],
        answer_type: Any = None,
    ) -> asyncio.Future[Any]:
        if self._closed:
            raise asyncio.CancelledError
        call = PendingCall(tool, canonical(args), read, answer_type, self.loop.create_future())
        self._pending.append(call)
        return call.future

    def replay(self, rounds: Sequence[Round]) -> None:
        """Raises `FlowChanged` unless the function makes the recorded calls. The last may be open."""
        for each in rounds:
            try:
                outcome = self.step(each.at, each.parent)
            except FlowFailed as error:
                raise self.changed(self._recorded(each), f"fails: {error}") from None
            if isinstance(outcome, Returned):
                raise self.changed(self._recorded(each), "returns")
            self._matched = self._match(each)
            self.open_calls = [self._matched[at] for at in each.latest]
            if len(each.results) == len(each.calls):
                self._deliver(each)

    def step(self, now: datetime, tip: str) -> list[PendingCall] | Returned:
        """Run the function until it waits, unless it does already. Raises `FlowFailed`."""
        if self.waits_at != tip:
            self.now, self.waits_at = now, tip
            self.rounds += 1
            self._main = self._main or self.loop.create_task(
                self._call(), context=contextvars.Context()
            )
            try:
                self.loop.run_until_idle()
            except Exception as error:  # from a bare callback
                raise self._raised(error) from error
        assert self._main
        name, function = self.flow.name, self.flow.function
        if misuse := self.loop.misuse:
            raise FlowFailed(f"The flow {name} {misuse[0]}.{where(misuse[1], function)}")
        if self._main.done():
            try:
                return Returned(self._main.result())
            except BaseException as error:
                raise self._raised(error) from error
        self._pending = [call for call in self._pending if not call.future.cancelled()]
        if not self._pending:
            raise FlowFailed(
                f"The flow {name} waits for something that can never happen. It may await only its "
                f"context's methods, and tasks that do.{where(_awaiting(self._main), function)}"
            )
        return self._pending[:MAX_BATCH_CALLS]

    async def _call(self) -> Any:
        args, kwargs = self.flow.signature.bind(self._ctx, self.flow.args_in(self._message))
        return await self.flow.function(*args, **kwargs)

    def _raised(self, error: BaseException) -> FlowFailed:
        inner = first_of(error)
        frames = traceback.StackSummary(
            [*traceback.extract_tb(error.__traceback__), *traceback.extract_tb(inner.__traceback__)]
        )
        why = (
            f"is at fault: {inner}" if type(inner) is InvalidInput else f"raised {describe(inner)}"
        )
        if isinstance(inner, ResultUnavailable):
            why += " To go on without the result, catch the error, deploy, and retry the turn."
        return FlowFailed(f"The flow {self.flow.name} {why}{where(frames, self.flow.function)}")

    def _match(self, recorded: Round) -> list[PendingCall]:
        """In any order, since `asyncio.as_completed` starts its tasks in the order of a set."""
        made: dict[tuple[str, str], deque[PendingCall]] = defaultdict(deque)
        for call in self._pending:
            made[_identity(call.tool, call.args)].append(call)
        matched, missing = [], None
        for wanted in recorded.calls:
            if same := made[_identity(wanted.tool, wanted.args)]:
                matched.append(same.popleft())
            else:
                missing = missing or wanted
        taken = set(matched)
        extra = next((call for call in self._pending if call not in taken), None)
        if missing:
            then = self._shown(missing.tool, missing.args)
            instead = extra and self._shown(extra.tool, extra.args)
            raise self.changed(
                *(
                    _around_difference(then, instead)
                    if instead
                    else (then[:_SHOWN_CHARS], "does not make it")
                )
            )
        if extra and len(matched) < MAX_BATCH_CALLS:
            raise self.changed(
                self._recorded(recorded), f"also calls {self._shown(extra.tool, extra.args):.200}"
            )
        return matched

    def _deliver(self, recorded: Round) -> None:
        self._state = self._state if recorded.state is None else recorded.state
        taken = set(self._matched)
        self._pending = [call for call in self._pending if call not in taken]
        for position, call in enumerate(self._matched):
            try:
                call.future.set_result(call.read(recorded.results[position]))
            except Exception as error:
                call.future.set_exception(error)

    def _shown(self, tool: str, args: str) -> str:
        known = self.flow.tools.get(tool)
        return f"{tool} {masked_text(args, known.spec.schema) if known else args}"

    def _recorded(self, recorded: Round) -> str:
        first, more = recorded.calls[0], len(recorded.calls) - 1
        return f"{self._shown(first.tool, first.args):.200}" + (f" and {more} more" if more else "")

    def changed(self, recorded: str, now: str) -> FlowChanged:
        return FlowChanged(
            f"The flow {self.flow.name} no longer matches its record. In round {self.rounds}\n"
            f"  the record has {recorded}\n"
            f"  the code now {now:.400}\n"
            "The turn goes on once the code is put back. A clock or a random value in the flow has "
            "the same effect: use ctx.now(), or a tool."
        )

    def close(self) -> None:
        """End the function's tasks. A call that they make on the way out is cancelled, not recorded."""
        self._closed = True
        for task in list(self.loop.tasks):
            task.cancel()
        self.loop.run_until_idle()


def _identity(tool: str, args: str) -> tuple[str, str]:
    """A question is the same one if its type has gained a field, but not if it is another kind."""
    if tool != calls.ASK.name:
        return tool, args
    given = json.loads(args)
    schema = given.get("schema") or {"type": "string"}
    return tool, canonical({**given, "schema": [schema.get("type"), schema.get("format")]})


def _around_difference(then: str, now: str) -> tuple[str, str]:
    same = sum(1 for _ in takewhile(bool, map(operator.eq, then, now)))
    start = same - _SHOWN_CHARS // 2
    if start > 0:
        tool = then.partition(" ")[0]
        then, now = f"{tool} …{then[start:]}", f"{tool} …{now[start:]}"
    return then[:_SHOWN_CHARS], f"calls {now[:_SHOWN_CHARS]}"


def _awaiting(task: asyncio.Task[Any]) -> traceback.StackSummary:
    frames = []
    coroutine: Any = task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        coroutine = coroutine.cr_await
    return traceback.StackSummary.extract(iter(frames))
