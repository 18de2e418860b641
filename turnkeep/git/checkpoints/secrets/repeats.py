"""Finds a secret that is already known where nothing marks it as one."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from turnkeep.git.checkpoints.secrets.values import Span

_SHORTEST = 6
# The first characters at each place where a secret may start: a word's start, or a sign.
_START = re.compile(rf"(?=((?<![^\W_])\S.{{{_SHORTEST - 1}}}|[^\w\s].{{{_SHORTEST - 1}}}))")
_FOLLOWS = re.compile(r"[;&,]\w{1,40}=| ")
_PLAIN = re.compile(r"[A-Za-z0-9]+")
# Defaults that are also everyday words. Removing each mention would only reveal them.
_COMMON = re.compile(
    r"(?i)password|secret|postgres(?:ql)?|mariadb|mongodb|rabbitmq|example|default|testing|string"
    r"|localhost|docker|python|admin|development|production|database|required|disabled|enabled"
)


class KnownSecrets:
    def __init__(self) -> None:
        self.values: set[str] = set()
        self._lengths: dict[str, set[int]] = {}
        """Of the secrets, by their first characters."""
        self._marks: set[bytes] = set()
        """Each secret's longest run of letters and digits."""

    def add(self, secret: str, *, exact: bool = False) -> None:
        lines = [line.strip() for line in secret.splitlines()]
        # The rules take too much rather than too little, such as a full stop or the next field.
        starts = [_FOLLOWS.split(line, 1)[0].rstrip(".,;:") for line in lines if not exact]
        lines += [each for each in starts if not each.isalpha() or each + "." in lines]
        for value in {*lines, *map(unquote, lines), *(line.replace("\\", "") for line in lines)}:
            if len(value) >= _SHORTEST and not _COMMON.fullmatch(value):
                self.values.add(value)
                self._lengths.setdefault(value[:_SHORTEST], set()).add(len(value))
                self._marks.add(max(_PLAIN.findall(value), key=len, default="").encode())

    def may_be_in(self, line: bytes) -> bool:
        """A quick test of a transcript's line. No escaping in JSON changes a letter or a digit."""
        if len(self._marks) > 200 or (self._marks and b'"attachments"' in line):
            return True
        return any(mark in line for mark in self._marks)

    def spans(self, text: str) -> Iterator[Span]:
        """The secrets in `text`, except inside a longer word."""
        at = 0
        for head in _START.finditer(text) if self.values else ():
            if (lengths := self._lengths.get(head[1])) and (start := head.start()) >= at:
                for end in sorted((start + length for length in lengths), reverse=True):
                    whole = end == len(text) or (
                        end < len(text) and not text[end - 1 : end + 1].isalnum()
                    )
                    if whole and text[start:end] in self.values:
                        yield start, end
                        at = end
                        break
