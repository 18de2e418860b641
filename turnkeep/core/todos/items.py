"""The list's items, and the rules that hold whatever the small model writes."""

import json
import re
from collections.abc import Sequence
from itertools import count
from typing import Literal

from turnkeep.core.messages import ModelReply, ToolSpec
from turnkeep.core.text import clip, storable
from turnkeep.core.wire import Wire

Status = Literal["not-started", "in-progress", "completed"]

MAX_ITEMS = 100
_TITLE_CHARS = 200
_ID_CHARS = 40
_STATUSES: dict[str, Status] = {
    "notstarted": "not-started",
    "pending": "not-started",
    "inprogress": "in-progress",
    "completed": "completed",
    "done": "completed",
}

_ITEM = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "title": {"type": "string"},
        "status": {"type": "string", "enum": ["not-started", "in-progress", "completed"]},
    },
    "required": ["id", "title", "status"],
    "additionalProperties": False,
}
WRITE = ToolSpec(
    "write_todos",
    "Replace the whole todo list.",
    {
        "type": "object",
        "properties": {"todos": {"type": "array", "items": _ITEM}},
        "required": ["todos"],
        "additionalProperties": False,
    },
)


class Todo(Wire):
    """One item of a session's todo list."""

    id: str
    title: str
    status: Status


def written(reply: ModelReply) -> list[Todo] | None:
    """The items of the reply's last write, perhaps none. None if the reply cannot be used."""
    if reply.finish != "stop":
        return None
    writes = [call for call in reply.calls if call.tool == WRITE.name]
    if not writes:
        return []
    try:
        entries = json.loads(writes[-1].args)["todos"]
        # Small models often quote a nested value.
        entries = json.loads(entries) if isinstance(entries, str) else entries
        return [
            Todo(
                id=_line(entry.get("id"), _ID_CHARS),
                title=_line(entry.get("title"), _TITLE_CHARS),
                status=_STATUSES[re.sub(r"[-_ ]", "", entry.get("status", "pending").lower())],
            )
            for entry in entries
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _line(value: object, length: int) -> str:
    return "" if value is None else clip(storable(" ".join(str(value).split())), length)


def merge(current: Sequence[Todo], write: Sequence[Todo], *, final: bool = False) -> list[Todo]:
    """The list after a write. A `final` one changes only status and order."""
    left = {item.id: item for item in current}
    matches = _match(left, write)
    taken = {item.id for item in current}
    room = MAX_ITEMS - len(matches) - sum(item.status != "completed" for item in left.values())
    items: list[Todo] = []
    for at, new in enumerate(write):
        if old := matches.get(at):
            title = old.title if final else new.title or old.title
            items.append(old if old.status == "completed" else new.replace(id=old.id, title=title))
        elif not final and new.title and room > 0:
            free = (id_ for id_ in map(str, count(1)) if id_ not in taken)
            items.append(new if new.id and new.id not in taken else new.replace(id=next(free)))
            taken.add(items[-1].id)
            room -= 1
    active = next((i.id for i in (*items, *left.values()) if i.status == "in-progress"), None)
    # What the write left out keeps its place.
    for at, item in enumerate(current):
        if item.id in left:
            items.insert(at, item)
    spare = [item.id for item in left.values() if item.status == "completed"]
    retired = spare[: max(0, len(items) - MAX_ITEMS)]
    return [
        item.replace(status="not-started")
        if item.status == "in-progress" and item.id != active
        else item
        for item in items
        if item.id not in retired
    ]


def _match(left: dict[str, Todo], write: Sequence[Todo]) -> dict[int, Todo]:
    """Take from `left` the item that each position of the write means. Models renumber."""
    matches: dict[int, Todo] = {}
    for same in _same_item, _same_title, _renamed:
        for at, new in enumerate(write):
            if at not in matches and (
                old := next((o for o in left.values() if same(o, new)), None)
            ):
                matches[at] = left.pop(old.id)
    return matches


def _same_title(old: Todo, new: Todo) -> bool:
    return old.title.casefold() == new.title.casefold()


def _same_item(old: Todo, new: Todo) -> bool:
    return old.id == new.id and _same_title(old, new)


def _renamed(old: Todo, new: Todo) -> bool:
    # Open work under a completed item's id is a new item. Matching it would mark it completed.
    return old.id == new.id and (old.status != "completed" or new.status == "completed")
