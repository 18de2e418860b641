"""A session's messages as a history that the model's provider accepts.

What is sent for a message depends only on the messages before it, so a longer history starts with
the shorter one: providers' prompt caches and thinking signatures rely on that.
"""

import json
import re
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model
from pydantic_core import from_json

from turnkeep.agents.model.replies import to_response
from turnkeep.agents.model.traits import answering
from turnkeep.core.messages import Message, ModelReply, ToolResult, ToolStatus, UserMessage
from turnkeep.core.wire import storable

SYNTHETIC = "turnkeep_synthetic"
"""A request's metadata has this key when the engine, not a person, wrote all its user text."""

_CANCELLED = "[This reply was cancelled before it was finished.]"
_NO_RESULT = "No result was recorded for this call, so whether it ran is unknown."
_EMPTY = "[empty message]"

# Anthropic limits the characters of an id, OpenAI its length, and both those of a tool's name.
_UNPORTABLE = re.compile(r"[^A-Za-z0-9_-]")
_ID_LENGTH = 40
_NAME_LENGTH = 64

_OUTCOMES: dict[ToolStatus, Literal["success", "failed", "denied", "interrupted"]] = {
    "ok": "success",
    "error": "failed",
    "denied": "denied",
    "cancelled": "interrupted",
    "unknown": "interrupted",  # never "failed": the model would try the effect again
}


@dataclass(slots=True)
class _Reply:
    """A converted reply. `response` and `calls` hold the ids that were last sent."""

    response: ModelResponse
    calls: list[ToolCallPart]
    wanted_ids: list[str]

    def rename(self, ids: list[str]) -> None:
        fresh = iter(ids)
        parts = [
            replace(part, tool_call_id=next(fresh)) if isinstance(part, ToolCallPart) else part
            for part in self.response.parts
        ]
        self.response = replace(self.response, parts=parts)
        self.calls = self.response.tool_calls


class History:
    """Converts messages for one model, each message object once for as long as it lives."""

    def __init__(self, model: Model) -> None:
        self._models = answering(model)
        # By id(), since messages compare by value. Each entry leaves with its message.
        self._converted: dict[int, Any] = {}
        self._watched: dict[int, weakref.ref[Message]] = {}

    def convert(self, messages: Sequence[Message]) -> list[ModelMessage]:
        history: list[ModelMessage] = []
        uses: dict[str, int] = {}
        calls: list[ToolCallPart] = []
        results: list[ModelRequest] = []
        texts: list[ModelRequest] = []
        known = self._converted.get
        for message in messages:
            converted = known(id(message)) or self._convert_new(message)
            if message.kind == "model":
                if not converted.response.parts:
                    continue
                if calls or texts:
                    history.append(_joined(calls, results, texts))
                    results, texts = [], []
                if converted.calls:
                    _make_ids_unique(converted, uses)
                calls = converted.calls
                history.append(converted.response)
            elif message.kind == "user":
                texts.append(converted)
            elif len(results) < len(calls):
                call, part = calls[len(results)], converted.parts[0]
                if part.tool_call_id != call.tool_call_id or part.tool_name != call.tool_name:
                    part = replace(part, tool_call_id=call.tool_call_id, tool_name=call.tool_name)
                    converted = self._converted[id(message)] = ModelRequest([part])
                results.append(converted)
            else:
                text = f"[A result of {message.tool or 'a tool'}]\n{message.shown}"
                texts.append(_user_request(UserMessage(text=storable(text), synthetic=True)))
        if calls or texts:
            history.append(_joined(calls, results, texts))
        return history

    def _convert_new(self, message: Message) -> Any:
        converted: _Reply | ModelRequest
        if message.kind == "model":
            converted = self._reply(message)
        elif message.kind == "user":
            converted = _user_request(message)
        else:
            converted = _result_request(message)
        key, entries, watched = id(message), self._converted, self._watched

        def forget(_: object) -> None:
            del entries[key], watched[key]

        entries[key] = converted
        watched[key] = weakref.ref(message, forget)
        return converted

    def _reply(self, reply: ModelReply) -> _Reply:
        response = to_response(reply)
        parts = [
            _sendable_call(part) if isinstance(part, ToolCallPart) else part
            for part in response.parts
            if self._goes_back(response, part)
        ]
        if reply.finish == "cancelled" and reply.parts:
            parts.append(TextPart(f"\n\n{_CANCELLED}" if reply.text.strip() else _CANCELLED))
        # Providers refuse thinking that leads to nothing.
        response.parts = [] if all(isinstance(part, ThinkingPart) for part in parts) else parts
        calls = response.tool_calls
        ids = [call.tool_call_id for call in calls]
        if not all(response.provider_name == model.system for model in self._models):
            ids = [_portable(each, _ID_LENGTH) for each in ids]
        return _Reply(response, calls, [each or "call" for each in ids])

    def _goes_back(self, response: ModelResponse, part: ModelResponsePart) -> bool:
        if isinstance(part, TextPart):
            # Anthropic refuses blank text, and Gemini hangs signatures on it.
            blank = not part.content or part.content.isspace()
            return not blank or bool(part.provider_details)
        if isinstance(part, ThinkingPart):
            return any(_made(model, response, part) for model in self._models)
        return True


