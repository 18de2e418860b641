"""Reads a person's edit back from a call's result.

The model's reply keeps the arguments that it asked for. Every release records an edit in the
result's note, so a fork and an export have it too.
"""

import json
import re

from turnkeep.core.messages import ToolResult
from turnkeep.core.wire import Wire

# Only a remark on resolving the call comes before the edit, and then hides where the name starts.
_EDIT = re.compile(
    r"(?:.+? noted, on resolving it as \w+: .*|(?P<by>.+?)) edited the arguments to (?=\{)",
    re.DOTALL,
)


class ShownEdit(Wire):
    by: str | None
    args: str
    """As JSON, with secrets masked."""


def edit_of(result: ToolResult) -> ShownEdit | None:
    note = result.note or ""
    if not (found := _EDIT.match(note)):
        return None
    try:
        _, end = json.JSONDecoder().raw_decode(note, found.end())
    except ValueError:
        return None
    return ShownEdit(by=found["by"], args=note[found.end() : end])
