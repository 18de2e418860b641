"""The registry of formats, and the functions that detect, read and write them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.messages import Message
from turnkeep.core.session.chain import Link, messages_of
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts import (
    anthropic,
    claude_code,
    documents,
    entries,
    langchain,
    objects,
    openai,
    pydantic_ai,
    responses,
    unsupported,
)
from turnkeep.transcripts.documents import Document
from turnkeep.transcripts.transcript import Builder, Placed, Transcript, without_opener

_ReadAll = Callable[[Sequence[Placed], Builder], None]


@dataclass(frozen=True, slots=True)
class _Reader:
    recognises: Callable[[Sequence[JsonObject]], bool]
    read_all: _ReadAll


def _one_by_one(read: Callable[[JsonObject, Builder], None]) -> _ReadAll:
    def read_all(messages: Sequence[Placed], into: Builder) -> None:
        for into.place, message in messages:
            read(message, into)

    return read_all


_READERS = {
    "pydantic-ai": _Reader(pydantic_ai.recognises, _one_by_one(pydantic_ai.read)),
    claude_code.NAME: _Reader(claude_code.recognises, claude_code.read_all),
    "langchain": _Reader(langchain.recognises, langchain.read_all),
    "openai-responses": _Reader(responses.recognises, responses.read_all),
    "anthropic": _Reader(anthropic.recognises, _one_by_one(anthropic.read)),
    "openai": _Reader(openai.recognises, _one_by_one(openai.read)),
}
"""The first that recognises a conversation reads it."""
_WRITERS = {"pydantic-ai": pydantic_ai.write, "anthropic": anthropic.write, "openai": openai.write}
NAMES = (*reversed(_WRITERS), entries.NAME)
"""The formats of an export."""
READABLE = (*NAMES, *sorted(_READERS.keys() - _WRITERS.keys()))
"""The formats of an import."""


def export(links: Sequence[Link], format: str) -> list[JsonObject]:  # noqa: A002
    """A session's whole history in `format`, without instructions."""
    if format == entries.NAME:
        return entries.write(links)
    return write(without_opener(messages_of(links)), format)


def write(messages: Sequence[Message], format: str) -> list[JsonObject]:  # noqa: A002
    """Messages in another program's format."""
    if format == entries.NAME:
        raise InvalidInput(
            f"The format {format!r} holds only whole sessions. Use one of: {', '.join(_WRITERS)}."
        )
    if format in READABLE and format not in _WRITERS:
        raise InvalidInput(
            f"The format {format!r} is only for imports. Use one of: {', '.join(NAMES)}."
        )
    if not isinstance(format, str) or format not in _WRITERS:
        raise InvalidInput(f"There is no format {format!r:.60}. Use one of: {', '.join(NAMES)}.")
    return _WRITERS[format](messages)


def read_file(path: str | Path, format: str | None = None) -> Transcript:  # noqa: A002
    """The conversation in a JSON array, in an object that holds one, or in JSON Lines."""
    _check_name(format)
    try:
        with Path(path).open("rb") as file:
            data = file.read(documents.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        return _read(documents.parse(data), format)
    except (InvalidInput, TooLarge) as error:
        raise type(error)(f"{path}: {error}") from None


def read_messages(data: object, format: str | None = None) -> Transcript:  # noqa: A002
    """The conversation in a list of messages, an object that holds one, or a file's bytes."""
    _check_name(format)
    if isinstance(data, str):
        raise InvalidInput(
            "Text could be a file's name or its JSON. Give Path(name), or text.encode()."
        )
    if isinstance(data, bytes):
        return _read(documents.parse(data), format)
    documents.check_depth(data)
    return _read(Document(objects.plain(data)), format)


def _check_name(name: str | None) -> None:
    if name is not None and name not in READABLE:
        raise InvalidInput(f"There is no format {name!r:.60}. Use one of: {', '.join(READABLE)}.")


def _read(document: Document, name: str | None) -> Transcript:
    try:
        found = documents.conversation(document.data)
        name = _format_of([each for each in found.messages if isinstance(each, dict)], name)
        # Only Claude Code's file is copied while it is being written.
        if not document.cut_off or name == claude_code.NAME:
            return _built(document, found, name)
    except InvalidInput:
        if other := unsupported.name_of(document.data):
            raise InvalidInput(
                f"This format, {other}, is not supported. "
                f"Convert it to one of: {', '.join(READABLE)}."
            ) from None
        if advice := unsupported.advice_for(document.data):
            raise InvalidInput(advice) from None
        if not document.cut_off or name == claude_code.NAME:
            raise
    raise document.cut_off


def _built(document: Document, found: documents.Conversation, name: str) -> Transcript:
    builder = entries.Reader() if name == entries.NAME else Builder()
    if isinstance(found.system, str | list):
        builder.place = 'The "system" prompt'
        anthropic.read({"role": "system", "content": found.system}, builder)
    messages: list[Placed] = []
    for index, message in enumerate(found.messages):
        builder.place = f"Message {index + 1}"
        if document.lines and found.messages is document.data:
            builder.place += f" (line {document.lines[index]})"
        if not isinstance(message, dict):
            raise builder.error("is not an object. Make it a message, or remove it.")
        messages.append((builder.place, message))
    if isinstance(builder, entries.Reader):
        for builder.place, message in messages:
            builder.entry(message)
    else:
        _READERS[name].read_all(messages, builder)
    builder.place = "Beside the messages, the file"
    for rest in found.beside:
        builder.unread(rest, [], found.messages)
    builder.place = "The file"
    for problem in documents.page_problems(found):
        builder.warn(problem)
    if document.cut_off:
        builder.place = "The last line"
        builder.warn("is cut off or broken, and was left out.")
    return replace(builder.finish(), format=name)


def _format_of(messages: Sequence[JsonObject], named: str | None) -> str:
    fitting = [entries.NAME] * entries.recognises(messages)
    fitting += [name for name, reader in _READERS.items() if reader.recognises(messages)]
    if not fitting:
        raise InvalidInput(
            f"The messages are in no format that turnkeep reads ({', '.join(READABLE)}). "
            'An OpenAI message looks like {"role": "user", "content": "Hello"}.'
        )
    if "openai" in fitting:  # plain text is the same in all of these
        fitting += ["anthropic", "langchain", "openai-responses"]
    if named and named not in fitting:
        raise InvalidInput(
            f"The messages are in the format {fitting[0]!r}, not {named!r}. Name that one, or none."
        )
    return named or fitting[0]
