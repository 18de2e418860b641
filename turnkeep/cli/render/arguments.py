"""Renders a call's arguments for a terminal, where text is shown as text."""

import json
from collections.abc import Iterator

from rich.text import Text

from turnkeep.cli.render.escaping import json_text, name, source_line
from turnkeep.cli.render.text import counted, flagged, line
from turnkeep.core.text import clip
from turnkeep.core.wire import JsonObject


def one_line(args: object, length: int = 200, *, count_lines: bool = False) -> str:
    """An ellipsis shows where they were cut. `count_lines` gives only the size of a long text."""
    if not isinstance(args, dict):
        return clip(json_text(args), length)

    def shown(value: object) -> str:
        if count_lines and isinstance(value, str) and "\n" in value:
            return f"({counted(len(_lines(value)), 'line')})"
        return json_text(value)

    return clip(" ".join(f"{_key(key)}={shown(value)}" for key, value in args.items()), length)


def in_full(args: JsonObject, diff: str | None = None) -> Text:
    """Each argument under the last. A text that is all that `diff` adds is not repeated."""
    added = [each[1:] for each in (diff or "").split("\n")[2:] if each.startswith("+")]
    rows = []
    for path, value in _leaves(args):
        label = (f"{path}: ", "cyan")
        if not isinstance(value, str) or "\n" not in value:
            plain = isinstance(value, str) and _needs_no_quotes(value)
            rows.append(line(label, str(value) if plain else json_text(value)))
            continue
        lines = _lines(value)
        size = counted(len(lines), "line")
        hidden = ("" if source_line(value) == value else ", with hidden characters", "bold red")
        if lines == added:
            rows.append(line(label, (f"the {size} that the preview adds", "dim"), hidden))
        else:
            ending = "" if value.endswith("\n") else ", no line break at the end"
            rows.append(line(label, (size + ending, "dim"), hidden))
            rows += [line(("│ ", "dim"), flagged(each)) for each in lines]
    return Text("\n").join(rows) or line("{}")


def has_lines(value: object) -> bool:
    """Whether a text of several lines is in it, at any depth."""
    if isinstance(value, dict | list):
        return any(map(has_lines, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and "\n" in value


def _leaves(args: JsonObject) -> Iterator[tuple[str, object]]:
    def below(path: str, value: object) -> Iterator[tuple[str, object]]:
        if isinstance(value, dict) and has_lines(value):
            for key, item in value.items():
                yield from below(f"{path}.{_key(key)}", item)
        elif isinstance(value, list) and has_lines(value):
            for at, item in enumerate(value):
                yield from below(f"{path}[{at}]", item)
        else:
            yield path, value

    for key, value in args.items():
        yield from below(_key(key), value)


def _needs_no_quotes(text: str) -> bool:
    """Whether all of it can be seen, and it cannot be taken for a value of another type."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return bool(text) and text == name(text).strip()
    return False


def _key(key: str) -> str:
    return name(key) if key.isidentifier() else json_text(key)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")
