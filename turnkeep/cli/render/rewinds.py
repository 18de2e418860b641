"""The preview of a rewind or an undo: each file, and a diff of what would change in it."""

from collections.abc import Iterator

from rich.text import Text

from turnkeep.cli.render.escaping import name, source_line
from turnkeep.cli.render.text import counted, line
from turnkeep.git.workspace import diffs
from turnkeep.git.workspace.disk import File
from turnkeep.git.workspace.planning import Plan, Replacement

_FILE_LINES, _ALL_LINES, _LINE_CHARS = 60, 300, 300
_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def preview(plan: Plan, *, full: bool) -> Iterator[Text]:
    for path, change in plan.changes.items():
        yield line(f"  {'restore' if change.after else 'delete '}  {name(path)}")
    for path, why in plan.kept.items():
        yield line(f"  keep     {name(path)} ({why})")
    if not plan.changes:
        yield line("  No file changes.")
    room, cut = _ALL_LINES, False
    contents = {path: _contents(change) for path, change in plan.changes.items()}
    texts = {path: pair for path, pair in contents.items() if not any(b"\0" in c for c in pair)}
    hunks = diffs.hunks(plan.files.repo, texts)
    for path, change in plan.changes.items():
        if room <= 0 and not full:
            cut = True
            break
        rows = _diff(change, hunks.get(path))
        shown = rows if full else rows[: min(room, _FILE_LINES)]
        room -= len(shown)
        added, removed = (sum(row.startswith(sign) for row in rows) for sign in "+-")
        counts = f"  +{added:,} -{removed:,}" if added or removed else ""
        yield line("\n", (name(path), "bold"), (counts, "dim"))
        for row in shown:
            long = not full and len(row) > _LINE_CHARS
            cut |= long
            text = f"{row[:_LINE_CHARS]}…" if long else row
            yield line((source_line(text), _STYLES.get(row[:1], "")))
        if hidden := len(rows) - len(shown):
            cut = True
            yield line((f"… {counted(hidden, 'more line')}", "dim"))
    if cut:
        yield line(("\nThe diff is cut. To see all of it, add --full.", "dim"))


def _contents(change: Replacement) -> tuple[bytes, bytes]:
    before, after = change.before, change.after
    return before.content if before else b"", after.content if after else b""


def _diff(change: Replacement, hunks: list[str] | None) -> list[str]:
    before, after = change.before, change.after
    rows = []
    if before and after and before.bits != after.bits:
        rows.append(f"({_kind(before)} becomes {_kind(after)})")
    elif (only := before or after) and only.bits is None:
        rows.append("(a symlink)")
    old, new = _contents(change)
    if old == new:
        return rows or ["(empty)"]
    return rows + (hunks or [f"(binary: {len(old):,} bytes now, {len(new):,} afterwards)"])


def _kind(file: File) -> str:
    return "a symlink" if file.bits is None else f"mode {file.bits:o}"
