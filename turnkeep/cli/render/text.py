"""Small pieces of output: styled lines, ids, times and amounts."""

import re
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime

from rich.text import Text

from turnkeep.cli.render.escaping import escaped, name, source_line

SHORT_ID_CHARS = 10

_COLOURS = {
    "completed": "green",
    "ok": "green",
    "running": "cyan",
    "waiting": "yellow",
    "open": "yellow",
    "unknown": "yellow",
    "failed": "red",
    "error": "red",
    "denied": "red",
}


@dataclass(frozen=True)
class ByDevice:
    """Text in two forms. `Terminal` prints the one that suits the stream."""

    terminal: Text
    pipe: Text

    def __rich__(self) -> Text:
        return self.pipe


def line(*parts: str | Text | tuple[str, str]) -> Text:
    """Text from plain strings, `(string, style)` pairs and other lines."""
    text = Text()
    for part in parts:
        if isinstance(part, Text):
            text.append_text(part)
        else:
            words, style = (part, "") if isinstance(part, str) else part
            text.append(escaped(words), style)
    return text


def flagged(text: str, style: str = "") -> Text:
    """One line of a file. Its hidden characters are escaped, and stand out from typed escapes."""
    if source_line(text) == text:
        return line((text, style))
    shown, at = line((source_line(text), style)), 0
    for char in text:
        if (size := len(source_line(char))) > 1:
            shown.stylize("reverse", at, at + size)
        at += size
    return shown


def short(id_: str) -> str:
    """The start of an id that turnkeep made. An id that a user chose is kept whole."""
    return id_[:SHORT_ID_CHARS] if re.fullmatch(r"[ta][0-9a-f]{23}", id_) else id_


def status(word: str) -> Text:
    return line((word, _COLOURS.get(word, "dim")))


def gist(text: str, length: int = 80) -> str:
    """The start of some prose, on one line."""
    words = " ".join(text[: 4 * length].split())
    return words if len(words) <= length and len(text) <= 4 * length else words[: length - 1] + "…"


def span(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    if seconds >= 1:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    return f"{max(seconds, 0) * 1000:.0f}ms"


def took(start: datetime | None, end: datetime | None) -> str:
    return span((end - start).total_seconds()) if start and end else ""


def relative(moment: datetime) -> str:
    passed = (datetime.now(UTC) - moment).total_seconds()
    if abs(passed) < 10:
        return "just now" if passed >= 0 else "in a moment"
    return f"{span(passed)} ago" if passed > 0 else f"in {span(-passed)}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def command(app: str | None, *words: str) -> Text:
    """A command line to copy. `app` is the `--app` that it needs, if any."""
    shown = name(shlex.join(["turnkeep", *(["--app", app] if app else []), *words]))
    return line((shown, "cyan"))


def fields(*pairs: tuple[str, str | Text | None]) -> Text:
    """Labelled values, one under the other. Those that are empty are left out."""
    width = max(len(label) for label, _ in pairs) + 2
    # Indent every line of a value, so that none can be mistaken for another field.
    indent = Text("\n" + " " * width)
    return Text("\n").join(
        line((label.ljust(width), "dim"), indent.join(line(value).split(allow_blank=True)))
        for label, value in pairs
        if value
    )
