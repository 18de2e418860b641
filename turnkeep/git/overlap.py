"""Compares a commit with an agent's pending work: what it includes, and what it leaves out."""

import os
from collections.abc import Iterable

from turnkeep.git.lines import Edit, resemble
from turnkeep.git.repo import Repo
from turnkeep.git.state import FileChange

Changes = dict[str, FileChange]

_MOST_PAIRS = 200


def staged(repo: Repo, head: str | None, index: str | None) -> Changes:
    """What the commit will change. `commit -a` and `commit PATH` use an index of their own."""
    base = head or repo.text("hash-object", "-t", "tree", "--stdin")
    env = {"GIT_INDEX_FILE": str(repo.root / index)} if index else {}
    options = "--cached", "--raw", "-z", "--no-renames", "--ita-invisible-in-index"
    return _parsed(repo.run("diff-index", *options, base, "--", env=env))


def committed(repo: Repo, commit: str) -> Changes:
    """What a commit changed. A merge has no changes of its own."""
    options = "-r", "--root", "--raw", "-z", "--no-renames", "--no-commit-id"
    return _parsed(repo.run("diff-tree", *options, commit))


def stashed(repo: Repo, name: str = "refs/stash") -> Changes:
    """What a stash holds, with its untracked files. By default, the newest."""
    if not (stash := repo.resolve(f"{name}^0")):
        return {}
    tracked = repo.run("diff-tree", "-r", "--raw", "-z", "--no-renames", f"{stash}^", stash)
    untracked = repo.resolve(f"{stash}^3")
    return _parsed(tracked) | (committed(repo, untracked) if untracked else {})


def _parsed(raw_diff: bytes) -> Changes:
    words = os.fsdecode(raw_diff).split("\0")
    return {
        path: FileChange(*(blob if blob.strip("0") else None for blob in facts.split()[2:4]))
        for facts, path in zip(words[::2], words[1::2], strict=False)
    }


def changed_lines(repo: Repo, commit: str) -> dict[str, int]:
    """Lines added plus lines removed, by path. A binary file has none."""
    options = "-r", "--root", "--numstat", "-z", "--no-renames", "--no-commit-id"
    rows = os.fsdecode(repo.run("diff-tree", *options, commit)).split("\0")[:-1]
    split = (row.split("\t", 2) for row in rows)
    return {path: 0 if more == "-" else int(more) + int(less) for more, less, path in split}


def followed_by(earlier: Changes, later: Changes) -> Changes:
    """Two pieces of work as one."""
    return earlier | {
        path: FileChange(earlier.get(path, work).before, work.after) for path, work in later.items()
    }


class Blobs:
    """The contents of some changes, read with one git command."""

    def __init__(self, repo: Repo, file_changes: Iterable[FileChange]) -> None:
        blobs = sorted(
            {blob for each in file_changes for blob in (each.before, each.after) if blob}
        )
        self._contents = dict(zip(blobs, repo.objects(blobs), strict=True))

    def of(self, blob: str | None) -> bytes | None:
        """A submodule, or a blob that git has pruned, is read as binary: only its id is known."""
        if blob is None:
            return None
        content = self._contents[blob]
        return f"\0{blob}".encode() if content is None else content

    def edit(self, change: FileChange) -> Edit:
        return Edit(self.of(change.before), self.of(change.after))


def before_work(repo: Repo, earlier: FileChange | None, blob: str | None) -> str | None:
    """A blob like `blob`, less the agent's earlier work. What a person has changed since stays."""
    if not earlier:
        return blob
    if blob in (earlier.before, earlier.after):
        return earlier.before
    blobs = Blobs(repo, [earlier, FileChange(None, blob)])
    work, content = blobs.edit(earlier), blobs.of(blob)
    if work.binary or content is None or not Edit(work.before, content).holds(work):
        return blob
    return repo.text("hash-object", "-w", "--stdin", data=work.taken_out_of(content))


def included(repo: Repo, pending: Changes, changes: Changes) -> Changes:
    """The pending work that a commit of `changes` holds, in whole or in part."""
    both = {path: work for path, work in pending.items() if path in changes}
    doubtful = [path for path, work in both.items() if work != changes[path]]
    blobs = Blobs(repo, (each[path] for path in doubtful for each in (both, changes)))
    for path in doubtful:
        if not blobs.edit(changes[path]).holds(blobs.edit(both[path])):
            del both[path]
    return both


def moved(repo: Repo, pending: Changes, changes: Changes) -> dict[str, str]:
    """The new files of a commit that hold pending work from another path, each with that path."""
    new = {path: each for path, each in changes.items() if not each.before and path not in pending}
    gone = {
        path: work
        for path, work in pending.items()
        if new and work.after and not os.path.lexists(repo.root / path)
    }
    if not gone:
        return {}
    blobs, found = Blobs(repo, [*new.values(), *gone.values()]), {}
    by_blob = {each.after: path for path, each in new.items()}
    for old, change in gone.items():
        work = blobs.edit(change)
        if not work.after:
            continue
        # Comparing every pair would hold up a large commit.
        name = os.path.basename(old)  # noqa: PTH119 - faster
        likely = [by_blob[change.after]] if change.after in by_blob else []
        likely += [path for path in new if path.endswith(f"/{name}") or path == name]
        for path in likely if len(gone) * len(new) > _MOST_PAIRS else [*likely, *new]:
            content = blobs.of(new[path].after) or b""
            alike = path not in found and (content == work.after or resemble(content, work.after))
            if alike and Edit(work.before, content).holds(work):
                found[path] = old
                break
    return found


def in_work_tree(repo: Repo, pending: Changes) -> set[str]:
    """The paths whose pending work is in the work tree, and not committed, stashed or discarded."""
    if not pending:
        return set()
    status = repo.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    dirty = {row[3:] for row in os.fsdecode(status).split("\0")} & pending.keys()
    blobs, found = Blobs(repo, (pending[path] for path in dirty)), set()
    for path in dirty:
        work, place = blobs.edit(pending[path]), repo.root / path
        if work.binary or place.is_symlink():
            found.add(path)
            continue
        try:
            content = place.read_bytes()
        except OSError:
            content = None
        if Edit(work.before, content).holds(work):
            found.add(path)
    return found


def left_over(repo: Repo, pending: Changes, changes: Changes) -> Changes:
    """The pending work that a commit of `changes` left out."""
    left = {path: work for path, work in pending.items() if path not in changes}
    differing = [p for p in pending if p in changes and changes[p].after != pending[p].after]
    blobs = Blobs(repo, (each[path] for path in differing for each in (pending, changes)))
    for path in differing:
        # If the whole file went in, what is missing was rewritten by a person, not held back.
        if blobs.edit(changes[path]).lacks(blobs.edit(pending[path])) and (
            repo.maybe("hash-object", "--", path) != changes[path].after
            or repo.resolve("refs/stash")
        ):
            left[path] = pending[path]
    return left
