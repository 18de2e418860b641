"""Makes work pending again when `git reset` has undone the commit that used it up."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise

from turnkeep.git import overlap
from turnkeep.git.checkpoints import links
from turnkeep.git.hooks.plans import SessionLink, WrittenCheckpoint
from turnkeep.git.overlap import Changes, followed_by
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, SessionState, work_tree_of

_MOST_MOVES = 50
_MOST_COMMITS = 200


@dataclass
class Undone:
    ids: set[str] = field(default_factory=set)
    """The checkpoints of the undone commits, if this clone has a record of their work."""
    work: dict[str, SessionLink] = field(default_factory=dict)
    """By session key: what those commits used up, and is still staged, stashed or on disk."""

    def added_to(self, key: str, state: SessionState) -> SessionState:
        if not (link := self.work.get(key)):
            return state
        pending = followed_by(link.state.pending, state.pending)
        return replace(
            state,
            pending={path: work for path, work in pending.items() if work.before != work.after},
            transcript_start=min(state.transcript_start, link.start),
        )


def undone(repo: Repo, staged: Changes) -> Undone:
    """What the resets since the last commit have undone. Nothing is changed."""
    found = Undone()
    for checkpoint in _undone_ids(repo):
        if not (written := WrittenCheckpoint.read(repo, checkpoint)):
            continue
        for key, work in written.work.items():
            state = None
            with suppress(GitError):  # Matching reports a damaged state.
                state = SessionFiles(repo, key).read()
            same = state and state.created_at == written.created[key]
            if state and same and state.git_dir == work_tree_of(repo):
                found.ids.add(checkpoint)
                first = SessionLink(replace(state, pending={}), written.starts[key])
                link = found.work.setdefault(key, first)
                link.state.pending = followed_by(link.state.pending, work)
    for key, link in list(found.work.items()):
        work = link.state.pending
        kept = overlap.in_work_tree(repo, work).union(
            overlap.included(repo, work, staged),
            overlap.included(repo, work, overlap.stashed(repo)),
            overlap.moved(repo, work, staged).values(),
        )
        link.state.pending = {path: work[path] for path in kept}
        if not kept:
            del found.work[key]
    return found


def make_pending(repo: Repo, found: Undone) -> None:
    for key in found.work:
        files = SessionFiles(repo, key)
        with files.lock(5):
            if state := files.read():
                files.write(found.added_to(key, state))


def _undone_ids(repo: Repo) -> list[str]:
    """Oldest first."""
    if not (repo.home / "written").exists():
        return []
    log = "log", "--no-show-signature"
    reflog = repo.maybe(*log, "-g", f"-{_MOST_MOVES}", "--format=%H %gs", "HEAD", "--") or ""
    tips = []
    for move, earlier in pairwise(reflog.split("\n")):
        action = move.partition(" ")[2]
        if action.startswith("commit"):
            break
        if action.startswith("reset: "):
            tips.append(earlier.partition(" ")[0])
    if not tips:
        return []
    options = f"-{_MOST_COMMITS}", "--topo-order", "--reverse", "-z", "--format=%H %B"
    rows = repo.text(*log, *options, *tips, "^HEAD", "--").split("\0")[:-1]
    by_hand, ids = links.made_by_hand(repo) if rows else {}, []
    for commit, _, message in (row.partition(" ") for row in rows):
        ids += [*links.in_message(message), *by_hand.get(commit, ())]
    return ids
