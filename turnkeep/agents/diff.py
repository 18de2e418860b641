"""A change to a text, as a tool's preview returns it."""

import difflib
import re
from dataclasses import dataclass

from turnkeep.core.errors import InvalidInput

# Not `splitlines`, which also splits at a lone CR or a form feed.
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_NO_NEWLINE = "\n\\ No newline at end of file\n"


@dataclass(frozen=True)
class Diff:
    """A change to a text. Return it from a tool's `preview` to show the approver a unified diff."""

    before: str | None
    """The text now, or None if the file does not exist yet."""
    after: str | None
    """The text after the call, or None if the call deletes the file."""
    name: str | None = None
    """The file's name, for the diff's header."""

    def __post_init__(self) -> None:
        for field, value in vars(self).items():
            if not isinstance(value, str | None):
                raise InvalidInput(
                    f"Diff's {field} is a {type(value).__name__}. Give text or None."
                )

    def __str__(self) -> str:
        """The unified diff, or a sentence if no line differs."""
        name = re.sub(r"[\r\n]", " ", self.name or "")
        if self.before == self.after:
            return f"No change to {name}." if name else "No change."
        if not has_changed_lines(self):
            verb = "Creates" if self.before is None else "Deletes"
            return f"{verb} {name or 'a file'}, which is empty."
        lines = difflib.unified_diff(
            _LINE.findall(self.before or ""),
            _LINE.findall(self.after or ""),
            "/dev/null" if self.before is None else name or "before",
            "/dev/null" if self.after is None else name or "after",
        )
        return "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in lines)


def has_changed_lines(diff: Diff) -> bool:
    return (diff.before or "") != (diff.after or "")
