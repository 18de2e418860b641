"""The patterns and paths that users add to redaction. A mistake in them stops all storing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from turnkeep.git.checkpoints.secrets.values import Span
from turnkeep.git.repo import GitError, Repo

FILE = ".turnkeep-redact.toml"
SECONDS_PER_PATTERN = 2.0
"""What a pattern may take on one text, and again for each million characters."""


@dataclass
class Settings:
    patterns: dict[str, tuple[Any, Path]] = field(default_factory=dict)
    """By its text: the compiled pattern, and the file that has it."""
    paths: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, repo: Repo) -> "Settings":
        """The team's settings in the work tree, and this clone's own."""
        found = cls()
        for file in repo.root / FILE, repo.home / "redact.toml":
            lists = _read(file)
            for number, text in enumerate(lists.get("patterns", []), 1):
                found.patterns[text] = _compiled(text, number, file), file
            for path in lists.get("paths", []):
                if path.startswith("!") or not path.strip("./") or ".." in path.split("/"):
                    raise _mistake(file, f"{path!r:.80} is not a file, a folder or a glob of them")
                found.paths.append(path.removeprefix("./").strip("/"))
        return found

    def spans(self, text: str) -> Iterator[Span]:
        """What the patterns match: their group named `secret`, or else all of it."""
        limit = SECONDS_PER_PATTERN * (1 + len(text) / 1e6)
        for source, (pattern, file) in self.patterns.items():
            group = pattern.groupindex.get("secret", 0)
            try:
                matches = list(pattern.finditer(text, timeout=limit))
            except TimeoutError:
                why = f"the pattern {source!r:.80} is too slow; bound its repeats, as in {{1,100}}"
                raise _mistake(file, why) from None
            yield from (match.span(group) if match[group] else match.span() for match in matches)


def _read(file: Path) -> dict[str, list[str]]:
    if not (file.exists() or file.is_symlink()):
        return {}
    import tomllib  # slow to load, and most hooks never need it

    try:
        found = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise _mistake(file, f"it cannot be read as TOML ({error})") from None
    for key, items in found.items():
        if key not in ("patterns", "paths"):
            raise _mistake(file, f"{key!r:.80} is unknown; the keys are `patterns` and `paths`")
        if not (isinstance(items, list) and all(isinstance(each, str) for each in items)):
            raise _mistake(file, f"`{key}` must be a list of strings")
        if not all(each.isprintable() for each in items):
            raise _mistake(file, f"`{key}` has a control character; use 'single quotes' around \\b")
    return found


def _compiled(text: str, number: int, file: Path) -> Any:
    regex = import_module("regex")  # unlike `re`, it can stop a pattern that backtracks for ever
    try:
        pattern = regex.compile(text, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise _mistake(file, f"pattern {number} is not a regular expression ({error})") from None
    if pattern.fullmatch(""):
        raise _mistake(file, f"pattern {number} matches the empty text")
    return pattern


def _mistake(file: Path, why: str) -> GitError:
    return GitError(
        f"{file}: {why}. No transcript is stored until it is fixed. Then run: turnkeep git doctor"
    )
