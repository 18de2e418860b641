"""Parses a file and finds the list of messages in it, whatever their format."""

import io
import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.limits import MIB
from turnkeep.core.wire import JsonObject, nests_deeper
from turnkeep.transcripts import claude_code, langchain, responses

MAX_FILE_BYTES = 64 * MIB
MAX_DEPTH = 100

# Files that were joined end to end keep a byte-order mark between their values.
_GAP = re.compile(r"[\s\ufeff]*")
_MESSAGE_KEYS = ({"role"}, {"kind", "parts"}, {"rev", "body"})
_SNAPSHOT_FIELDS = ("values", "next", "config", "metadata", "created_at", "parent_config", "tasks")
_REQUEST_SETTINGS = (
    *("system", "instructions", "tools", "functions", "function_call", "response_format"),
    *("thinking", "reasoning", "output_config"),
)
# What SWE-agent, tau-bench and LangGraph also record of a run, by the key of its messages.
_OTHER_RECORDS = {
    "history": ("trajectory", "info", "replay_config"),
    "traj": ("info",),
    "channel_values": ("channel_versions", "versions_seen"),
}
_TOO_DEEP = f"The JSON is nested over {MAX_DEPTH} levels deep. Flatten it, or remove that part."


@dataclass(frozen=True, slots=True)
class Document:
    data: object
    lines: list[int] = field(default_factory=list)
    """The line that each value starts on, if `data` is a list of a file's several values."""
    cut_off: InvalidInput | None = None
    """The error in the last line, if whole values came before it."""


