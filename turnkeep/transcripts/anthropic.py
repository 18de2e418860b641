"""Reads and writes the messages of Anthropic's Messages API."""

import json
import re
from collections import Counter, deque
from collections.abc import Sequence

from turnkeep.core.messages import Message, ModelReply, ToolResult, UserMessage
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts import blocks
from turnkeep.transcripts.transcript import Builder

_PROVIDER = "anthropic"
_REDACTED = "redacted_thinking"
_OWN_BLOCKS = ("tool_use", "tool_result", "thinking", _REDACTED, "image", "document")
_OTHER_BLOCKS = ("server_tool_use", "mcp_tool_use", "search_result", "container_upload")


def recognises(messages: Sequence[JsonObject]) -> bool:
    """Plain text reads the same in OpenAI's format, so only Anthropic's own blocks count."""
    if any(message.get("role") == "tool" or message.get("tool_calls") for message in messages):
        return False
    return any(
        isinstance(block, dict) and block.get("type") in (*_OWN_BLOCKS, *_OTHER_BLOCKS)
        for message in messages
        for block in blocks.as_list(message.get("content"))
    )


def read(message: JsonObject, into: Builder) -> None:
    role = message.get("role")
    if role not in ("system", "user", "assistant"):
        raise into.unknown_role(role, "user or assistant")
    if "content" not in message:
        raise into.no_content()
    into.unread(message, ["content"])
    if role == "user":
        blocks.read_user(message["content"], into)
        return
    content = blocks.parse(message["content"], into)
    if role == "assistant":
        into.reply(ModelReply(parts=[reply_part(block, into) for block in content]))
    else:
        into.instructions(blocks.text(content, into))


def reply_part(block: JsonObject, into: Builder) -> JsonObject:
    thinking = {"part_kind": "thinking", "provider_name": _PROVIDER}
    match block["type"]:
        case "tool_use":
            into.unread(block, ["input"])
            name, call_id = into.text(block, "name"), into.text(block, "id")
            return blocks.call(call_id, name, into.arguments(block.get("input")))
        case "thinking" if block.get("signature"):
            content, signature = into.text(block, "thinking"), into.text(block, "signature")
            return {**thinking, "content": content, "signature": signature}
        case "thinking":  # with no signature, Anthropic would refuse it
            return {"part_kind": "thinking", "content": into.text(block, "thinking")}
        case "redacted_thinking":
            data = into.text(block, "data")
            return {**thinking, "id": _REDACTED, "content": "", "signature": data}
        case "tool_result":
            raise into.error("is the assistant's, but holds a result. Move it to a user message.")
        case _:
            return {"part_kind": "text", "content": blocks.text([block], into)}


def write(messages: Sequence[Message]) -> list[JsonObject]:
    written: list[JsonObject] = []
    uses: Counter[str] = Counter()
    waiting: deque[str] = deque()
    results: list[JsonObject] = []
    for message in messages:
        if isinstance(message, ToolResult):
            if not results:
                written.append({"role": "user", "content": results})
            results.append(
                {
                    "type": "tool_result",
                    "tool_use_id": waiting.popleft() if waiting else message.call_id,
                    "content": message.shown,
                    "is_error": message.status in ("error", "denied"),
                }
            )
            continue
        results = []
        if isinstance(message, UserMessage):
            written.append({"role": "user", "content": [{"type": "text", "text": message.as_text}]})
        elif message.calls or message.text.strip():
            content = [block for part in message.parts if (block := _block(part, uses))]
            waiting = deque(block["id"] for block in content if block["type"] == "tool_use")
            written.append({"role": "assistant", "content": content})
    return written


def _block(part: JsonObject, uses: Counter[str]) -> JsonObject | None:
    match part["part_kind"]:
        case "text" if part["content"].strip():
            return {"type": "text", "text": part["content"]}
        case "thinking" if part.get("provider_name") == _PROVIDER and part.get("signature"):
            if part.get("id") == _REDACTED:
                return {"type": _REDACTED, "data": part["signature"]}
            return {"type": "thinking", "thinking": part["content"], "signature": part["signature"]}
        case "tool-call":
            return {
                "type": "tool_use",
                "id": _unique_id(part["tool_call_id"], uses),
                "name": part["tool_name"],
                "input": _input(part.get("args") or {}),
            }
    return None


def _unique_id(given: str, uses: Counter[str]) -> str:
    """Anthropic refuses an id that repeats, or that has other characters than these."""
    chosen = given = re.sub(r"[^A-Za-z0-9_-]", "_", given) or "call"
    while chosen in uses:
        uses[given] += 1
        chosen = f"{given}_{uses[given]}"
    uses[chosen] = 1
    return chosen


def _input(args: str | JsonObject) -> JsonObject:
    try:
        value = json.loads(args) if isinstance(args, str) else args
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"INVALID_JSON": args}
