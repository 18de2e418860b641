"""Finds commits whose link was lost, and links one without rewriting it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from turnkeep.core.errors import InvalidInput, NotFound
from turnkeep.git import overlap
from turnkeep.git.checkpoints import branch, links, lookup
from turnkeep.git.hooks import matching, plans
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, SessionState, locked, work_tree_of

_RECENT = 20


@dataclass
class LostLink:
    commit: str
    session: str
    app: str
    command: str


@dataclass
class Linked:
    commit: str
    session: str
    checkpoint: str
    new: bool
    """False if the commit was linked to the session already."""
    files: list[str]
    """Those in which the session's lines were found."""


def lost_links(repo: Repo, states: list[SessionState]) -> list[LostLink]:
    """The recent commits that name no checkpoint, but hold work that is still pending."""
    states = [state for state in states if state.pending]
    if not states or not repo.resolve("HEAD"):
        return []
    options = f"-{_RECENT}", "-z", "--no-merges", "--no-show-signature", "--format=%H %ct %B"
    by_hand, lost = links.made_by_hand(repo), []
    for row in filter(None, repo.text("log", *options, "HEAD", "--").split("\0")):
        commit, made, message = row.split(" ", 2)
        older = [
            s for s in states if datetime.fromisoformat(s.created_at).timestamp() < int(made) + 1
        ]
        if not older or commit in by_hand or links.in_message(message):
            continue
        changes = overlap.committed(repo, commit)
        lost += [
            LostLink(commit, state.session_id, state.app, matching.link_command(commit[:10], state))
            for state in older
            if matching.by_lines(repo, state, changes).state.pending
        ]
    return lost[::-1]


def link(repo: Repo, target: str, session: str, app: str | None = None) -> Linked:
    """Store the session as it is now, under a new id that the checkpoint branch gives the commit."""
    commit = lookup.commit_of(repo, target)
    files, state = _session(repo, session, app)
    if not files.transcript.exists():
        raise NotFound(f"Session {session!r:.80} has no transcript here yet. Run a turn first.")
    with locked(repo.home / "stamps.lock", 30):
        with suppress(NotFound):
            for checkpoint in lookup.checkpoints_of(repo, commit)[0]:
                for stored in checkpoint.sessions:
                    # The time tells sessions apart even if an id was redacted or reused.
                    if stored.metadata.get("created_at") == state.created_at:
                        touched = stored.metadata.get("files_touched") or []
                        return Linked(commit, session, checkpoint.id, False, touched)
        changes = overlap.committed(repo, commit)
        found = matching.by_lines(repo, state, changes)
        plan = plans.CheckpointPlan(
            id=os.urandom(6).hex(),
            trailer=branch.layout_of(repo).trailer,
            branch=repo.maybe("symbolic-ref", "--quiet", "--short", "HEAD") or "",
            head=None,
            pid=0,
            changes=changes,
            links={files.key: found},
        )
        if not found.state.pending:
            found.start = 0  # Any part of the session may be the one behind the commit.
        authored = repo.text("log", "-1", "--no-show-signature", "--format=%at", commit, "--")
        plans.write(repo, plan, commit, authored, counted=bool(found.state.pending))
        links.add(repo, plan.id, commit)
    return Linked(commit, session, plan.id, True, sorted(found.state.pending))


def _session(repo: Repo, session: str, app: str | None) -> tuple[SessionFiles, SessionState]:
    known = []
    for files in SessionFiles.all(repo):
        with suppress(GitError):  # Another session's damage is no obstacle.
            if state := files.read():
                known.append((files, state))
    named = [(f, s) for f, s in known if s.session_id == session and app in (None, s.app)]
    named = [(f, s) for f, s in named if s.git_dir == work_tree_of(repo)] or named
    if not named:
        newest = sorted((state for _, state in known), key=lambda s: s.created_at)[:-11:-1]
        names = ", ".join(f"{s.session_id!r} of app {s.app!r}" for s in newest)
        raise NotFound(
            f"Session {session!r:.80}{f' of app {app!r:.80}' if app else ''} has not worked in "
            "this clone. "
            + (f"These have: {names}." if names else "Run this in the clone where it worked.")
        )
    if len(apps := sorted({state.app for _, state in named})) > 1:
        raise InvalidInput(
            f"The apps {', '.join(map(repr, apps))} each have a session {session!r:.80}. "
            "Choose one with --app."
        )
    return max(named, key=lambda each: each[1].entries)
