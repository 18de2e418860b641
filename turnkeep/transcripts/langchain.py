"""Reads LangChain's messages, as `messages_to_dict`, `dumpd` or `model_dump` writes them."""

from collections.abc import Sequence

from turnkeep.core.messages import ModelReply, ToolResult
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts import anthropic, blocks, openai
from turnkeep.transcripts.transcript import Builder, Placed

_KINDS = ("human", "ai", "system", "tool", "function", "chat", "remove")
_ROLES = {"user": "human", "assistant": "ai", "developer": "system"}
_PARSED_CALLS = ("tool_calls", "invalid_tool_calls")
_CALL_BLOCKS = ("tool_use", "tool_call", "invalid_tool_call", "tool_call_chunk", "function_call")
_ARGUMENTS = ("args", "arguments", "input")


def is_message(value: JsonObject) -> bool:
    kind, fields, _ = _unwrapped(value)
    is_chat = kind == "chat" or "role" not in value
    return kind in _KINDS and is_chat and (fields is not value or "content" in value)


def recognises(messages: Sequence[JsonObject]) -> bool:
    return any(map(is_message, messages))


def _unwrapped(message: JsonObject) -> tuple[str, JsonObject, str]:
    """A message's kind, its fields, and the key that wraps them, if one does."""
    match message:
        case {"lc": _, "id": [*_, name], "kwargs": dict(fields)}:
            key = "kwargs"
            name = name if "Message" in str(name) else f"{name} object"
        case {"type": name, "data": dict(fields)} if "content" not in message:
            key = "data"
        case _:
            name, fields, key = message.get("type"), message, ""
    return str(name).removesuffix("Chunk").removesuffix("Message").lower(), fields, key


def read_all(messages: Sequence[Placed], into: Builder) -> None:
    streaming = None
    for into.place, message in messages:
        reply = _streamed_reply(message)
        if reply and reply == streaming:
            raise into.error(
                "is one more chunk of the reply before it. Add a reply's chunks up with +, "
                "or give the graph's state."
            )
        streaming = reply
        _read(message, into)


def _streamed_reply(message: JsonObject) -> str | None:
    """What the chunks of one reply have in common. None for any other message."""
    kind, fields, _ = _unwrapped(message)
    is_chunk = kind == "ai" and str(fields.get("type")).endswith("Chunk")
    return f"id {fields.get('id')}" if is_chunk else None


def _read(message: JsonObject, into: Builder) -> None:
    kind, fields, wrapper = _unwrapped(message)
    if "role" in message and kind != "chat":
        openai.read(message, into)  # a graph's state may hold plain dicts among its messages
        return
    if wrapper:
        into.unread(message, [wrapper])
    if kind == "chat":
        kind = _ROLES.get(role := str(fields.get("role")), role)
    if kind == "remove":
        raise into.error("is a RemoveMessage. Give the graph's state, and not an update to it.")
    if kind not in ("human", "ai", "system", "tool", "function"):
        raise into.error(f"is of type {kind!r:.60}. Use system, human, ai or tool.")
    if "content" not in fields and not fields.get("tool_calls"):
        raise into.no_content()
    content, known = fields.get("content"), ["content", "response_metadata"]
    if kind == "ai":
        known += [*_PARSED_CALLS, "tool_call_chunks"]
        if isinstance(extra := fields.get("additional_kwargs"), dict):
            known.append("additional_kwargs")
        _read_reply(fields, extra if isinstance(extra, dict) else {}, into)
    elif kind == "human":
        blocks.read_user(content, into)
    elif kind == "system":
        into.instructions(blocks.text(blocks.parse(content, into), into))
    else:
        failed = fields.get("status") == "error"
        result = ToolResult(text=blocks.output(content, into), status="error" if failed else "ok")
        name = fields.get("name")
        tool = name if name and isinstance(name, str) else None
        into.result(result, into.call_id(fields.get("tool_call_id")), tool)
    into.unread(fields, known)


def _read_reply(fields: JsonObject, extra: JsonObject, into: Builder) -> None:
    parts: list[JsonObject] = []
    for key in ("reasoning_content", "reasoning"):
        if thought := extra.get(key):
            parts += blocks.thinking(
                thought if isinstance(thought, dict) else {"text": thought}, into
            )
    in_content = []
    for block in blocks.parse(fields.get("content") or None, into):
        if block["type"] in _CALL_BLOCKS:
            in_content.append(block)
        elif block["type"] == "reasoning":
            parts += blocks.thinking(block, into)
        else:
            parts.append(anthropic.reply_part(block, into))
    if extra.get("refusal"):
        parts.append({"part_kind": "text", "content": into.text(extra, "refusal")})
    # LangChain keeps the provider's own spelling of each call beside the one that it parsed.
    parsed = [call for key in _PARSED_CALLS for call in blocks.as_list(fields.get(key))]
    raw = [extra.get("tool_calls"), fields.get("tool_call_chunks"), extra.get("function_call")]
    calls: list[JsonObject] = []
    for source in map(blocks.as_list, [parsed, in_content, *raw]):
        unmatched = list(calls)
        for given in source:
            if not (call := _call(given, into)):
                continue
            if same := next((each for each in unmatched if _is_same(each, call)), None):
                unmatched.remove(same)
            else:
                calls.append(call)
    for number, call in enumerate(calls, 1):
        call["tool_call_id"] = call["tool_call_id"] or f"call_{number}"
    read = ["reasoning_content", "reasoning", "refusal", "tool_calls", "function_call", "parsed"]
    into.unread(extra, read, fields.get("content"))
    into.reply(ModelReply(parts=[*parts, *calls]))


def _call(given: object, into: Builder) -> JsonObject | None:
    if not isinstance(given, dict):
        raise into.error(f"has the call {given!r:.60}. Give an object with its name and args.")
    function = given["function"] if isinstance(given.get("function"), dict) else given
    if not (name := function.get("name")) or not isinstance(name, str):
        into.warn("has a call that names no tool, which was left out.")
        return None
    into.unread({**given, **function}, ["function", *_ARGUMENTS])
    args = next((function[key] for key in _ARGUMENTS if key in function), None)
    call_id = into.call_id(given.get("call_id") or given.get("id"))
    return blocks.call(call_id or "", name, into.arguments(args))


def _is_same(one: JsonObject, other: JsonObject) -> bool:
    key = "tool_call_id" if one["tool_call_id"] and other["tool_call_id"] else "tool_name"
    return bool(one[key] == other[key])
