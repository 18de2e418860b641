"""OpenAI's chat messages."""

from collections.abc import Sequence

from turnkeep.core.messages import Message, ModelReply, ToolResult, UserMessage
from turnkeep.core.wire import JsonObject


def write(messages: Sequence[Message]) -> list[JsonObject]:
    written: list[JsonObject] = []
    for message in messages:
        match message:
            case UserMessage():
                written.append({"role": "user", "content": message.text})
            case ToolResult():
                written.append(
                    {"role": "tool", "tool_call_id": message.call_id, "content": message.shown}
                )
            case ModelReply() if calls := message.calls:
                tool_calls = [
                    {
                        "id": c.id,
                        "type": "function",
                        "function": {"name": c.tool, "arguments": c.args},
                    }
                    for c in calls
                ]
                written.append(
                    {"role": "assistant", "content": message.text or None, "tool_calls": tool_calls}
                )
            case ModelReply() if message.text:
                written.append({"role": "assistant", "content": message.text})
    return written
