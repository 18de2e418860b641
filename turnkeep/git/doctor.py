"""Checks a repository's link to its sessions, and repairs what can be repaired."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from turnkeep.git.checkpoints import branch, exchange, forgotten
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
    lost = {
        commit: missing
        for commit, *ids in map(str.split, rows)
        if (
            missing := {
                e for e in set(ids) - gone if branch.is_id(e) and not branch.exists(repo, e)
            }
        )
    }
    if lost:
        yield Finding(
            False,
            f"This clone lacks the checkpoints of {', '.join(lost)}. "
            + _way_back(repo, set().union(*lost.values())),
        )
    else:
        yield Finding(True, f"No checkpoint is missing from the last {len(rows)} commits.")


def _way_back(repo: Repo, missing: set[str]) -> str:
    """Only advice: the branch may have been deleted on purpose."""
    if not (own := {each for each in missing if plans.WrittenCheckpoint.read(repo, each)}):
        return "If they were made in another, fetch its checkpoint branch."
    layout, gone = branch.layout_of(repo), forgotten.ids(repo)
    found = repo.maybe("fsck", "--connectivity-only", "--no-progress") or ""
    held = {}
    for tip in re.findall(r"(?m)^dangling commit (\w+)$", found):
        names = [f"{tip}:{branch.folder_of(each)}/metadata.json" for each in own]
        count = sum(map(bool, repo.objects(names)))
        if count and not gone & exchange.ids_in_history(repo, tip):
            held[tip[:12]] = count
    deleted = f"Some were made here, so {layout.branch} has been deleted or reset."
    if not held:
        return f"{deleted} Fetch it from a remote, or store them again with: turnkeep git link"
    tip = max(held, key=held.__getitem__)
    if repo.resolve(layout.ref):
        ref = f"refs/remotes/recovered/{layout.branch}"
        return f"{deleted} To read them again, run: git update-ref {ref} {tip}"
    return f"{deleted} To get it back, run: git branch {layout.branch} {tip}"
