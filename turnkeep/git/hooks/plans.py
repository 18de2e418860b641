"""Checkpoint plans: what prepare-commit-msg decided, kept until the checkpoint is written.

stamps/<id>.json     a `CheckpointPlan`, saved before its trailer is added
stamps/<key>.turn    marks a session whose mid-turn checkpoints need completing
stamps/warning       a warning for post-commit to print
unused/<id>.json     the plan of an aborted commit, whose message may be used again
written/<id>.json    a `WrittenCheckpoint`

Any file in stamps/ makes the next post-commit hook call `finish`. The dataclasses' field names are
the keys of these JSON files.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from turnkeep.git import overlap
from turnkeep.git.checkpoints import folders
from turnkeep.git.checkpoints.folders import Part
from turnkeep.git.hooks.invocation import is_running
from turnkeep.git.overlap import Changes, followed_by
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import (
    FileChange,
    LockTimeout,
    SessionFiles,
    SessionState,
    locked,
    write_atomically,
)

_PARSE_ERRORS = (ValueError, TypeError, KeyError, AttributeError)


def _file_changes(found: dict[str, Any]) -> Changes:
    return {name: FileChange(**each) for name, each in found.items()}


@dataclass
class SessionLink:
    state: SessionState
    """As it was when the plan was made. `pending` has only the work that the commit contains."""
    start: int
    """Lines of the transcript that earlier checkpoints cover."""
    earlier: dict[str, int] = field(default_factory=dict)
    """The agent's lines, by path, in the commit that this one amends."""
    moved: dict[str, str] = field(default_factory=dict)
    """The path at which the agent wrote each file that the commit has under another."""
    elsewhere: bool = False
    """The commit is in a work tree that the session made, where it has no pending work."""


@dataclass
class CheckpointPlan:
    id: str
    trailer: str
    branch: str
    head: str | None
    pid: int
    """The process id of `git commit`. While it runs, the commit may still be made."""
    changes: Changes
    links: dict[str, SessionLink]
    """By the session's key."""
    carriers: list[str] = field(default_factory=list)
    """The commits that already had the trailer, before this amend or after a reset."""
    blank: list[str] = field(default_factory=list)
    """The words of the commit template. Git refuses a message that is only these."""
    amends: bool = False
    """The commit will also hold the changes of the one that it replaces."""

    def path(self, repo: Repo, folder: str = "stamps") -> Path:
        return repo.home / folder / f"{self.id}.json"

    def save(self, repo: Repo) -> None:
        write_atomically(self.path(repo), json.dumps(asdict(self)).encode())

    @classmethod
    def read(cls, path: Path) -> "CheckpointPlan | None":
        try:
            found = json.loads(path.read_bytes())
            for key, link in found["links"].items():
                state = SessionState(
                    **link["state"] | {"pending": _file_changes(link["state"]["pending"])}
                )
                found["links"][key] = SessionLink(**link | {"state": state})
            return cls(**found | {"changes": _file_changes(found["changes"])})
        except FileNotFoundError:
            return None
        except _PARSE_ERRORS:
            raise GitError(f"{path} is damaged. Run: turnkeep git doctor") from None


@dataclass
class WrittenCheckpoint:
    """The data needed to rewrite a checkpoint, after an amend or at the end of a turn."""

    branch: str
    authored: str
    changed: dict[str, int]
    starts: dict[str, int]
    agent: dict[str, dict[str, int]]
    """The number of lines that the agent wrote, by session key and then by path."""
    created: dict[str, str] = field(default_factory=dict)
    """`created_at` by session key, to distinguish a later session that reuses the id."""
    work: dict[str, Changes] = field(default_factory=dict)
    """The work that the commit used up, by session key. A reset makes it pending again."""

    @classmethod
    def read(cls, repo: Repo, checkpoint: str) -> "WrittenCheckpoint | None":
        try:
            found = json.loads((repo.home / "written" / f"{checkpoint}.json").read_bytes())
            work = {key: _file_changes(each) for key, each in found.get("work", {}).items()}
            return cls(**found | {"work": work})
        except (FileNotFoundError, *_PARSE_ERRORS):
            return None

    def save(self, repo: Repo, checkpoint: str) -> None:
        path = repo.home / "written" / f"{checkpoint}.json"
        write_atomically(path, json.dumps(asdict(self)).encode())

    def part(self, key: str, state: SessionState, transcript: bytes) -> Part:
        agent = self.agent[key]
        lines = {
            path: {"agent": min(agent.get(path, 0), changed), "changed": changed}
            for path, changed in self.changed.items()
        }
        return Part(state, transcript, sorted(agent), self.starts[key], lines)


