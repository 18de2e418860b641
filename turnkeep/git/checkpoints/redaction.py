"""Removes secrets from everything that is stored on the checkpoint branch.

A first pass finds secrets by rule. A second removes them where they are repeated, earlier or later.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from turnkeep.git.checkpoints import scanner
from turnkeep.git.checkpoints.secrets import names, tokens, values
from turnkeep.git.checkpoints.secrets.entries import REDACTED, Walker
from turnkeep.git.checkpoints.secrets.repeats import KnownSecrets
from turnkeep.git.checkpoints.secrets.settings import Settings
from turnkeep.git.checkpoints.secrets.values import Span
from turnkeep.git.checkpoints.secrets.withheld import WithheldFiles
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, write_atomically

__all__ = ["REDACTED", "Redactor", "prepare"]

_ESCAPE = re.compile(
    r"""(?<!\\)\\++(?:[nrt"']|u00[01][0-9a-fA-F](?:\[[0-9;]*+m)?)|\x1b\[[0-9;]*+m"""
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*+[mK]")


def prepare(files: SessionFiles) -> None:
    """Fill the redaction cache ahead of the commit hook, which is left to report any error."""
    with suppress(GitError, OSError):
        Redactor(files.repo).learn(files.transcript.read_bytes(), files)


class Redactor:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._settings = Settings.of(repo)
        self._withheld = WithheldFiles(repo, self._settings.paths)
        self._known = KnownSecrets()
        self._scans: dict[tuple[str, str], tuple[list[Span], list[str]]] = {}
        self._first_passes: dict[bytes, bytes] = {}

    @cached_property
    def _formats(self) -> list[re.Pattern[str]]:
        return scanner.rules(self._repo)

    @cached_property
    def _secrets(self) -> KnownSecrets:
        """The known secrets, with the lines of the withheld files."""
        for content in self._withheld.contents():
            self._known.add(content, exact=True)
        return self._known

    def learn(self, data: bytes, files: SessionFiles) -> None:
        """Find a transcript's secrets. Each line's result is cached in the session's folder."""
        path, cached = files.folder / "redacted.cache", {}
        salt = json.dumps([scanner.version(), [*self._settings.patterns], self._settings.paths])
        with suppress(OSError):
            check, _, rows = path.read_bytes().partition(b"\n")
            if check == _digest(rows):
                cached = {row[:64]: row[64:] for row in rows.splitlines()}
        used = {}
        for line in filter(None, data.splitlines()):
            key = _digest(salt.encode() + line)
            used[key] = cached.get(key) or self._line(line)
            secrets, _, self._first_passes[line] = used[key].partition(b"\t")
            for secret in json.loads(secrets):
                self._known.add(secret)
        if used.keys() - cached.keys() and files.transcript.exists():
            rows = b"\n".join(key + row for key, row in used.items())
            with suppress(OSError):
                write_atomically(path, _digest(rows) + b"\n" + rows)

    def transcript(self, data: bytes, files: SessionFiles) -> bytes:
        lines = list(filter(None, data.splitlines()))
        if not all(line in self._first_passes for line in lines):
            self.learn(data, files)
        walker = Walker(self.text, self._withheld)
        return b"".join(
            self._first_passes[line] + b"\n"
            if line in self._first_passes and not self._secrets.may_be_in(line)
            else _redacted_line(line, walker) + b"\n"
            for line in self._withheld.lines(lines)
        )

    def value(self, value: Any) -> Any:
        """A redacted copy of a JSON value."""
        walker = Walker(self.text, self._withheld)
        walker.value(value)  # so that its last secret is known at its start
        return walker.value(value)

    def approvals(self, approvals: Iterable[Mapping[str, Any]]) -> Any:
        return self.value(
            [
                {**each, "args": self._withheld.arguments(each["args"])}
                if self._withheld.named_in(each.get("args"))
                else dict(each)
                for each in approvals
            ]
        )

    def text(self, text: str, name: str = "") -> str:
        """Redact a text. `name` is the key that it stands under."""
        spans, secrets = self._scan(text, name)
        for secret in secrets:
            self._known.add(secret)
        repeats = [span for view in _views(text) for span in self._secrets.spans(view)]
        return _replaced(text, [*spans, *repeats])

    def name(self, name: str) -> str:
        """Redact a session id or a path. A hash suffix keeps distinct names distinct."""
        # Known secrets stay: a name must be the same in each version of a checkpoint.
        if (clean := _replaced(name, self._scan(name, "")[0])) == name:
            return name
        return f"{clean}-{_digest(name.encode(errors='surrogatepass'))[:8].decode()}"

    def _line(self, line: bytes) -> bytes:
        """The first pass over a line: its secrets as JSON, a tab, and the line without them."""
        found: list[str] = []

        def redact(text: str, name: str) -> str:
            spans, secrets = self._scan(text, name)
            found.extend(secrets)
            return _replaced(text, spans)

        clean = _redacted_line(line, Walker(redact, self._withheld))
        return json.dumps(sorted(set(found))).encode() + b"\t" + clean

    def _scan(self, text: str, name: str) -> tuple[list[Span], list[str]]:
        """Where the rules find secrets, and those of them that would not be found bare."""
        if (name, text) not in self._scans:
            placed = [(0, len(text))] if names.is_secret(name, text.strip()) else []
            shaped: list[Span] = []
            for view in _views(text):
                placed += [*values.spans(view), *self._settings.spans(view)]
                shaped += tokens.spans(view, self._formats)
            placed += _coloured(text)
            secrets = {_COLOUR.sub("", text[start:end]) for start, end in placed}
            self._scans[name, text] = placed + shaped, sorted(secrets)
        return self._scans[name, text]


def _views(text: str) -> set[str]:
    """The text as it is, and with its escapes blanked to the same length."""
    return {text, _ESCAPE.sub(_blank, text)}


def _blank(escape: re.Match[str]) -> str:
    last = escape[0][-1]
    return (last if last in "\"'" else "\t" if last == "t" else "\n").rjust(len(escape[0]))


def _coloured(text: str) -> list[Span]:
    """The secrets whose names a terminal's colours set apart from them, as grep's do."""
    if "\x1b" not in text:
        return []
    places, at = list[int](), 0
    for code in _COLOUR.finditer(text):
        places += range(at, code.start())
        at = code.end()
    places += range(at, len(text))
    return [(places[a], places[b - 1] + 1) for a, b in values.spans(_COLOUR.sub("", text))]


def _replaced(text: str, spans: Iterable[Span]) -> str:
    pieces, at = [], 0
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if start >= at:
            pieces += [text[at:start], REDACTED]
        at = max(at, end)
    return "".join(pieces) + text[at:]


def _redacted_line(line: bytes, walker: Walker) -> bytes:
    try:
        entry = json.loads(line)
        clean = walker.fields(entry)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise GitError(
            "A line of the session's transcript cannot be redacted, so nothing was stored. "
            "Run: turnkeep git doctor"
        ) from None
    return line if clean == entry else json.dumps(clean, separators=(",", ":")).encode()


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
