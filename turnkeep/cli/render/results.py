"""Renders what a tool returned, for a terminal: its start and its end, and how much lies between."""

import re
from dataclasses import dataclass, replace

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import counted, line, status

_FIRST_ROWS = 3
_LAST_ROWS = 6
_INDENT = "    "
# The note that tells the model of an edit repeats the arguments as JSON.
_EDIT_NOTE = re.compile(r"\A(\[.{1,200}? edited the arguments) to \{.*?(?:\}(?=\.[ \]])|…\Z)")


@dataclass(frozen=True)
class Result:
    tool: str
    status: str
    text: str
    end: str | None = None
    """If `text` is only the result's start: its end."""
    lines: int | None = None
    """If `text` is only the result's start: how many lines the whole has."""
    whole: bool = False
    """Leave nothing out."""
    more: str = ""
    """How to see what is left out."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self.whole and _EDIT_NOTE.match(self.text):
            yield replace(self, text=_EDIT_NOTE.sub(r"\1", self.text))
            return
        title = line(("  ✓ ", "green"), name(self.tool))
        if self.status != "ok":
            title = line(("  ✗ ", "bold red"), name(self.tool), " ", status(self.status))
        text = line((self.text.rstrip(), "dim"))
        if "\n" not in text.plain and title.cell_len + text.cell_len < options.max_width:
            yield line(title, " " if text else "", text)
            return
        yield title
        for row in self._rows(console, max(options.max_width - len(_INDENT), 8)):
            yield line(_INDENT, row)

    def _rows(self, console: Console, width: int) -> list[Text]:
        def rows(lines: list[str]) -> list[tuple[int, Text]]:
            """Each row on the screen, with the index of its line."""
            style = "dim" if self.status == "ok" else ""
            wrapped = (line((each, style)).wrap(console, width, overflow="fold") for each in lines)
            return [(at, row) for at, some in enumerate(wrapped) for row in some]

        if self.whole and not console.is_terminal:
            return [line(each) for each in _lines(self.text)]
        if self.whole:
            return [row for _, row in rows(_lines(self.text))]
        # No more than this can show, and wrapping megabytes is slow.
        room = (_FIRST_ROWS + _LAST_ROWS + 2) * width
        first = rows(_lines(self.text[:room]))
        if (
            self.end is None
            and len(self.text) <= room
            and len(first) <= _FIRST_ROWS + _LAST_ROWS + 1
        ):
            return [row for _, row in first]
        first = first[:_FIRST_ROWS]
        last = rows(_lines((self.end or self.text).rstrip()[-room:]))[-_LAST_ROWS:]
        hidden = (self.lines or len(_lines(self.text))) - len(dict(first)) - len(dict(last))
        amount = counted(hidden, "line") if hidden > 0 else "part of a line"
        gap = line((f"… {amount} left out", "yellow"), (self.more and f" ({self.more})", "dim"))
        return [*(row for _, row in first), *gap.wrap(console, width), *(row for _, row in last)]


def _lines(text: str) -> list[str]:
    return text.rstrip().replace("\r\n", "\n").split("\n")
