"""Finds secrets by their own look: known token formats, private keys and random runs."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from turnkeep.git.checkpoints.secrets.values import Span

_TOKEN_CANDIDATE = re.compile(r"[A-Za-z0-9+/_-]{24,}={0,2}")
_TOKEN_TAIL = re.compile(r"[A-Za-z0-9+/_.=-]*[A-Za-z0-9=]")
_HARMLESS = re.compile(
    r"(?<![A-Za-z0-9])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|t?[0-9a-f]{7,}"
    r"|(?:call|toolu|srvtoolu)_[A-Za-z0-9]+)(?![A-Za-z0-9])"
)
_WORD = re.compile(r"[A-Z]?[a-z]{4,}|[A-Z]{6,}|(?<![A-Za-z0-9])(?:[a-z]*|[A-Z]+)\d*(?![^/_-])")
_DIGITS_IN_LETTERS = re.compile(r"[A-Za-z]\d+(?=[A-Za-z])")
_KEY_BODY = re.compile(
    r"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY.*?(?:END [A-Z0-9 ]{0,30}KEY|\Z)", re.DOTALL
)
_PUTTY_KEY = re.compile(r"PuTTY-User-Key-File-\d:.*?(?:Private-MAC: \w+|\Z)", re.DOTALL)
_JWT = re.compile(r"eyJ(?<![\w-]eyJ)[\w-]++={0,2}\.[\w=-][\w.+/=-]*+")


def spans(text: str, formats: Iterable[re.Pattern[str]]) -> Iterator[Span]:
    for pattern in (*formats, _KEY_BODY, _PUTTY_KEY, _JWT):
        at = 0
        while match := pattern.search(text, at):
            at = max(match.end(), match.start() + 1)
            # Some formats stop before the token does.
            if text[at - 1 : at].isalnum() and (rest := _TOKEN_TAIL.match(text, at)):
                at = rest.end()
            yield match.start(), at
    yield from (run.span() for run in _TOKEN_CANDIDATE.finditer(text) if _is_random(run[0]))


def _is_random(run: str) -> bool:
    """Whether a run of characters looks random, unlike a path, a name or a hash."""
    rest = _HARMLESS.sub("", run)
    if (size := len(rest)) < 24:
        return False
    entropy = -sum(n / size * math.log2(n / size) for n in Counter(rest).values())
    in_words = sum(map(len, _WORD.findall(rest))) / size
    return entropy >= 3.7 and (in_words < 0.5 or len(_DIGITS_IN_LETTERS.findall(rest)) > size / 10)
