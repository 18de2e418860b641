"""Checks a repository's link to its sessions, and repairs what can be repaired."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from turnkeep.git.checkpoints import branch, forgotten
from turnkeep.git.hooks import installer, plans
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles
from turnkeep.git.status import status

_RECENT = 200


@dataclass(frozen=True)
class Finding:
    ok: bool
    """False if a person still has something to do."""
    text: str


def doctor(repo: Repo) -> list[Finding]:
    findings: list[Finding] = []
    for check in (_hooks, _states, _plans, _checkpoints, _trailers):
        try:
            findings.extend(check(repo))
        except (GitError, OSError) as error:
            findings.append(Finding(False, str(error)))
    return findings


def _hooks(repo: Repo) -> Iterator[Finding]:
    if not installer.is_enabled(repo):
        yield Finding(False, "The hooks are not installed. Run: turnkeep git enable")
    elif missing := installer.missing(repo):
        installer.install(repo)
        yield Finding(True, f"Installed these hooks again: {', '.join(missing)}.")
        for lost in status(repo).lost:
            yield Finding(True, f"A commit was made without them. To link it, run: {lost.command}")
    else:
        yield Finding(True, "The hooks are installed.")


def _quarantine(repo: Repo, path: Path) -> Finding:
    kept = repo.home / "damaged" / f"{path.parent.name}-{os.urandom(3).hex()}-{path.name}"
    kept.parent.mkdir(exist_ok=True)
    path.rename(kept)
    return Finding(True, f"Moved the damaged {path} to {kept}.")


def _states(repo: Repo) -> Iterator[Finding]:
    for key in sorted({e.key for on in (False, True) for e in SessionFiles.all(repo, linkable=on)}):
        files = SessionFiles(repo, key)
        with files.lock():
            try:
                state = files.read()
            except GitError:
                state = None
                yield _quarantine(repo, files.folder / "state.json")
            if state:
                files.write(state)  # Creates or removes its marker in linkable/.
            else:
                (repo.home / "linkable" / key).unlink(missing_ok=True)


def _plans(repo: Repo) -> Iterator[Finding]:
    (repo.home / "stamps" / "warning").unlink(missing_ok=True)
    for path in plans.saved_paths(repo):
        try:
            plans.CheckpointPlan.read(path)
        except GitError:
            yield _quarantine(repo, path)


def _checkpoints(repo: Repo) -> Iterator[Finding]:
    if not repo.home.exists():
        return
    done = plans.finish(repo)
    for files in SessionFiles.all(repo):
        if (state := files.read()) and state.unfinished:
            done += plans.finish(repo, files)
    for checkpoint in dict.fromkeys(done):
        yield Finding(True, f"Completed checkpoint {checkpoint}.")


def _trailers(repo: Repo) -> Iterator[Finding]:
    if not repo.resolve("HEAD"):
        return
    log_format = (
        f"--format=%h %(trailers:key={branch.layout_of(repo).trailer},valueonly,separator=%x20)"
    )
    rows = repo.text(
        "log", f"-{_RECENT}", "--no-show-signature", log_format, "HEAD", "--"
    ).splitlines()
    gone = forgotten.ids(repo)
    for checkpoint in sorted(gone.intersection(" ".join(rows).split())):
        yield Finding(True, f"Checkpoint {checkpoint} was forgotten.")
    lost = [
        commit
        for commit, *ids in map(str.split, rows)
        if any(branch.is_id(each) and not branch.exists(repo, each) for each in set(ids) - gone)
    ]
    if lost:
        yield Finding(
            False,
            f"This clone lacks the checkpoints of {', '.join(lost)}. "
            "If they were made in another, fetch its checkpoint branch.",
        )
    else:
        yield Finding(True, f"No checkpoint is missing from the last {len(rows)} commits.")
