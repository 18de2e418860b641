"""Reads and writes OpenAI's chat messages."""

from collections.abc import Sequence
from typing import Any, Final

from turnkeep.core.attachments import Attachment
from turnkeep.core.messages import Message, ModelReply, ToolCall, ToolResult, UserMessage
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts import blocks
from turnkeep.transcripts.transcript import Builder

_MEDIA = ("image_url", "input_image", "input_audio", "file", "input_file")
_DROPPED_KEYS = ("audio", "reasoning", "reasoning_content", "thinking_blocks")
_REPLY_KEYS = ("tool_calls", "function_call", *_DROPPED_KEYS)


def recognises(messages: Sequence[JsonObject]) -> bool:
    return any("role" in message for message in messages)


def read(message: JsonObject, into: Builder) -> None:
    role = message.get("role")
    if role in ("system", "developer"):
        into.instructions(_text(message, into))
    elif role == "user":
        _read_user(message, into)
    elif role == "assistant":
        into.reply(ModelReply.of(_text(message, into), _calls(message, into)))
        for key in _DROPPED_KEYS:
            if message.get(key):
                into.left_out(key)
    elif role in ("tool", "function"):
        name = message.get("name")
        tool = name if name and isinstance(name, str) else None
        status: Final = "error" if message.get("status") == "error" else "ok"
        result = ToolResult(text=_result_text(message, into), status=status)
        into.result(result, _answered_id(message, into), tool)
    else:
        raise into.unknown_role(role, "system, developer, user, assistant or tool")
    known = ["content", "refusal", *(_REPLY_KEYS if role == "assistant" else ())]
    action = message.get("action")
    if action and (message.get("tool_calls") or str(action) in str(message.get("content"))):
        # SWE-agent repeats a reply's text and its call under these keys.
        known += ["thought", "action"]
    into.unread(message, known)


def _read_user(message: JsonObject, into: Builder) -> None:
    files: list[Attachment] = []
    if isinstance(parts := message.get("content"), list):
        found = [blocks.attachment(part) for part in parts]
        files = [file for file in found if file]
        rest = [part for part, file in zip(parts, found, strict=True) if not file]
        message = {**message, "content": rest}
    into.user(_text(message, into), files=files)


def _text(message: JsonObject, into: Builder) -> str:
    if not message.keys() & {"content", "refusal", "tool_calls", "function_call"}:
        raise into.no_content()
    content = message.get("content")
    if refusal := message.get("refusal"):
        content = [*blocks.as_list(content), "\n", refusal] if content else refusal
    if content is None or isinstance(content, str):
        return content or ""
    parts = [content] if isinstance(content, dict) else content
    if not isinstance(parts, list):
        raise into.error(f"has the content {content!r:.60}. Give text, or a list of parts.")
    # An assistant's parts join with no gap, as in a stored reply. Other roles' are separate lines.
    gap = "" if message["role"] == "assistant" else "\n"
    return gap.join(_part_text(part, into) for part in parts)


def _part_text(part: object, into: Builder) -> str:
    if isinstance(part, str):
        return part
    kind = part.get("type", "text") if isinstance(part, dict) else None
    if kind in _MEDIA:
        return into.left_out(str(kind))
    if isinstance(part, dict) and isinstance(kind, str) and kind in blocks.TEXT_KEYS:
        text = part.get(key := blocks.TEXT_KEYS[kind])
        if isinstance(text, str):
            into.unread(part, [key])
            return text
    found = f"of type {kind!r:.60}" if kind and kind != "text" else "with no text"
    raise into.error(
        f"has a part {found}, which is not OpenAI's chat format. "
        'A text part is {"type": "text", "text": "..."}.'
    )


def _result_text(message: JsonObject, into: Builder) -> str:
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    known = (*blocks.TEXT_KEYS, *_MEDIA)
    in_parts = any(isinstance(part, dict) and part.get("type") in known for part in parts)
    if in_parts or content is None or isinstance(content, str):
        return _text(message, into)
    return into.json(content)  # loggers keep what the tool returned, not its text


def _calls(message: JsonObject, into: Builder) -> list[ToolCall]:
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise into.error("has tool_calls that are not a list. Put them in one.")
    # Some gateways repeat a call under the older key.
    older = message.get("function_call")
    if older and not any(isinstance(c, dict) and c.get("function") == older for c in calls):
        calls = [*calls, {"function": older}]
    return [_call(call, number, into) for number, call in enumerate(calls, 1)]


def _call(call: Any, number: int, into: Builder) -> ToolCall:
    match call:
        case {"name": name, "args": args, **rest} if "function" not in rest:  # LangChain's spelling
            call = {**rest, "function": {"name": name, "arguments": args}}
    function = call.get("function") if isinstance(call, dict) else None
    name = function.get("name") if isinstance(function, dict) else None
    if not function or not name or not isinstance(name, str):
        raise into.error(
            f"names no tool in call {number}. "
            'A call is {"id": "...", "function": {"name": "...", "arguments": "{}"}}.'
        )
    into.unread({**call, **function}, ["function", "arguments", "parsed_arguments"])
    args = function.get("arguments")
    text = "{}" if args is None else args if isinstance(args, str) else into.json(args)
    return ToolCall(into.call_id(call.get("id")) or f"call_{number}", name, text)


def _answered_id(message: JsonObject, into: Builder) -> str | None:
    given = message.get("tool_call_id")
    if given is None:
        given = message.get("tool_call_ids")
    if isinstance(given, list):
        if len(given) > 1:
            raise into.error(f"answers {len(given)} calls at once. Give each its own result.")
        given = given[0] if given else None
    return into.call_id(given)


def write(messages: Sequence[Message]) -> list[JsonObject]:
    return [written for written in map(_write_message, messages) if written]


def _file_part(file: Attachment) -> JsonObject:
    url = f"data:{file.media_type};base64,{file.data}"
    if file.kind == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    if file.kind == "pdf":
        return {"type": "file", "file": {"filename": file.name or "file.pdf", "file_data": url}}
    return {"type": "text", "text": file.as_text}


def _write_message(message: Message) -> JsonObject | None:
    match message:
        case UserMessage() if message.attachments:
            text = [{"type": "text", "text": message.text}] if message.text else []
            return {"role": "user", "content": [*text, *map(_file_part, message.attachments)]}
        case UserMessage():
            return {"role": "user", "content": message.text}
        case ToolResult():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.shown}
        case ModelReply() if calls := message.calls:
            tool_calls = [
                {"id": c.id, "type": "function", "function": {"name": c.tool, "arguments": c.args}}
                for c in calls
            ]
            return {"role": "assistant", "content": message.text or None, "tool_calls": tool_calls}
        case _:
            return {"role": "assistant", "content": message.text} if message.text.strip() else None
