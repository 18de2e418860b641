"""The formats that turnkeep knows, by name."""

from collections.abc import Sequence

from turnkeep.core.errors import InvalidInput
from turnkeep.core.messages import Message
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts import openai

FORMATS = {"openai": openai}


def write(messages: Sequence[Message], format: str) -> list[JsonObject]:  # noqa: A002
    """A session's messages in `format`, without instructions."""
    if not isinstance(format, str) or format not in FORMATS:
        raise InvalidInput(f"There is no format {format!r:.60}. Use one of: {', '.join(FORMATS)}.")
    written: list[JsonObject] = FORMATS[format].write(messages)
    return written
