"""Short ways to put a conversation to a model."""

from pydantic import TypeAdapter

from turnkeep.core.messages import Message, Prompt, ToolResult, ToolSpec, UserMessage

LOOKUP = ToolSpec(
    "lookup", "Find an order.", {"type": "object", "properties": {"order": {"type": "string"}}}
)
_MESSAGE = TypeAdapter(Message)


def user(text, **fields):
    return UserMessage(text=text, **fields)


def result(text, **fields):
    return ToolResult(text=text, **fields)


def stored(message):
    """The message as another worker would read it from the store."""
    return _MESSAGE.validate_json(message.encode())


async def ask(caller, *messages, deltas=None, output=None):
    prompt = Prompt("Be brief.", messages or [user("Hello")], [LOOKUP], output)
    return await caller.request(prompt, ([] if deltas is None else deltas).append)
