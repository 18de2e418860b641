"""Writes a person's edit into the note of a call's result, and reads it back.

The model's reply keeps the arguments that it asked for. The note is the one place where every
release records the edit, and forks and exports have it too. So its wording must not change.
"""

import json
import re

from turnkeep.core.messages import ToolResult
from turnkeep.core.wire import JsonObject, Wire, canonical

# A remark from `ToolCalls.resolve` may come first. It is free text, so the editor's name is then
# not known.
_EDIT = re.compile(
    r"(?:.+? noted, on resolving it as \w+: .*|(?P<by>.+?)) edited the arguments to (?=\{)",
    re.DOTALL,
)


class ShownEdit(Wire):
    by: str | None
    args: str
    """As JSON, with secrets masked."""


def note_of_edit(by: str, args: JsonObject) -> str:
    return f"{by} edited the arguments to {canonical(args)}."


def edit_of(result: ToolResult) -> ShownEdit | None:
    note = result.note or ""
    if not (found := _EDIT.match(note)):
        return None
    try:
        _, end = json.JSONDecoder().raw_decode(note, found.end())
    except ValueError:
        return None
    return ShownEdit(by=found["by"], args=note[found.end() : end])
