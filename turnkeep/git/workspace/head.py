"""Refuses to put files back once HEAD has moved in a way that matters.

A commit made here records what the work tree already held, so it does not matter. A switch, pull,
merge or reset brings in other work, which putting an old file back would undo. HEAD's reflog tells
the two apart.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from turnkeep.git.repo import GitError, Repo
from turnkeep.git.workspace import snapshots

_OPERATIONS = {
    "rebase-merge": "A rebase",
    "rebase-apply": "A rebase or `git am`",
    "MERGE_HEAD": "A merge",
    "CHERRY_PICK_HEAD": "A cherry-pick",
    "REVERT_HEAD": "A revert",
    "BISECT_LOG": "A bisection",
}
_COMMITS = ("commit:", "commit (initial):", "commit (amend):")


@dataclass(frozen=True)
class Head:
    commit: str | None
    """None before a branch's first commit."""
    branch: str | None
    """None if detached, or not known."""


@dataclass(frozen=True)
class _Move:
    to: str
    time: int
    reason: str


def current(repo: Repo) -> Head:
    return Head(repo.resolve("HEAD"), repo.maybe("branch", "--show-current") or None)


def check_no_operation(repo: Repo) -> None:
    for marker, operation in _OPERATIONS.items():
        if (repo.git_dir / marker).exists():
            raise GitError(f"{operation} is in progress. Finish or abort it first.")
    if repo.run("ls-files", "--unmerged"):
        raise GitError("Some files have conflicts. Resolve them first; `git status` lists them.")


def check_unmoved(
    repo: Repo, then: Head | None, at: str, paths: Collection[str], otherwise: str
) -> None:
    """`then` was HEAD at the time `at`. Release 0.1.0 did not record it, so it may be None.

    `otherwise` is the way out that a refusal offers last.
    """
    now, time = current(repo), datetime.fromisoformat(at).timestamp()
    if then and then.commit == now.commit:
        return
    moves = _reflog(repo)
    if not (then or moves):
        return
    then = then or Head(next((move.to for move in moves if move.time <= time), None), None)
    if then.commit == now.commit:
        return
    if then.commit and not repo.resolve(f"{then.commit}^{{commit}}"):
        raise GitError(
            f"HEAD has moved from {then.commit[:10]}, which no longer exists. You can {otherwise}."
        )
    if then.branch and then.branch != now.branch and not _descends(repo, now, then):
        raise GitError(
            f"HEAD has moved from {_named(then)} to {_named(now)}, so these are another branch's "
            f"files. Switch back to {then.branch}, or {otherwise}."
        )
    moved = snapshots.compare(repo, then.commit, now.commit)
    # For each path, the versions that commits made here lead to. Any other came from elsewhere.
    own = {path: {moved[path].before} for path in paths if path in moved}
    for old, new in _commits_since(moves, then, time) if own else ():
        for path, change in snapshots.compare(repo, old, new).items():
            if change.before in own.get(path, ()):
                own[path].add(change.after)
    if others := sorted(path for path, blobs in own.items() if moved[path].after not in blobs):
        more = f" and {len(others) - 3:,} more" if others[3:] else ""
        raise GitError(
            f"HEAD has moved from {_named(then)} to {_named(now)}, and a pull, merge, switch or "
            f"reset changed {', '.join(map(repr, others[:3]))}{more}. Going back would undo that "
            f"too. Leave each such file as it is with --keep PATH, or {otherwise}."
        )


def _named(head: Head) -> str:
    commit = head.commit[:10] if head.commit else "no commit"
    return f"{head.branch} ({commit})" if head.branch else commit


def _descends(repo: Repo, now: Head, then: Head) -> bool:
    if not (then.commit and now.commit):
        return not then.commit
    return repo.is_ancestor(then.commit, now.commit)


def _reflog(repo: Repo) -> list[_Move]:
    """Newest first."""
    options = "-z", "--no-show-signature", "--date=unix", "--format=%H %gd %gs"
    listed = repo.maybe("log", "--walk-reflogs", *options, "HEAD", "--") or ""
    rows = (row.split(" ", 2) for row in listed.split("\0") if row)
    return [_Move(to, int(when.partition("{")[2][:-1]), reason) for to, when, reason in rows]


def _commits_since(moves: list[_Move], then: Head, time: float) -> list[tuple[str | None, str]]:
    """HEAD before and after each commit that was made here, oldest first."""
    found: list[tuple[str | None, str]] = []
    for move, earlier in zip(moves, [*(move.to for move in moves[1:]), then.commit], strict=False):
        if move.time <= time and move.to == then.commit:
            break
        if move.reason.startswith(_COMMITS):
            found.append((None if move.reason.startswith(_COMMITS[1]) else earlier, move.to))
    return found[::-1]
