"""Finds the sessions that a commit of some changes would link. Nothing is changed."""

import json
import shlex
from contextlib import suppress
from dataclasses import replace

from turnkeep.git import overlap
from turnkeep.git.hooks.plans import SessionLink
from turnkeep.git.hooks.resets import Undone
from turnkeep.git.overlap import Changes
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, SessionState, work_tree_of

# A call touches its marker several times a second, so its worker died within this of the last.
_LAST_MOMENT_SECONDS = 1.0


def sessions_for(
    repo: Repo, changes: Changes, undone: Undone | None = None
) -> tuple[dict[str, SessionLink], list[GitError]]:
    """The links by session key, oldest session first, and what may have cost a session its link."""
    links, failures, undone = {}, [], undone or Undone()
    for key in sorted(
        {each.key for each in SessionFiles.all(repo, linkable=True)} | {*undone.work}
    ):
        try:
            if link := _link(SessionFiles(repo, key), changes, undone):
                links[key] = link
        except GitError as error:
            failures.append(error)
    return dict(sorted(links.items(), key=lambda each: each[1].state.created_at)), failures


def by_lines(repo: Repo, state: SessionState, changes: Changes) -> SessionLink:
    """A link whose pending work is what the changes hold of the session's. It may be none."""
    moved = overlap.moved(repo, state.pending, changes)
    work = overlap.included(repo, state.pending, changes)
    work |= {new: state.pending[old] for new, old in moved.items()}
    return SessionLink(replace(state, pending=work), state.transcript_start, moved=moved)


def link_command(commit: str, state: SessionState) -> str:
    return shlex.join(["turnkeep", "git", "link", commit, f"--session={state.session_id}"])


def _link(files: SessionFiles, changes: Changes, undone: Undone) -> SessionLink | None:
    repo = files.repo
    # Check before reading the state: a call records its files, then stops executing.
    executing = files.is_executing()
    if not (state := files.read()):
        return None
    live, calls = executing and state.phase == "active", _open_calls(files)
    since = min((started for started, _ in calls), default=0)
    if state.git_dir != work_tree_of(repo):
        # No snapshot covers that work tree, so all of the commit counts as the agent's.
        if live and (files.made(repo) or 0 < since <= _made_at(repo)):
            work = replace(state, pending=dict(changes))
            return SessionLink(work, state.transcript_start, elsewhere=True)
        return None
    link = by_lines(repo, undone.added_to(files.key, state), changes)
    if live:
        # No snapshot shows yet what the running calls have changed.
        link.state.pending |= {
            path: each for path, each in changes.items() if repo.changed_at(path) >= since
        }
    if live or link.state.pending:
        return link
    for path in changes if calls and not executing else ():
        at = repo.changed_at(path)
        if any(started <= at <= seen + _LAST_MOMENT_SECONDS for started, seen in calls):
            raise GitError(
                f"The worker of session {state.session_id!r} died in a call that may have changed "
                f"{path}, so the commit is not linked to it. If that is the agent's work, run "
                f"this after the commit: {link_command('HEAD', state)}"
            )
    return None


def _open_calls(files: SessionFiles) -> list[tuple[float, float]]:
    """When each call that is not yet recorded started, and when it was last seen running."""
    found = []
    for marker in (files.folder / "calls").glob("[0-9a-f]*"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            found.append(
                (float(json.loads(marker.read_bytes())["started"]), marker.stat().st_mtime)
            )
    return found


def _made_at(repo: Repo) -> float:
    """When a linked work tree was made. 0 for the main one."""
    try:
        return (repo.git_dir / "commondir").stat().st_mtime
    except OSError:
        return 0