def _made(model: Model, response: ModelResponse, part: ThinkingPart) -> bool:
    if part.provider_name:
        return model.accepts_stateless_artifacts(response, part)
    if response.provider_name:
        return response.provider_name == model.system
    return response.model_name == model.model_name


def _make_ids_unique(reply: _Reply, uses: dict[str, int]) -> None:
    """Number each id's repeats. `uses` counts the ids that the history has so far."""
    ids, changed = [], False
    for wanted, call in zip(reply.wanted_ids, reply.calls, strict=True):
        chosen = wanted
        while chosen in uses:
            uses[wanted] += 1
            chosen = f"{wanted[: _ID_LENGTH - 8]}_{uses[wanted]}"
        uses[chosen] = 1
        ids.append(chosen)
        changed = changed or chosen != call.tool_call_id
    if changed:
        reply.rename(ids)


def _joined(
    calls: list[ToolCallPart], results: list[ModelRequest], texts: list[ModelRequest]
) -> ModelRequest:
    """All that lies between two replies, as one request: a result for each call, then the texts."""
    if len(results) == len(calls) and len(results) + len(texts) == 1:
        return (results or texts)[0]
    parts = [result.parts[0] for result in results]
    parts += [
        ToolReturnPart(call.tool_name, _NO_RESULT, call.tool_call_id, outcome="interrupted")
        for call in calls[len(results) :]
    ]
    parts += [text.parts[0] for text in texts]
    synthetic = texts and all(text.metadata for text in texts)
    return ModelRequest(parts, metadata={SYNTHETIC: True} if synthetic else None)


def _user_request(message: UserMessage) -> ModelRequest:
    text = storable(message.text) if message.text and not message.text.isspace() else _EMPTY
    metadata = {SYNTHETIC: True} if message.synthetic else None
    return ModelRequest([UserPromptPart(text)], metadata=metadata)


def _result_request(result: ToolResult) -> ModelRequest:
    content = storable(result.shown)
    if result.is_json and not result.note:
        value = _parsed(content)
        # pydantic-ai would show the model nothing at all for null and for an empty list.
        content = content if value is None or value == [] else value
    part = ToolReturnPart(result.tool, content, result.call_id, outcome=_OUTCOMES[result.status])
    return ModelRequest([part])


def _sendable_call(call: ToolCallPart) -> ToolCallPart:
    call.tool_name = _portable(call.tool_name, _NAME_LENGTH) or "unnamed"
    if call.args and isinstance(call.args, str) and not _is_object(call.args):
        call.args = {"INVALID_JSON": storable(call.args)}
    return call


def _is_object(text: str) -> bool:
    value = _parsed(text)
    try:
        json.dumps(value, allow_nan=False)  # 1e999 parses, to a number that cannot be sent
    except ValueError:
        return False
    return isinstance(value, dict)


def _parsed(text: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        return None


def _portable(text: str, length: int) -> str:
    return _UNPORTABLE.sub("_", text[:length])
