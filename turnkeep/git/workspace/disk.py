"""Reads and writes a work tree's files byte for byte, never through a symlink."""

import os
import stat
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from turnkeep.git.workspace.snapshots import EXECUTABLE, REGULAR, SYMLINK

_DRAFT = ".turnkeep-rewinding"


@dataclass(frozen=True)
class File:
    content: bytes
    bits: int | None
    """Its permissions, or None for a symlink, whose content is its target."""

    @property
    def mode(self) -> str:
        if self.bits is None:
            return SYMLINK
        return EXECUTABLE if self.bits & stat.S_IXUSR else REGULAR


def _parents(path: str) -> list[Path]:
    """From the top down, without the root."""
    return list(reversed(Path(path).parents[:-1]))


def read(root: Path, path: str) -> File | None:
    """None if no file or symlink is there. Raises OSError if one is, but cannot be read."""
    if any((root / parent).is_symlink() for parent in _parents(path)):
        return None
    place = root / path
    try:
        mode = place.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(mode):
        return File(os.readlink(os.fsencode(place)), None)  # noqa: PTH115 - verbatim
    return File(place.read_bytes(), stat.S_IMODE(mode)) if stat.S_ISREG(mode) else None


def is_in_another_repository(root: Path, path: str) -> bool:
    return any(os.path.lexists(root / parent / ".git") for parent in _parents(path))


def is_obstructed(root: Path, path: str, deleting: Set[str]) -> bool:
    """Whether, with `deleting` gone, something is still at `path` or where a parent must go."""
    for parent in _parents(path):
        place = root / parent
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            return parent.as_posix() not in deleting
    return not _empties(root, root / path, deleting)


def _empties(root: Path, place: Path, deleting: Set[str]) -> bool:
    if place.is_dir() and not place.is_symlink():
        return all(_empties(root, each, deleting) for each in place.iterdir())
    return not os.path.lexists(place) or place.relative_to(root).as_posix() in deleting


def default_bits() -> int:
    os.umask(mask := os.umask(0o077))
    return 0o666 & ~mask


def delete(root: Path, path: str) -> None:
    """Delete a file, and the folders that this leaves empty, except the current one."""
    (root / path).unlink()
    with suppress(OSError):
        for parent in reversed(_parents(path)):
            if root / parent == Path.cwd():
                break
            (root / parent).rmdir()


def write(root: Path, path: str, file: File) -> None:
    """Replace the file in one step, so that a kill leaves either version whole."""
    place = root / path
    place.parent.mkdir(parents=True, exist_ok=True)
    if place.is_dir() and not place.is_symlink():
        for folder, _, _ in os.walk(place, topdown=False):
            Path(folder).rmdir()
    remove_draft(root, path)
    draft = place.with_name(_DRAFT)
    try:
        if file.bits is None:
            os.symlink(file.content, draft)  # noqa: PTH211 - verbatim
        else:
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(file.content)
            draft.chmod(file.bits)
        draft.replace(place)
    finally:
        remove_draft(root, path)


def remove_draft(root: Path, path: str) -> None:
    """Remove what a killed `write` of this path left."""
    with suppress(OSError):
        (root / path).with_name(_DRAFT).unlink()
