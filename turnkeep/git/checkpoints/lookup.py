"""Finds the checkpoints of a commit or of a source line, on any clone."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnkeep.core.errors import InvalidInput, NotFound
from turnkeep.git.checkpoints import branch, folders, forgotten, links
from turnkeep.git.checkpoints.branch import Layout
from turnkeep.git.checkpoints.folders import StoredSession
from turnkeep.git.repo import GitError, Repo


@dataclass
class Checkpoint:
    id: str
    metadata: dict[str, Any]
    sessions: list[StoredSession]


def commit_of(repo: Repo, target: str) -> str:
    """`target` names a commit, or is FILE:LINE with the file's path from the current folder."""
    file, _, number = target.rpartition(":")
    if file and number.isdecimal():
        return _blamed(repo, file, int(number))
    if commit := repo.resolve(f"{target}^{{commit}}"):
        return commit
    raise NotFound(f"There is no commit {target!r:.80}. Give one from `git log`, or FILE:LINE.")


def _blamed(repo: Repo, file: str, number: int) -> str:
    path = os.path.relpath(Path(file).parent.resolve() / Path(file).name, repo.root)
    try:
        commit = repo.text("blame", "--porcelain", f"-L{number},{number}", "--", path).split()[0]
    except GitError as error:
        raise InvalidInput(f"{error}. Give a committed file and one of its lines.") from None
    if not commit.strip("0"):
        raise NotFound(f"Line {number} of {file} is not committed. Commit it, then ask again.")
    return commit


def checkpoints_of(repo: Repo, commit: str) -> tuple[list[Checkpoint], list[str]]:
    """The commit's checkpoints in this clone (at least one), and advice on fetching the rest."""
    trailers = links.of_commit(repo, commit)
    if not trailers:
        raise NotFound(
            f"Commit {commit[:10]} is linked to no session. "
            "List those that are: git log --grep=-Checkpoint:\n"
            "If a link was lost, find out why with: turnkeep git status"
        )
    tips = branch.tips(repo)
    found, missing = [], []
    for checkpoint_id, layout in trailers.items():
        if checkpoint_id in forgotten.ids(repo):
            missing.append(f"Checkpoint {checkpoint_id} was forgotten, with: turnkeep git forget")
        elif copies := [copy for tip in tips if (copy := folders.read(repo, tip, checkpoint_id))]:
            # A copy that was pushed in mid-turn may have been completed elsewhere.
            fullest = max(copies, key=lambda copy: sum(len(each.transcript) for each in copy[1]))
            found.append(Checkpoint(checkpoint_id, *fullest))
        else:
            missing.append(_fetch_advice(repo, layout, checkpoint_id))
    if not found:
        raise NotFound("\n".join(missing))
    return found, missing


def _fetch_advice(repo: Repo, layout: Layout, checkpoint_id: str) -> str:
    remotes = repo.text("remote").split()
    usual = "origin" if "origin" in remotes else next(iter(remotes), "REMOTE")
    remote = repo.maybe("config", "--get", "turnkeep.remote") or usual
    refspec = f"{layout.branch}:refs/remotes/{remote}/{layout.branch}"
    fetch = shlex.join(["git", "fetch", remote, refspec])
    return (
        f"Checkpoint {checkpoint_id} is not in this clone. If its author pushed it, run: {fetch}\n"
        "If the commit was made here, run: turnkeep git doctor"
    )


def session_of(repo: Repo, commit: str, name: str | None = None) -> StoredSession:
    """A commit's session, checked to be resumable. `name` picks one of several."""
    found, _ = checkpoints_of(repo, commit)
    # A squashed commit may link several versions of one session. The longest wins.
    stored = sorted((s for each in found for s in each.sessions), key=lambda s: len(s.transcript))
    by_name = {str(each.metadata.get("session_id")): each for each in stored}
    if name is None and len(by_name) == 1:
        [name] = by_name
    if name is None or name not in by_name:
        raise InvalidInput(
            f"Commit {commit[:10]} holds these sessions: {', '.join(map(repr, sorted(by_name)))}. "
            "Choose one with --from."
        )
    session = by_name[name]
    if session.metadata.get("agent") != "turnkeep":
        raise GitError(
            f"Another program recorded session {name!r:.80}, so turnkeep cannot resume it. "
            "Read it with: turnkeep git explain"
        )
    if not session.intact:
        raise GitError(
            f"The transcript of session {name!r:.80} does not match its content hash, so nothing "
            "was loaded. Restore it from the checkpoint branch's history."
        )
    return session
