"""Writes characters that could drive a terminal, or mislead its reader, as visible escapes."""

import json
import re

# Control characters other than tab and newline, direction marks, line separators, lone surrogates.
_CONTROL = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
# Invisible characters. Prose needs some, as in emoji; in a name or an argument they only hide text.
_INVISIBLE = (
    r"\xad\u034f\u115f\u1160\u180e\u200b-\u200d\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0"
    r"\U000e0000-\U000e01ef"
)
_IN_PROSE = re.compile(f"[{_CONTROL}]")
_IN_NAMES = re.compile(f"[{_CONTROL}{_INVISIBLE}\t\n]")
_IN_JSON = re.compile(f"[{_CONTROL}{_INVISIBLE}]")


def escaped(text: str) -> str:
    """Escape prose, keeping its tabs and line breaks."""
    return _IN_PROSE.sub(_escape, text.replace("\r\n", "\n"))


def name(text: str) -> str:
    """Escape an id or a name, including line breaks and invisible characters."""
    return _IN_NAMES.sub(_escape, text)


def source_line(text: str) -> str:
    """Escape one line of a file, keeping only its tabs."""
    return _IN_JSON.sub(_escape, text)


def json_text(value: object, indent: int | None = None) -> str:
    """JSON that parses back to `value`, with control and invisible characters escaped."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return _IN_JSON.sub(lambda match: json.dumps(match[0])[1:-1], text)


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