def saved_paths(repo: Repo) -> list[Path]:
    return sorted((repo.home / "stamps").glob("[0-9a-f]*.json"))


def commits_with(
    repo: Repo, trailer: str, checkpoint: str, *revisions: str
) -> list[tuple[str, str]]:
    """The hash and author time of each commit in `revisions` that has the id as a trailer."""
    log_format = f"--format=%H %at %(trailers:key={trailer},valueonly,separator=%x20)"
    options = "--no-show-signature", "--fixed-strings", f"--grep={checkpoint}"
    rows = map(str.split, repo.text("log", log_format, *options, *revisions, "--").splitlines())
    return [(row[0], row[1]) for row in rows if checkpoint in row[2:]]


def find_commits(repo: Repo, plan: CheckpointPlan) -> list[tuple[str, str]]:
    """The commits that have the plan's trailer, in any ref or reflog, except ancestors of its HEAD."""
    older = [f"^{plan.head}"] if plan.head else []
    return commits_with(
        repo, plan.trailer, plan.id, "--ignore-missing", "--all", "--reflog", *older
    )


def finish(repo: Repo, files: SessionFiles | None = None, *, committer: int = 0) -> list[str]:
    """Write each checkpoint that is due, and return their ids.

    `files` is a session whose turn may have ended. `committer` is the process that has just made a
    commit. One failure does not hold up the rest: it is raised at the end, and tried again later.
    """
    folder = repo.home / "stamps"
    if files and (state := files.read()) and state.unfinished:
        _mark_due(files)
    done: list[str] = []
    failures: list[GitError] = []

    def attempt(step: Callable[[], list[str]]) -> None:
        try:
            done.extend(step())
        except GitError as error:
            failures.append(error)

    with locked(repo.home / "stamps.lock", 30 if files else 5):
        for path in saved_paths(repo):
            # A worker may be in a container, from where the committer's process cannot be seen.
            attempt(partial(_apply_plan, repo, path, committer, may_abandon=files is None))
        for path in folder.glob("[0-9a-f]*.turn"):
            attempt(partial(_complete_unfinished, SessionFiles(repo, path.stem), path))
    if failures:
        raise failures[0]
    return list(dict.fromkeys(done))


def _mark_due(files: SessionFiles) -> None:
    write_atomically(files.repo.home / "stamps" / f"{files.key}.turn", b"")


def _apply_plan(repo: Repo, path: Path, committer: int, *, may_abandon: bool) -> list[str]:
    """Write a plan's checkpoint if its commit exists. Move it to unused/ if that was aborted."""
    if not (plan := CheckpointPlan.read(path)):
        return []
    just_made = bool(committer) and plan.pid == committer
    # Check before searching, or a commit that lands during the search would seem aborted.
    still_committing = not just_made and bool(plan.pid) and is_running(plan.pid)
    found = commits_with(repo, plan.trailer, plan.id, "--no-walk", "HEAD") if just_made else []
    found = found or [each for each in find_commits(repo, plan) if each[0] not in plan.carriers]
    if found:
        write(repo, plan, *found[-1])
        path.unlink(missing_ok=True)
        return [plan.id]
    if just_made:
        # The author deleted the trailer. The work is committed, so it must not link the next one.
        for key in plan.links:
            _trim_pending(SessionFiles(repo, key), plan, None)
        path.unlink(missing_ok=True)
    elif may_abandon and not still_committing and (plan.pid or not committer):
        unused = plan.path(repo, "unused")
        unused.parent.mkdir(exist_ok=True)
        path.replace(unused)
    return []


