"""Names well-known files that no reader takes, so that a refusal can say what the file is."""

import re

from turnkeep.transcripts.documents import is_message

_DEEPEST = 5
_PRINTED = re.compile(r"content=['\"\[].* additional_kwargs=", re.DOTALL)


def name_of(data: object, depth: int = 0) -> str | None:
    match data:
        case {"from": str(), "value": _}:
            return "ShareGPT"
        case {"parts": [first, *_], **rest} if not rest.keys() & {"kind", "content"}:
            is_typed = isinstance(first, dict) and "type" in first
            return "the AI SDK's UI messages" if is_typed else "Gemini `contents`"
    if depth == _DEEPEST or is_message(data) or not isinstance(data, dict | list):
        return None
    children = data.values() if isinstance(data, dict) else data
    return next(filter(None, (name_of(child, depth + 1) for child in children)), None)


def advice_for(data: object) -> str | None:
    """The way out for a conversation of a supported tool that was saved in an unreadable way."""
    match data:
        case {"$schemaVersion": _, "original_input": _}:
            return "This is the Agents SDK's RunState. Save `result.to_input_list()` instead."
        case [{"raw_item": _}, *_] | [{"message_data": _}, *_] | {"message_data": _}:
            return (
                "These wrap the Agents SDK's items. Save the items themselves: "
                "`result.to_input_list()`, or `await session.get_items()`."
            )
        case str(first) | [str(first), *_] | {"messages": [str(first), *_]}:
            if _PRINTED.match(first):
                return (
                    "These LangChain messages were saved with str(), which cannot be read back. "
                    "Save them with `langchain_core.load.dumps`."
                )
            if first.startswith(("{", "[")):
                return "This is JSON inside JSON strings. Encode the messages only once."
    return None
