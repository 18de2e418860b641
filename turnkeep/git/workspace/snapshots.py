"""Snapshots of the work tree as git trees: HEAD plus the changes that `git status` reports.

No index is written, the user's or any other, so a kill at any point leaves only unused objects.
"""

import hashlib
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field

from turnkeep.git.repo import GitError, Repo
from turnkeep.git.workspace import refs

SYMLINK, EXECUTABLE, REGULAR, _SUBMODULE = "120000", "100755", "100644", "160000"
_TRIES = 3
_UNFILTERED_BYTES = 10_000_000
_STATUS = (
    "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames",
    "--untracked-files=all", "--ignore-submodules=all",
)  # fmt: skip


@dataclass(frozen=True)
class Snapshot:
    tree: str
    head: str | None
    branch: str | None = None
    hashed: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The mode and blob of each regular file that was read, because it may differ from HEAD's."""


@dataclass(frozen=True)
class Change:
    """One file in two trees. A blob id of None means no such file."""

    before: str | None
    after: str | None
    mode: str


def take(repo: Repo) -> Snapshot:
    for _ in range(_TRIES - 1):
        # A file may vanish between being listed and being read.
        with suppress(GitError, OSError):
            return _take(repo)
    return _take(repo)


def _take(repo: Repo) -> Snapshot:
    head, branch, modes = _status(repo)
    if head and not modes:
        return Snapshot(repo.text("rev-parse", f"{head}^{{tree}}"), head, branch)
    files = [path for path, mode in modes.items() if mode and mode != SYMLINK]
    blobs = zip(files, _store(repo, files), strict=True)
    hashed = {path: (modes[path], blob) for path, blob in blobs}
    script = [refs.commit(refs.UNWRITTEN, "", parent=head)]
    script += [b"D %s\n" % refs.quoted(path) for path, mode in modes.items() if not mode]
    for path, (mode, blob) in hashed.items():
        script.append(f"M {mode} {blob} ".encode() + refs.quoted(path) + b"\n")
    for path in (path for path, mode in modes.items() if mode == SYMLINK):
        target = os.readlink(os.fsencode(repo.root / path))  # noqa: PTH115 - verbatim
        script.append(refs.file(path, SYMLINK, target))
    # Only the tree is wanted: the reset keeps the commit's ref from being written.
    script.append(f'\nls :1 ""\nreset {refs.UNWRITTEN}\n'.encode())
    listed = refs.run(repo, b"".join(script))
    tree = listed.split()[2] if listed.startswith("04") else repo.text("mktree")
    return Snapshot(tree, head, branch, hashed)


def unfiltered(repo: Repo, snapshot: Snapshot) -> dict[str, bytes]:
    """The files whose bytes git changed as it stored them: line endings, or a clean filter."""
    found = {}
    for path, (_, blob) in snapshot.hashed.items():
        place = os.path.join(repo.root, path)  # noqa: PTH118 - faster, and runs for each file
        with suppress(OSError), open(place, "rb") as file:  # noqa: PTH123
            if os.fstat(file.fileno()).st_size <= _UNFILTERED_BYTES:
                content = file.read()
                stored = b"blob %d\0%s" % (len(content), content)
                algorithm = "sha1" if len(blob) == 40 else "sha256"
                if hashlib.new(algorithm, stored, usedforsecurity=False).hexdigest() != blob:
                    found[path] = content
    return found


def _status(repo: Repo) -> tuple[str | None, str | None, dict[str, str]]:
    """HEAD, its branch, and the mode of each path that may differ from it. "" is no file."""
    head = branch = None
    modes: dict[str, str] = {}
    for line in os.fsdecode(repo.run(*_STATUS)).split("\0"):
        if line.startswith("# branch.oid ") and "(" not in line:
            head = line.split()[2]
        elif line.startswith("# branch.head ") and line != "# branch.head (detached)":
            branch = line.split(" ", 2)[2]
        elif line.startswith("1 "):
            _, _, _, _, _, mode, _, _, path = line.split(" ", 8)
            if mode == "000000":
                modes.setdefault(path, "")
            elif mode != _SUBMODULE and (found := _mode(repo, path)) is not None:
                # Prefer git's executable bit to the file's, because it honours core.fileMode.
                modes[path] = mode if found and SYMLINK not in (mode, found) else found
        elif line.startswith(("? ", "u ")):
            path = line[2:] if line[0] == "?" else line.split(" ", 10)[10]
            if (found := _mode(repo, path)) is not None:
                modes[path] = found
    return head, branch, modes


def _mode(repo: Repo, path: str) -> str | None:
    """None for what cannot be stored: a nested repository, a pipe, an unreadable file."""
    place = os.path.join(repo.root, path)  # noqa: PTH118 - faster, and runs for each file
    try:
        mode = os.lstat(place).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None if path.endswith("/") else ""
    if stat.S_ISLNK(mode):
        return SYMLINK
    if not (stat.S_ISREG(mode) and os.access(place, os.R_OK)):
        return None
    return EXECUTABLE if mode & stat.S_IXUSR else REGULAR


def _store(repo: Repo, paths: list[str]) -> list[str]:
    if not paths:
        return []
    names = b"".join(refs.quoted(path) + b"\n" for path in paths)
    command = "-c", "core.safecrlf=false", "hash-object", "-w", "--stdin-paths"
    return repo.text(*command, data=names).split()


def compare(repo: Repo, old: str | None, new: str | None) -> dict[str, Change]:
    """The files that differ between two trees or commits. None is the empty tree."""
    if old == new:
        return {}
    trees = [tree or repo.text("mktree") for tree in (old, new)]
    listed = repo.run("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=all", *trees)
    parts, changes = os.fsdecode(listed).split("\0"), {}
    for facts, path in zip(parts[::2], parts[1::2], strict=False):
        old_mode, mode, before, after, _ = facts[1:].split()
        if _SUBMODULE not in (old_mode, mode):
            changes[path] = Change(_blob(before), _blob(after), mode)
    return changes


def _blob(id_: str) -> str | None:
    return id_ if id_.strip("0") else None


def pin_blobs(repo: Repo, ref: str, blobs: set[str]) -> None:
    """Protect exactly these blobs from `git gc`."""
    listed = "".join(f"M {REGULAR} {blob} {blob}\n" for blob in blobs)
    refs.replace(repo, ref, refs.commit(ref, "turnkeep: uncommitted work") + listed.encode())