def _read(files: SessionFiles) -> tuple[SessionState | None, bytes]:
    with files.lock(5):
        transcript = files.transcript.read_bytes() if files.transcript.exists() else b""
        try:
            return files.read(), transcript
        except GitError:
            return None, transcript


def write(
    repo: Repo, plan: CheckpointPlan, commit: str, authored: str, *, counted: bool = True
) -> None:
    """Store the plan's checkpoint, and use up its work. `counted` adds the agent's share."""
    written = WrittenCheckpoint.read(repo, plan.id) or WrittenCheckpoint(
        plan.branch, authored, {}, {}, {}
    )
    written.changed = overlap.changed_lines(repo, commit) if counted else {}
    parts = {}
    for key, link in plan.links.items():
        work = link.state.pending
        partly = {path for path in work if plan.amends or work[path] != plan.changes[path]}
        blobs = overlap.Blobs(repo, (each[p] for p in partly for each in (work, plan.changes)))
        agent = dict(link.earlier)
        for path, change in work.items():
            count = written.changed.get(path, 0)
            if path in partly:
                made = plan.changes[path]
                if path in link.moved:
                    made = FileChange(change.before, made.after)
                count = blobs.edit(made).shared(blobs.edit(change))
            agent[path] = agent.get(path, 0) + count
        written.agent[key], written.starts[key] = agent, link.start
        if not link.elsewhere:
            written.work[key] = followed_by(written.work.get(key, {}), work)
        written.created[key] = link.state.created_at
        state, transcript = _read(SessionFiles(repo, key))
        parts[key] = written.part(key, state or link.state, transcript)
    folders.store(repo, plan.id, written.branch, list(parts.values()))
    written.save(repo, plan.id)
    for key, part in parts.items():
        _trim_pending(SessionFiles(repo, key), plan, part.state)


def _trim_pending(files: SessionFiles, plan: CheckpointPlan, stored: SessionState | None) -> None:
    """Remove the committed changes from the session's pending work."""
    try:
        with files.lock(5):
            if not (state := files.read()):
                return
            link = plan.links[files.key]
            for new, old in link.moved.items():
                if old in state.pending:
                    state.pending.setdefault(new, state.pending.pop(old))
            taken = {path: plan.changes[path] for path in link.state.pending if not link.elsewhere}
            state.pending = overlap.left_over(files.repo, state.pending, taken)
            if stored and stored.phase == "active" and plan.id not in state.unfinished:
                state.unfinished.append(plan.id)
                if state.phase != "active":  # The turn ended while this was being written.
                    _mark_due(files)
            # Work that is carried forward still needs the part of the transcript that made it.
            if stored and stored.phase != "active" and not state.pending:
                state.transcript_start = stored.entries
            files.write(state)
    except LockTimeout:
        raise
    except GitError:
        return  # Damaged: there is nothing to trim, and the checkpoint does not depend on it.


def _complete_unfinished(files: SessionFiles, due: Path) -> list[str]:
    state, transcript = _read(files)
    done = []
    if state and state.phase != "active" and state.unfinished:
        for checkpoint in state.unfinished:
            written = WrittenCheckpoint.read(files.repo, checkpoint)
            if written and files.key in written.agent:
                part = written.part(files.key, state, transcript)
                folders.store(files.repo, checkpoint, written.branch, [part])
                done.append(checkpoint)
        with files.lock(5):
            if now := files.read():
                now.unfinished = [each for each in now.unfinished if each not in state.unfinished]
                if not now.pending:
                    now.transcript_start = state.entries
                files.write(now)
    due.unlink(missing_ok=True)
    return done
