"""Reads the items of OpenAI's Responses API, which is what the Agents SDK stores."""

from collections.abc import Sequence

from turnkeep.core.messages import ModelReply, ToolResult
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts import anthropic, blocks
from turnkeep.transcripts.transcript import Builder, Placed

_OUTPUTS = ("_call_output", "_call_result", "tool_search_output")
_OTHERS = ("reasoning", "compaction", "item_reference", "mcp_approval_request")
_SETTINGS = (
    "mcp_list_tools",
    "additional_tools",
    "configuration_update",
    "compaction_trigger",
    "current_time_reminder",
    "reasoning_deadline",
)
_RESULT_KEYS = ("output", "outputs", "result", "results", "tools", "error")
_LABELS = ("type", "id", "call_id", "callId", "name", "status", "execution", "providerData")


def is_item(value: JsonObject) -> bool:
    """Whether it is an item that no chat message could be."""
    kind = str(value.get("type"))
    is_call = kind.endswith(("_call", *_OUTPUTS)) and kind not in ("tool_call", "invalid_tool_call")
    has_id = any(key in value for key in ("id", "call_id", "callId"))
    return (is_call or kind in _OTHERS) and has_id and "role" not in value


def recognises(messages: Sequence[JsonObject]) -> bool:
    return any(map(is_item, messages))


def read_all(items: Sequence[Placed], into: Builder) -> None:
    reader = _Reader(into)
    for into.place, item in items:
        reader.read(item)
    reader.end_reply()


class _Reader:
    """Joins a reply's reasoning, text and calls, which are an item each."""

    def __init__(self, into: Builder) -> None:
        self._into = into
        self._parts: list[JsonObject] = []
        self._began = ""

    def read(self, item: JsonObject) -> None:
        into = self._into
        kind = "message" if item.get("type") is None else into.text(item, "type")
        if kind == "message":
            self._message(item)
        elif kind == "reasoning":
            if self._has("text") and not self._has("tool-call"):
                self.end_reply()
            self._add(blocks.thinking(item, into))
        elif kind.endswith(_OUTPUTS):
            self.end_reply()
            into.unread(item, _RESULT_KEYS)
            into.result(self._result(item), self._call_id(item, "id" if "shell" in kind else ""))
        elif kind.endswith("_call"):
            self._call(kind, item)
        elif kind not in _SETTINGS:
            into.warn(f"is an item of type {kind!r:.60}, which was left out.")

    def end_reply(self) -> None:
        if self._parts:
            place, self._into.place = self._into.place, self._began
            self._into.reply(ModelReply(parts=self._parts))
            self._into.place, self._parts = place, []

    def _add(self, parts: Sequence[JsonObject]) -> None:
        if not self._parts:
            self._began = self._into.place
        self._parts += parts

    def _has(self, kind: str) -> bool:
        return any(part["part_kind"] == kind for part in self._parts)

    def _message(self, item: JsonObject) -> None:
        into, role = self._into, item.get("role")
        if role not in ("system", "developer", "user", "assistant"):
            raise into.unknown_role(role, "system, developer, user or assistant")
        if "content" not in item:
            raise into.no_content()
        if role != "assistant" or self._has("text"):
            self.end_reply()
        into.unread(item, ["content"])
        if role == "user":
            blocks.read_user(item["content"], into)
        elif role == "assistant":
            content = blocks.parse(item["content"] or None, into)
            self._add([anthropic.reply_part(block, into) for block in content])
        else:
            into.instructions(blocks.text(blocks.parse(item["content"], into), into))

    def _call(self, kind: str, item: JsonObject) -> None:
        into = self._into
        named = kind == "function_call" or "name" in item
        tool = into.text(item, "name") if named else kind.removesuffix("_call")
        if not tool:
            raise into.error('is a call that names no tool. Put its name under "name".')
        # The provider runs a hosted tool, and puts its result in the call's own item.
        hosted = kind not in ("function_call", "tool_search_call") and not self._call_id(item)
        known = (*_LABELS, *_RESULT_KEYS) if hosted else _LABELS
        if "arguments" in item:
            args = into.arguments(item["arguments"])
            into.unread(item, [*known, "arguments"])
        else:
            args = {key: value for key, value in item.items() if key not in known and value}
        call_id = self._call_id(item, "id") or f"call_{len(self._parts) + 1}"
        self._add([blocks.call(call_id, tool, args)])
        if hosted:
            self.end_reply()
            if kind == "image_generation_call" and item.get("result"):
                item = {**item, "result": into.left_out("image")}
            into.result(self._result(item), call_id)

    def _call_id(self, item: JsonObject, other: str = "") -> str | None:
        return self._into.call_id(item.get("call_id") or item.get("callId") or item.get(other))

    def _result(self, item: JsonObject) -> ToolResult:
        into = self._into
        found = [item[key] for key in _RESULT_KEYS if item.get(key) is not None]
        texts = [
            into.left_out("computer_screenshot")
            if isinstance(each, dict) and each.get("type") == "computer_screenshot"
            else blocks.output(each, into)
            for each in found or [{"status": item.get("status")}]
        ]
        failed = item.get("error") or item.get("status") == "failed"
        return ToolResult(text="\n".join(texts), status="error" if failed else "ok")
