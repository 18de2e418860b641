"""pydantic-ai's messages, as the JSON that its `ModelMessagesTypeAdapter` reads and writes."""

import json
from collections.abc import Sequence

from turnkeep.core.messages import Message, ModelReply, ToolResult, ToolStatus, UserMessage
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts.transcript import Builder

_MEDIA = ("image-url", "audio-url", "video-url", "document-url", "binary", "uploaded-file")
_PROVIDER_FIELDS = ("model_name", "provider_name", "provider_url", "canonical_system")
_PART_FIELDS = {"id": str, "signature": str, "provider_name": str, "provider_details": dict}
_METADATA = ("metadata", "provider_details", "vendor_details")
_OUTCOMES: dict[ToolStatus, str] = {
    "ok": "success",
    "error": "failed",
    "denied": "denied",
    "cancelled": "interrupted",
    "unknown": "interrupted",
}
_STATUSES: dict[str, ToolStatus] = {outcome: status for status, outcome in _OUTCOMES.items()} | {
    "retried": "error",
    "skipped": "cancelled",
}


def recognises(messages: Sequence[JsonObject]) -> bool:
    return any("parts" in m and m.get("kind") in ("request", "response") for m in messages)


def read(message: JsonObject, into: Builder) -> None:
    kind, parts = message.get("kind"), message.get("parts")
    if kind not in ("request", "response"):
        raise into.error(f"has the kind {kind!r:.60}. Use request or response.")
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise into.error('has no list of objects under "parts". Put its parts there.')
    into.unread(message, ["parts", "instructions", *_METADATA])
    for part in parts:
        into.unread(
            part, ["args" if "call" in str(part.get("part_kind")) else "content", *_METADATA]
        )
    if kind == "response":
        provider = {k: message[k] for k in _PROVIDER_FIELDS if isinstance(message.get(k), str)}
        kept = [stored for part in parts if (stored := _response_part(part, into))]
        into.reply(ModelReply(parts=kept, provider=provider))
        return
    if message.get("instructions"):
        into.instructions(into.text(message, "instructions"))
    for part in parts:
        _read_request_part(part, into)


def _read_request_part(part: JsonObject, into: Builder) -> None:
    content = part.get("content")
    match kind := into.text(part, "part_kind"):
        case "system-prompt":
            into.instructions(into.text(part, "content"))
        case "user-prompt":
            if "content" not in part:
                raise into.error('has a prompt with no "content". Put its text under that key.')
            into.user(_text(content, into))
        case "tool-return" | "retry-prompt" if kind == "tool-return" or part.get("tool_name"):
            status = _STATUSES.get(str(part.get("outcome")), "ok")
            result = _result(content, into).replace(
                status=status if kind == "tool-return" else "error"
            )
            into.result(result, into.text(part, "tool_call_id"))
        case "retry-prompt" | "retry-feedback":
            into.user(_result(content, into).text, synthetic=True)
        case _:
            into.left_out(kind)


def _result(content: object, into: Builder) -> ToolResult:
    items = content if isinstance(content, list) else [content]
    media = [item for item in items if isinstance(item, dict) and item.get("kind") in _MEDIA]
    if isinstance(content, str) or any("media_type" in item for item in media):
        return ToolResult(text=_text(content, into))
    return ToolResult(text=into.json(content), is_json=True)


def _text(content: object, into: Builder) -> str:
    texts = []
    for item in content if isinstance(content, list) else [content]:
        kind = item.get("kind") if isinstance(item, dict) else None
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, dict) and kind == "text-content":
            texts.append(into.text(item, "content"))
        elif kind in _MEDIA:
            texts.append(into.left_out(str(kind)))
        elif item is not None and kind != "cache-point":
            texts.append(into.json(item))
    return "\n".join(texts)


def _response_part(part: JsonObject, into: Builder) -> JsonObject | None:
    kind = into.text(part, "part_kind")
    kept = {"part_kind": kind} | {
        key: part[key] for key, type_ in _PART_FIELDS.items() if isinstance(part.get(key), type_)
    }
    if kind in ("text", "thinking"):
        empty = part.get("content", "missing") is None
        return kept | {"content": "" if empty else into.text(part, "content")}
    if kind == "tool-call":
        names = {key: into.text(part, key) for key in ("tool_name", "tool_call_id")}
        return kept | names | {"args": into.arguments(part.get("args"))}
    # Only the provider that ran a native tool can read its parts.
    if kind in ("builtin-tool-call", "builtin-tool-return") and "provider_name" in kept:
        kept |= {key: into.text(part, key) for key in ("tool_name", "tool_call_id")}
        if kind == "builtin-tool-call":
            return kept | {"args": into.arguments(part.get("args"))}
        return kept | {"content": part.get("content")}
    into.left_out(kind)
    return None


def write(messages: Sequence[Message]) -> list[JsonObject]:
    written: list[JsonObject] = []
    for message in messages:
        if isinstance(message, ModelReply):
            if message.parts:
                provider = {k: v for k, v in message.provider.items() if k in _PROVIDER_FIELDS}
                written.append({"kind": "response", "parts": message.parts, **provider})
            continue
        if not written or written[-1]["kind"] != "request":
            written.append({"kind": "request", "parts": []})
        written[-1]["parts"].append(_request_part(message))
    return written


def _request_part(message: UserMessage | ToolResult) -> JsonObject:
    if isinstance(message, UserMessage):
        return {"part_kind": "user-prompt", "content": message.as_text}
    return {
        "part_kind": "tool-return",
        "tool_name": message.tool,
        "tool_call_id": message.call_id,
        "content": _value(message),
        "outcome": _OUTCOMES[message.status],
    }


def _value(result: ToolResult) -> object:
    try:
        return json.loads(result.text) if result.is_json and not result.note else result.shown
    except (ValueError, RecursionError):
        return result.shown
