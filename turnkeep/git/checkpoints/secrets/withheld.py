"""Withholds the content of the files that users list, wherever a transcript may hold it."""

import fnmatch
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from turnkeep.git.repo import GitError, Repo

NOTE = "REDACTED: a withheld file"

_WORD = re.compile(r"""[^\s"'`=:,;|&<>(){}\\]+""")
_QUOTED = re.compile(r"""(?<=["'])[^"'\n]{1,300}+(?=["'])""")
_MOST_BYTES = 1_000_000


class WithheldFiles:
    def __init__(self, repo: Repo, paths: Sequence[str]) -> None:
        self._repo = repo
        self._paths = paths
        globs = [path.replace("/**/", "/*").removeprefix("**/") for path in paths]
        either = "|".join(fnmatch.translate(f"*/{glob}/*") for glob in globs)
        self._pattern = re.compile(either, re.IGNORECASE) if paths else None

    def contents(self) -> Iterator[str]:
        """The files' text as it is now, for the calls that show it without naming them."""
        if not self._paths:
            return
        only = [f"--exclude=**/{path}" for path in self._paths]
        listed = self._repo.run("ls-files", "-z", "--cached", "--others", "--ignored", *only)
        for name in listed.split(b"\0"):
            if (path := self._repo.root / os.fsdecode(name)).is_file():
                try:
                    with path.open("rb") as file:
                        yield file.read(_MOST_BYTES).decode(errors="replace")
                except OSError as error:
                    raise GitError(
                        f"The withheld file {path} cannot be read ({error.strerror}), so nothing "
                        "was stored. Make it readable, then run: turnkeep git doctor"
                    ) from None

    def matches(self, path: str) -> bool:
        return bool(self._pattern and self._pattern.match(f"/{path}/"))

    def named_in(self, value: Any) -> bool:
        if not self._pattern:
            return False
        if isinstance(value := _parsed(value), dict):
            return any(map(self.named_in, [*value, *value.values()]))
        if isinstance(value, list):
            return any(map(self.named_in, value))
        if not isinstance(value, str):
            return False
        words = {value[:1000], *_WORD.findall(value), *_QUOTED.findall(value)}
        return any(map(self.matches, words))

    def arguments(self, args: Any) -> Any:
        """A call's arguments with nothing left but the withheld paths."""
        if isinstance(found := _parsed(args), dict):
            kept = {key: item if self._is_path(item) else NOTE for key, item in found.items()}
        else:
            kept = {"arguments": NOTE}
        return json.dumps(kept) if isinstance(args, str) else kept

    def _is_path(self, value: Any) -> bool:
        return isinstance(value, str) and bool(_WORD.fullmatch(value)) and self.matches(value)

    def lines(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """A transcript without the arguments and results of the calls that name a withheld file."""
        if not self._pattern:
            yield from lines
            return
        calls: list[bool] = []
        for line in lines:
            entry = json.loads(line)
            body, changed = entry.get("body", {}), False
            if body.get("kind") == "model":
                calls = []
                for part in body.get("parts", []):
                    if part.get("part_kind") == "tool-call":
                        calls.append(self.named_in(part.get("args")))
                        if calls[-1]:
                            part["args"], changed = self.arguments(part["args"]), True
            # Results follow their reply in the order of its calls.
            elif body.get("kind") == "tool" and (
                (calls and calls.pop(0)) or self.named_in([body.get("note"), body.get("edit")])
            ):
                for key in "note", "edit", "attachments", "cause":
                    body.pop(key, None)
                body["text"], body["is_json"], changed = NOTE, False, True
            yield json.dumps(entry, separators=(",", ":")).encode() if changed else line


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
