"""Tells what a call wrote from what it only stashed or popped, which stays its author's."""

from dataclasses import replace

from turnkeep.git import overlap
from turnkeep.git.repo import Repo
from turnkeep.git.state import FileChange
from turnkeep.git.workspace.snapshots import Change


def listed(repo: Repo) -> set[str]:
    return set((repo.maybe("rev-list", "--walk-reflogs", "refs/stash", "--") or "").split())


def written(repo: Repo, changes: dict[str, Change], earlier: set[str]) -> dict[str, Change]:
    """A call's changes, less those of stashing and popping. `earlier` is `listed` at its start."""
    now, left = listed(repo), dict(changes)
    for stash in now - earlier:
        for path, put in overlap.stashed(repo, stash).items():
            if path in left and (left[path].before, left[path].after) == (put.after, put.before):
                del left[path]
    for stash in earlier - now:
        popped = overlap.stashed(repo, stash)
        made = {path: FileChange(c.before, c.after) for path, c in left.items()}
        # A stash that was dropped is not in the files.
        for path, work in overlap.included(repo, popped, made).items():
            if left[path].after == work.after:
                del left[path]
            elif left[path].before == work.before:
                left[path] = replace(left[path], before=work.after)
    return left
