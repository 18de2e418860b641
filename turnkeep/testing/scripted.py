"""A model that follows a script.

It finds its place in the script from the conversation, never from a counter, so one model serves
many sessions and a new worker goes on where a dead one stopped.
"""

import asyncio
import inspect
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self, TypeAlias

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ModelResponsePart,
    ModelResponseStreamEvent,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings
from pydantic_core import to_jsonable_python

from turnkeep.agents.model.history import SYNTHETIC
from turnkeep.agents.model.usage import estimate
from turnkeep.core.errors import InvalidInput, ModelFailure
from turnkeep.core.wire import digest

_WORD = re.compile(r"\S+\s*|\s+")


@dataclass(frozen=True, slots=True)
class Call:
    """A scripted tool call. Make one with `call`."""

    tool: str
    args: str


class _CallMaker:
    def __call__(self, tool: str, /, **args: Any) -> Call:
        """A call of `tool` with these arguments."""
        try:
            return Call(tool, json.dumps(args, ensure_ascii=False, default=to_jsonable_python))
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"The arguments for {tool!r} must fit in JSON: {error}") from None

    def raw(self, tool: str, args: str, /) -> Call:
        """A call whose arguments are exactly `args`, JSON or not."""
        return Call(tool, args)


call = _CallMaker()
"""Scripts a tool call for a `ScriptedModel`, as in `call("refund", cents=500)`.

`call.raw("refund", text)` sends exactly `text` as the arguments, even if it is not JSON.
"""

Answer: TypeAlias = str | Call | Sequence[str | Call] | Exception
Responder: TypeAlias = Callable[[list[ModelMessage]], Answer | Awaitable[Answer]]
Reply: TypeAlias = Answer | Responder


class ScriptedModel(Model):
    """A model for tests, which gives the replies that you list, in order.

    It answers with `replies[n]` when the conversation already has `n` of its replies.

    A reply is a text, a `call(...)`, a list of calls with at most one text, an exception to raise,
    or a sync or async function from the messages to one of those. An exception adds nothing to the
    conversation, so it is raised on every try. To fail only once, use a function.

    `per_turn` counts from the last user message, so every turn plays the script from its start.
    `name` tells this model's replies from other models'. It is derived from the script, so give
    one when two agents of a session have equal scripts. `delay` is the seconds between words.
    """

    def __init__(
        self, *replies: Reply, name: str | None = None, per_turn: bool = False, delay: float = 0.0
    ) -> None:
        super().__init__()
        fingerprints = [_fingerprint(reply) for reply in replies]
        self._name = name or f"scripted-{digest(*fingerprints)[:8]}"
        self._replies = replies
        self._per_turn = per_turn
        self._delay = delay
        self._always: Responder | None = None
        self.requests: list[list[ModelMessage]] = []
        """The messages of each request that this process has made to the model, oldest first."""

    @classmethod
    def using(cls, respond: Responder, *, name: str | None = None, delay: float = 0.0) -> Self:
        """Make a model that calls `respond` with the messages to get each reply."""
        model = cls(respond, name=name, delay=delay)
        model._always = respond
        return model

    @property
    def model_name(self) -> str:
        return self._name

    @property
    def system(self) -> str:
        return "scripted"

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        return await self._respond(messages)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        yield _Stream(model_request_parameters, await self._respond(messages), self._delay)

    async def _respond(self, messages: list[ModelMessage]) -> ModelResponse:
        self.requests.append(list(messages))
        reply = self._always or self._next(messages)
        answer = reply(messages) if callable(reply) else reply
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, Exception):
            raise answer.with_traceback(None)
        parts: list[ModelResponsePart] = [
            ToolCallPart(item.tool, item.args, f"call_{len(messages)}_{position}")
            if isinstance(item, Call)
            else TextPart(item)
            for position, item in enumerate(_items(answer))
        ]
        return ModelResponse(parts, model_name=self._name, usage=estimate(messages, parts))

    def _next(self, messages: list[ModelMessage]) -> Reply:
        made = 0
        for message in reversed(messages):
            if message.kind == "response":
                made += message.model_name == self._name
            elif (
                self._per_turn
                and SYNTHETIC not in (message.metadata or ())
                and any(part.part_kind == "user-prompt" for part in message.parts)
            ):
                break
        if made >= len(self._replies):
            raise ModelFailure(
                f"The script of {self._name!r} ran out: it has {len(self._replies)} replies and "
                f"was asked for number {made + 1}. Add a reply, pass per_turn=True to start again "
                "in each turn, or give name= if another agent has an equal script."
            )
        return self._replies[made]


@dataclass
class _Stream(StreamedResponse):
    _response: ModelResponse
    _delay: float

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        self._usage = self._response.usage
        parts = self._parts_manager
        for index, part in enumerate(self._response.parts):
            if not isinstance(part, TextPart):
                yield parts.handle_part(vendor_part_id=index, part=part)
                continue
            for position, word in enumerate(_WORD.findall(part.content)):
                if position and self._delay:
                    await asyncio.sleep(self._delay)
                for event in parts.handle_text_delta(vendor_part_id=index, content=word):
                    yield event

    async def close_stream(self) -> None:
        """There is no connection to close."""

    @property
    def model_name(self) -> str:
        return self._response.model_name or ""

    @property
    def provider_name(self) -> None:
        return None

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return self._response.timestamp


def _items(answer: object) -> list[str | Call]:
    items: list[Any] = list(answer) if isinstance(answer, list | tuple) else [answer]
    texts = sum(isinstance(item, str) for item in items)
    if texts > 1 or not all(isinstance(item, str | Call) for item in items):
        raise InvalidInput(
            f"{answer!r:.80} is not a scripted reply. Give a text, a call(...), "
            "a list of calls with at most one text, an exception or a function."
        )
    return items


def _fingerprint(reply: Reply) -> str:
    """Identifies a scripted reply, in the same way in every process."""
    if isinstance(reply, Exception):
        return type(reply).__qualname__
    if not callable(reply):
        return repr(_items(reply))
    if isinstance(reply, type):
        raise InvalidInput(f"{reply.__name__} is a class; script an instance of it instead.")
    line = getattr(getattr(reply, "__code__", None), "co_firstlineno", 0)
    return f"{getattr(reply, '__qualname__', type(reply).__qualname__)}:{line}"
