"""Labelled values, wrapped to a terminal's width."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from turnkeep.cli.render.text import fields, line

_NARROW_COLUMNS = 72
_CONTINUED = "↳ "


@dataclass(frozen=True)
class FittedFields:
    """Like `fields`. A wrapped row is marked, so that it cannot pass for a line of its own."""

    pairs: Sequence[tuple[str, str | Text | None]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = options.max_width
        values = [(label, line(value)) for label, value in self.pairs if value]
        beside = width - max(len(label) for label, _ in values) - 2
        if width >= _NARROW_COLUMNS:
            yield fields(*((label, _wrapped(text, console, beside)) for label, text in values))
            return
        for label, text in values:
            if "\n" not in text.plain and len(label) + 2 + text.cell_len <= width:
                yield line((f"{label}  ", "dim"), text)
            else:
                yield line((label, "dim"))
                yield fields(("", _wrapped(text, console, width - 2)))


def _wrapped(text: Text, console: Console, width: int) -> Text:
    rows: list[Text] = []
    for each in text.split(allow_blank=True):
        first, *rest = each.wrap(console, max(width - len(_CONTINUED), 8), overflow="fold")
        rows += [first, *(line((_CONTINUED, "dim"), row) for row in rest)]
    return Text("\n").join(rows)
