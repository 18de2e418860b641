"""What the next commit would link, and why, as plain data. Nothing is changed."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from turnkeep.git import mending, overlap
from turnkeep.git.hooks import installer, linker, matching, plans, resets
from turnkeep.git.hooks.plans import SessionLink
from turnkeep.git.mending import LostLink
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, SessionState, work_tree_of

Place = Literal["staged", "unstaged", "absent"]


@dataclass
class SessionStatus:
    session: str
    app: str
    phase: str
    reason: Literal["running", "lines"] | None
    """Why a commit of what is staged belongs to the session. None if it does not."""
    files: dict[str, Place]
    """Where the session's uncommitted lines are, by path."""


@dataclass
class Status:
    hooks: Literal["installed", "outdated", "displaced", "disabled"]
    links: list[str]
    """The sessions that a commit of what is staged would link."""
    sessions: list[SessionStatus]
    lost: list[LostLink]
    warnings: list[str]


def status(repo: Repo) -> Status:
    changes = overlap.staged(repo, repo.resolve("HEAD"), None)
    undone = resets.undone(repo, changes)
    links, failures = matching.sessions_for(repo, changes, undone)
    found = Status("installed", [], [], [], [str(each) for each in failures])
    if not installer.is_enabled(repo):
        found.hooks = "disabled"
    elif installer.missing(repo):
        found.hooks = "displaced" if installer.displaced(repo) else "outdated"
    states = []
    for files in SessionFiles.all(repo):
        with suppress(GitError):  # It is among the failures.
            if not (state := files.read()):
                continue
            state, link = undone.added_to(files.key, state), links.get(files.key)
            if link or (state.pending and state.git_dir == work_tree_of(repo)):
                states.append(state)
                found.sessions.append(_session(files, state, link))
    found.lost = mending.lost_links(repo, states)
    if linker.is_replaying(repo):
        found.warnings.append("Git is merging or replaying commits, which links nothing new.")
    elif found.hooks in ("installed", "outdated"):
        found.links = [link.state.session_id for link in links.values()]
    if plans.saved_paths(repo):
        found.warnings.append(
            "A commit is in progress, was aborted, or still lacks its checkpoint. "
            "To settle it, run: turnkeep git doctor"
        )
    return found


def _session(files: SessionFiles, state: SessionState, link: SessionLink | None) -> SessionStatus:
    pending = {} if link and link.elsewhere else state.pending
    present = overlap.in_work_tree(files.repo, pending)
    places: dict[str, Place] = {p: "unstaged" if p in present else "absent" for p in pending}
    found = SessionStatus(state.session_id, state.app, state.phase, None, places)
    if link:
        found.reason = "running" if state.phase == "active" and files.is_executing() else "lines"
        for old in link.moved.values():
            places.pop(old, None)
        places.update(dict.fromkeys(link.state.pending, "staged"))
    found.files = dict(sorted(places.items()))
    return found
