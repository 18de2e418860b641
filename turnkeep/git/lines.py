"""Compares two edits of a file by their lines."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

# What a formatter may add, remove or replace.
_LAYOUT = b" \t\r\n\f\"'`,;()[]{}\\"
_WORD = re.compile(rb"[\w\x80-\xff]+")
# Anyone may write an import, or a line of only these words, so neither shows who made an edit.
_KEYWORDS = frozenset(
    b"break case catch continue default do done else end err esac except false fi finally if nil "
    b"none null ok pass raise return self then this true try".split()
)
_IMPORT = re.compile(rb"\s*(?:import |from \S+ import |#include\b|(?:use|using|package) \S+$)")
_LONGEST_WRAP = 30


def _bare(line: bytes) -> bytes:
    return line.translate(None, _LAYOUT)


def _is_telling(line: bytes) -> bool:
    return not (_KEYWORDS.issuperset(_WORD.findall(line.lower())) or _IMPORT.match(line))


def _without(lines: Iterable[bytes], others: Iterable[bytes], *, bare: bool = False) -> list[bytes]:
    """`lines`, in order, less one for each of `others`."""
    spare, left = Counter(map(_bare, others) if bare else others), []
    for line in lines:
        if spare[key := _bare(line) if bare else line]:
            spare[key] -= 1
        else:
            left.append(line)
    return left


def _runs(lines: list[bytes], wanted: Iterable[bytes]) -> list[tuple[range, bytes]]:
    """Where one of `wanted` is in `lines`, on one line or wrapped over several."""
    targets, bare, found = set(map(_bare, wanted)), list(map(_bare, lines)), []
    longest = max(map(len, targets), default=0)
    for start in filter(bare.__getitem__, range(len(bare))):
        joined = b""
        for end in range(start, min(start + _LONGEST_WRAP, len(bare))):
            if len(joined := joined + bare[end]) > longest:
                break
            if joined in targets:
                found.append((range(start, end + 1), joined))
    return found


def _common(lines: list[bytes], others: list[bytes]) -> list[bytes]:
    """Those of `lines` that are also in `others`, however each side is formatted."""
    places = {at for run, _ in _runs(lines, others) for at in run}
    rest = [line for at, line in enumerate(lines) if at not in places]
    joined = {text for _, text in _runs(others, rest)}
    return [line for at, line in enumerate(lines) if at in places or _bare(line) in joined]


def _sections(lines: list[bytes], dividers: set[bytes]) -> dict[bytes, list[bytes]]:
    """The lines that follow each divider. Those before the first are under an empty key."""
    sections: dict[bytes, list[bytes]] = {b"": []}
    current = sections[b""]
    for line in lines:
        if (bare := _bare(line)) in dividers:
            current = sections[bare] = []
        else:
            current.append(line)
    return sections


def resemble(one: bytes, other: bytes) -> bool:
    """Whether half of the telling lines of either text are in the other."""
    a, b = one.splitlines(), other.splitlines()
    for lines, others in (a, b), (b, a):
        found = sum(map(_is_telling, _common(lines, others)))
        if found and 2 * found >= sum(map(_is_telling, lines)):
            return True
    return False


class Edit:
    """A file's content before and after. None is no file."""

    def __init__(self, before: bytes | None, after: bytes | None) -> None:
        self.before, self.after = before, after
        self._old, self._new = ((text or b"").splitlines(keepends=True) for text in (before, after))
        # Git's own test.
        self.binary = any(b"\0" in text[:8000] for text in (before, after) if text)

    @cached_property
    def _added(self) -> list[bytes]:
        return _without(self._new, self._old)

    @cached_property
    def _removed(self) -> list[bytes]:
        return _without(self._old, self._new)

    @cached_property
    def _written(self) -> list[bytes]:
        """The added lines, less those that were only formatted."""
        return _without(self._new, self._old, bare=True)

    @cached_property
    def _dropped(self) -> list[bytes]:
        return _without(self._old, self._new, bare=True)

    def _deleted(self) -> list[bytes]:
        """The removed lines that nothing replaces. Two people may replace a line differently."""
        # Lines that each side has once divide the file. A real diff can take minutes on a lock file.
        old, new = (Counter(map(_bare, lines)) for lines in (self._old, self._new))
        dividers = {line for line, count in old.items() if line and count == new[line] == 1}
        replacements, gone = _sections(self._new, dividers), []
        for divider, lines in _sections(self._old, dividers).items():
            if not any(map(_bare, _without(replacements[divider], lines, bare=True))):
                gone += _without(lines, replacements[divider], bare=True)
        return _common(gone, self._dropped)

    def holds(self, work: "Edit") -> bool:
        """Whether this edit makes some of the changes that `work` made."""
        if self.before == self.after or work.before == work.after:
            return False
        if self.binary or work.binary or self.after is None or work.after is None:
            return self.after == work.after
        if self.after == work.after and (not self.after or self.shared(work)):
            return True
        if self.before is None and not resemble(self.after, work.after):
            return False
        if any(map(_is_telling, _common(self._written, work._written))):
            return True
        if self._is_within(work) or work._is_within(self):
            return True
        both = [line for line in _common(self._dropped, work._dropped) if _is_telling(line)]
        return bool(both and _common(both, work._deleted()))

    def _is_within(self, other: "Edit") -> bool:
        """Whether `other` makes this whole edit. Then even lines that tell nothing count."""
        extra = _without(self._added, other._added) + _without(self._removed, other._removed)
        return any(map(bytes.strip, self._added)) and not any(map(bytes.strip, extra))

    def shared(self, work: "Edit") -> int:
        """How many of the lines that this edit adds or removes are those of `work`."""
        others = _without(self._added, work._added)
        formatted = _common(others, _without(work._added, self._added))
        removed = len(self._removed) - len(_without(self._removed, work._removed))
        return len(self._added) - len(others) + len(formatted) + removed

    def taken_out_of(self, text: bytes) -> bytes:
        """The lines of `text` without this edit. Their order is right only as far as `holds` needs."""
        lines = text.splitlines(keepends=True)
        extra = Counter(_without(lines, self._old)) & Counter(self._added)
        missing = Counter(_without(self._old, lines)) & Counter(self._removed)
        deleted = missing & Counter(self._deleted())
        replaced, kept = list((missing - deleted).elements()), []
        for line in lines:
            if extra[line]:
                extra[line] -= 1
                kept += replaced
                replaced = []
            else:
                kept.append(line)
        parts = [*deleted.elements(), *kept, *replaced]
        return b"".join(line.removesuffix(b"\n") + b"\n" for line in parts[:-1]) + b"".join(
            parts[-1:]
        )

    def lacks(self, work: "Edit") -> bool:
        """Whether some of `work` is still to be made after this edit."""
        rest = Edit(self.after, work.after)
        unwritten = _without(rest._written, _common(rest._written, rest._dropped))
        undropped = _without(rest._dropped, _common(rest._dropped, rest._written))
        return bool(_common(unwritten, work._written) or _common(undropped, work._dropped))
