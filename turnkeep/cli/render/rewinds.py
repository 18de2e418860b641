"""The preview of a rewind or an undo: each file, and a diff of what would change in it."""

import difflib
from collections.abc import Iterator

from rich.text import Text

from turnkeep.cli.render.escaping import name, source_line
from turnkeep.cli.render.text import counted, line
from turnkeep.git.workspace.disk import File
from turnkeep.git.workspace.rewinder import Plan, Replacement

_FILE_LINES, _ALL_LINES, _LINE_CHARS = 60, 300, 300
_COMPARED_LINES = 5000
"""Beyond this many differing lines, difflib can take minutes."""
_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def preview(plan: Plan, *, full: bool) -> Iterator[Text]:
    for path, change in plan.changes.items():
        yield line(f"  {'restore' if change.after else 'delete '}  {name(path)}")
    for path, why in plan.kept.items():
        yield line(f"  keep     {name(path)} ({why})")
    if not plan.changes:
        yield line("  No file changes.")
    room, cut = _ALL_LINES, False
    for path, change in plan.changes.items():
        rows = _diff(change)
        shown = rows if full else rows[: min(room, _FILE_LINES)]
        room -= len(shown)
        added, removed = (sum(row.startswith(sign) for row in rows) for sign in "+-")
        counts = f"  +{added:,} -{removed:,}" if added or removed else ""
        yield line("\n", (name(path), "bold"), (counts, "dim"))
        for row in shown:
            long = not full and len(row) > _LINE_CHARS
            cut |= long
            text = f"{row[:_LINE_CHARS]}…" if long else row
            yield line((source_line(text), _STYLES.get(row[0], "")))
        if hidden := len(rows) - len(shown):
            cut = True
            yield line((f"… {counted(hidden, 'more line')}", "dim"))
    if cut:
        yield line(("\nThe diff is cut. To see all of it, add --full.", "dim"))


def _diff(change: Replacement) -> list[str]:
    before, after = change.before, change.after
    rows = []
    if before and after and before.bits != after.bits:
        rows.append(f"({_kind(before)} becomes {_kind(after)})")
    elif (only := before or after) and only.bits is None:
        rows.append("(a symlink)")
    old, new = (file.content if file else b"" for file in (before, after))
    if old == new:
        return rows or ["(empty)"]
    if b"\0" in old or b"\0" in new:
        return [*rows, f"(binary: {len(old):,} bytes now, {len(new):,} afterwards)"]
    for row in _unified(_lines(old), _lines(new)):
        rows.append(row.removesuffix("\n"))
        if not row.endswith("\n") and all(f.bits is not None for f in (before, after) if f):
            rows.append("\\ No newline at end of file")
    return rows


def _unified(old: list[str], new: list[str]) -> list[str]:
    if len(set(old) ^ set(new)) > _COMPARED_LINES:
        return [*(f"-{row}" for row in old), *(f"+{row}" for row in new)]
    return list(difflib.unified_diff(old, new))[2:]


def _lines(content: bytes) -> list[str]:
    *whole, last = content.decode(errors="backslashreplace").split("\n")
    return [f"{row}\n" for row in whole] + ([last] if last else [])


def _kind(file: File) -> str:
    return "a symlink" if file.bits is None else f"mode {file.bits:o}"