def parse(data: bytes) -> Document:
    """Parse one JSON value, or several as a list."""
    if len(data) > MAX_FILE_BYTES:
        raise TooLarge(f"The file is over the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
    if data.startswith(b"SQLite format 3\0"):
        raise InvalidInput(
            "This is a SQLite database. Save one conversation from it as JSON: the Agents SDK's "
            "`await session.get_items()`, or LangGraph's `dumpd(graph.get_state(config).values)`."
        )
    text = _decode(data)
    decoder = json.JSONDecoder()
    values: list[object] = []
    lines: list[int] = []
    line, counted, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            begun = f", in the value from line {line}" if values and error.lineno > line else ""
            broken = InvalidInput(
                f"Invalid JSON at line {error.lineno}, column {error.colno}{begun}: "
                f"{error.msg.removesuffix(' at')}. Fix it, or save the file again."
            )
            if values and "\n" not in text[start:].rstrip():
                return Document(values, lines, broken)
            raise broken from None
        except RecursionError:
            raise TooLarge(_TOO_DEEP) from None
        except ValueError:
            raise TooLarge(f"The value from line {line} holds too long a number.") from None
        values.append(value)
        lines.append(line)
    if not values:
        raise InvalidInput("The file is empty. Give a JSON array of messages, or JSON Lines.")
    return Document(values[0]) if len(values) == 1 else Document(values, lines)


def _decode(data: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding=json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        if error.reason == "unexpected end of data":  # cut off in a character: the JSON is too
            return _decode(data[: error.start - len(error.object)]) + "\ufffd"
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise InvalidInput(
            f"Line {line} is not {error.encoding.upper()} text. Save the file as UTF-8."
        ) from None


@dataclass(frozen=True, slots=True)
class Conversation:
    place: str
    messages: list[Any]
    system: object = None
    """The top-level `system` prompt, if the messages came in a request body."""
    beside: tuple[JsonObject, ...] = ()
    """The rest of each object around the messages."""


def conversation(data: object) -> Conversation:
    """The one list of messages that `data` is or holds."""
    check_depth(data)
    found = _conversations(data, "")
    if len(found) == 1:
        return found[0]
    if found:
        places = ", ".join(f"{each.place:.40}" for each in found[:3])
        raise InvalidInput(
            f"There are {len(found):,} conversations here, among them {places}. Give one at a time."
        )
    if isinstance(data, list) and data:
        return Conversation("", data)
    raise InvalidInput(
        "There are no messages here. Give a JSON array of them, an object with one under "
        '"messages", or JSON Lines.'
    )


def page_problems(found: Conversation) -> list[str]:
    """What may be wrong with messages that an API listed, as OpenAI's does a page at a time."""
    problems = []
    if any(rest.get("has_more") is True for rest in found.beside):
        problems.append("is one page of a longer list. The other pages' messages are missing.")
    is_listing = any(rest.get("object") == "list" for rest in found.beside)
    if is_listing and found.messages[0].get("role") not in ("system", "developer", "user"):
        problems.append('may list the newest message first. If so, list them with order="asc".')
    return problems


def _conversations(data: object, place: str) -> list[Conversation]:
    if is_message(data):
        return [] if place else [Conversation(place, [data])]
    if isinstance(data, list):
        return _in_list(data, place)
    return _in_object(data, place) if isinstance(data, dict) else []


def _in_list(data: list[Any], place: str) -> list[Conversation]:
    match data:
        case [request, response] if _is_request(request) and _replies(response):
            return _in_object({"request": request, "response": response}, place)
        case [dict(), list(), {"configurable": _}, *_]:  # LangGraph's snapshot is a named tuple
            return _in_object(dict(zip(_SNAPSHOT_FIELDS, data, strict=False)), place)
    if any(map(is_message, data)):
        return [Conversation(place, data)]
    found = [
        (n, each) for n, item in enumerate(data) for each in _conversations(item, f"{place}[{n}]")
    ]
    if len(found) != 1:
        return [each for _, each in found]
    ((at, only),) = found
    rest = {f"[{n}]": item for n, item in enumerate(data) if n != at}
    return [replace(only, beside=(*only.beside, rest))]


def _in_object(data: JsonObject, place: str) -> list[Conversation]:
    if _is_request(data) and isinstance(data.get("input"), str) and "messages" not in data:
        data = {**data, "input": [{"role": "user", "content": data["input"]}]}
    # Agent logs and snapshots also keep partial copies of the conversation, under other keys.
    first = ("messages", "history", *(["values"] if "next" in data else []))
    keys = [key for key in first if data.get(key)][:1] or list(data)
    found = [(key, each) for key in keys for each in _conversations(data[key], f"{place}.{key}")]
    replies = _replies(response := data.get("response"))
    if replies:
        found = [(key, each) for key, each in found if key != "response"] or found
    if len(found) != 1:
        return [each for _, each in found]
    ((key, only),) = found
    known = (key, *_REQUEST_SETTINGS, *_OTHER_RECORDS.get(key, ()))
    rest = {name: value for name, value in data.items() if name not in known}
    if replies:
        choices = response.get("choices") if isinstance(response, dict) else None
        rest["response"] = choices[1:] if isinstance(choices, list) else None
    if only.messages[-len(replies) :] == replies:
        replies = []
    system = data.get("system") or (data.get("instructions") if key == "input" else None)
    return [
        Conversation(
            only.place, only.messages + replies, only.system or system, (*only.beside, rest)
        )
    ]


def _is_request(value: object) -> bool:
    match value:
        case {"messages": list()} | {"model": _, "input": list() | str()}:
            return True
    return False


def _replies(body: object) -> list[Any]:
    """What a response body says. Anthropic's is a message, and OpenAI's hold theirs."""
    match body:
        case {"choices": [{"message": message}, *_]}:
            return [message]
        case {"object": "response", "output": list(items)}:
            return items
    return [body] if is_message(body) else []


def is_message(value: object) -> bool:
    return (
        isinstance(value, dict)
        and "messages" not in value
        and (
            any(keys <= value.keys() for keys in _MESSAGE_KEYS)
            or claude_code.is_line(value)
            or langchain.is_message(value)
            or responses.is_item(value)
        )
    )


def check_depth(data: object) -> None:
    if nests_deeper(data, MAX_DEPTH):
        raise TooLarge(_TOO_DEEP)
