"""The formats that turnkeep knows, and the ways in and out of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.messages import Message
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts import documents, openai
from turnkeep.transcripts.transcript import Builder, Transcript


class Format(Protocol):
    """What a format's module holds."""

    def recognises(self, messages: Sequence[JsonObject]) -> bool: ...

    def read(self, message: JsonObject, into: Builder) -> None: ...

    def write(self, messages: Sequence[Message]) -> list[JsonObject]: ...


FORMATS: dict[str, Format] = {"openai": openai}
"""The first that recognises a conversation reads it."""


def write(messages: Sequence[Message], format: str) -> list[JsonObject]:  # noqa: A002
    """A session's messages in `format`, without instructions."""
    if not isinstance(format, str) or format not in FORMATS:
        raise InvalidInput(f"There is no format {format!r:.60}. Use one of: {', '.join(FORMATS)}.")
    return FORMATS[format].write(messages)


def read_file(path: str | Path) -> Transcript:
    """The conversation in a JSON array, in an object that holds one, or in JSON Lines."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(documents.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        return _read(*documents.parse(data))
    except (InvalidInput, TooLarge) as error:
        raise type(error)(f"{path}: {error}") from None


def read_messages(data: object) -> Transcript:
    """The conversation in a list of messages, or in an object that holds one."""
    return _read(data, [])


def _read(data: object, lines: Sequence[int]) -> Transcript:
    messages = documents.conversation(data)
    objects = [message for message in messages if isinstance(message, dict)]
    chosen = next((each for each in FORMATS.values() if each.recognises(objects)), None)
    if chosen is None:
        raise InvalidInput(
            f"The messages are in no format that turnkeep reads ({', '.join(FORMATS)}). "
            'An OpenAI message looks like {"role": "user", "content": "Hello"}.'
        )
    builder = Builder()
    for index, message in enumerate(messages):
        builder.place = f"Message {index + 1}"
        if lines and messages is data:
            builder.place += f" (line {lines[index]})"
        if not isinstance(message, dict):
            raise builder.error("is not an object. Give it a role and content.")
        chosen.read(message, builder)
    return builder.finish()
