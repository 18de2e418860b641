"""Tells the keys that may hold a call, a result or a reply from those that are only metadata."""

import re
from collections.abc import Collection, Iterator

from turnkeep.core.wire import JsonObject

# A key's last word says what it holds: `toolInvocations` holds calls, and `tool_call_id` does not.
_LAST_WORD = re.compile(r"([A-Z]?[a-z]+|[A-Z]+)[^A-Za-z]*$")
_HOLDS_VALUES = re.compile(r"(.*call|.*invocation|arg|argument|parameter|result|observation)s?")
_HOLDS_TEXT = re.compile(
    r"(action|answer|artifact|attachment|audio|block|choice|completion|content|file|image|input"
    r"|item|message|output|part|prompt|reasoning|refusal|response|return|step|text|thinking"
    r"|thought|tool|transcript|use)s?|reply|replies"
)
_METADATA = re.compile(
    r".*(usage|tokens|logprobs|annotations|citations|filter_results)|tool_?choice", re.IGNORECASE
)
_LABELS = ("type", "role", "id", "state", "status")


def keys(given: JsonObject, known: Collection[str], kept: object = None) -> list[str]:
    """The keys outside `known` that seem to hold part of a conversation.

    A key is passed over if it only repeats text of the known keys, or of `kept`.
    """
    found = [
        key for key in given if key not in known and _may_hold_conversation(str(key), given[key])
    ]
    if not found:
        return []
    read = set(_texts([kept, *(given[key] for key in known if key in given)]))
    return [str(key) for key in found if not (new := set(_texts(given[key]))) or new - read]


def _may_hold_conversation(key: str, value: object) -> bool:
    if isinstance(value, bool) or not value or _METADATA.fullmatch(key):
        return False
    word = last[1].lower() if (last := _LAST_WORD.search(key[-40:])) else ""
    if _HOLDS_VALUES.fullmatch(word) and (word == "result" or not isinstance(value, int | float)):
        return True
    if _HOLDS_TEXT.fullmatch(word) and any(_texts(value)):
        return True
    if isinstance(value, dict):
        return any(_may_hold_conversation(str(inner), item) for inner, item in value.items()) or (
            "name" in value and any(each in value for each in ("arguments", "args", "input"))
        )
    return isinstance(value, list | tuple) and any(
        _may_hold_conversation("", item) for item in value
    )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str) and value.strip():
        yield value.strip()
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _LABELS or not isinstance(item, str):
                yield from _texts(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
