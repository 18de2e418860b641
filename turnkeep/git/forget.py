"""Removes a checkpoint from this clone, and keeps it from coming back."""

import io
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from turnkeep.core.errors import NotFound
from turnkeep.git.checkpoints import branch, exchange, forgotten, links
from turnkeep.git.checkpoints.branch import LAYOUTS
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, locked

_RECORDS = "stamps", "unused", "written"
_DRAFT = "refs/turnkeep/forgetting"
_SESSION_FILE = re.compile(r"^\S+ blob (\w+)\t(\w\w)/(\w{10})/\d+/metadata\.json$", re.MULTILINE)


@dataclass
class Traces:
    """Where a checkpoint, or the text in it, is."""

    checkpoint: str
    refs: list[str]
    """The refs that have it in their history."""
    sessions: list[tuple[str, str]]
    """The app and the id of each of its sessions."""
    others: list[str]
    """The other checkpoints of those sessions."""
    copies: list[Path]
    """The folders with those sessions' unredacted transcripts."""


def traces_of(repo: Repo, checkpoint: str) -> Traces:
    if not branch.is_id(checkpoint):
        raise NotFound(
            f"{checkpoint!r:.60} is not a checkpoint id, which is 12 lowercase hex digits. "
            "See a commit's with: turnkeep git explain COMMIT"
        )
    refs = _refs_with(repo, checkpoint)
    recorded = any(path.exists() for path in _records(repo, checkpoint))
    known = refs or recorded or checkpoint in forgotten.ids(repo)
    if not (known or checkpoint in links.ids_named_by(repo, ["--all"])):
        raise NotFound(
            f"There is no checkpoint {checkpoint} in this clone. "
            "See a commit's with: turnkeep git explain COMMIT"
        )
    stored = _sessions(repo)
    own = {session for each, session in stored if each == checkpoint}
    others = {each for each, session in stored if session in own} - forgotten.ids(repo)
    copies = []
    for files in SessionFiles.all(repo):
        with suppress(GitError):
            if (state := files.read()) and state.created_at in {at for _, _, at in own}:
                copies.append(files.folder)
    sessions = sorted({(app, session) for app, session, _ in own})
    return Traces(checkpoint, refs, sessions, sorted(others - {checkpoint}), copies)


def forget(repo: Repo, checkpoint: str) -> None:
    """Safe to run again, which finishes an interrupted run and cleans what was fetched since."""
    with locked(repo.home / "stamps.lock", 30), branch.writing(repo):
        refs = _refs_with(repo, checkpoint)
        work_trees = repo.text("worktree", "list", "--porcelain").splitlines()
        if busy := [ref for ref in refs if f"branch {ref}" in work_trees]:
            raise GitError(f"{busy[0]} is checked out. Switch to another branch, then try again.")
        forgotten.add(repo, checkpoint)
        for path in _records(repo, checkpoint):
            path.unlink(missing_ok=True)
        for ref in refs:
            _rewrite(repo, ref, checkpoint)


def _records(repo: Repo, checkpoint: str) -> list[Path]:
    return [repo.home / folder / f"{checkpoint}.json" for folder in _RECORDS]


def _refs_with(repo: Repo, checkpoint: str) -> list[str]:
    patterns = [
        p for each in LAYOUTS.values() for p in (each.ref, f"refs/remotes/**/{each.branch}")
    ]
    scratch = "refs/turnkeep/fetched*", "refs/turnkeep/outgoing*"
    refs = repo.text("for-each-ref", "--format=%(refname)", *patterns, *scratch).splitlines()
    return [ref for ref in refs if checkpoint in exchange.ids_in_history(repo, ref)]


def _sessions(repo: Repo) -> set[tuple[str, tuple[str, str, str]]]:
    """Each checkpoint's id, with the app, id and creation time of a session in it."""
    listed = "\n".join(repo.text("ls-tree", "-r", tip) for tip in branch.tips(repo))
    rows, found = _SESSION_FILE.findall(listed), set()
    for (_, start, rest), data in zip(rows, repo.objects([row[0] for row in rows]), strict=True):
        with suppress(ValueError, AttributeError, RecursionError):
            said = json.loads(data or b"")
            app, session, at = (
                str(said.get(key, "")) for key in ("app", "session_id", "created_at")
            )
            found.add((start + rest, (app, session, at)))
    return found


def _rewrite(repo: Repo, ref: str, checkpoint: str) -> None:
    """Write the ref's history again without the checkpoint's folder."""
    old = repo.text("rev-parse", ref)
    its_file = re.compile(rb'M \d+ \w+ "?%b/' % branch.folder_of(checkpoint).encode())
    exported = io.BytesIO(repo.run("fast-export", "--no-data", "--reencode=no", ref))
    kept = []
    for line in exported:
        word, _, rest = line.partition(b" ")
        if word == b"data":
            kept += [line, exported.read(int(rest))]
        elif word in (b"commit", b"reset"):
            kept.append(b"%b %b\n" % (word, _DRAFT.encode()))
        elif not its_file.match(line):
            kept.append(line)
    try:
        repo.run("fast-import", "--quiet", "--force", data=b"".join(kept))
        repo.run("update-ref", ref, _DRAFT, old)
    finally:
        repo.run("update-ref", "-d", _DRAFT)
    # The reflog would keep the old history from ever being pruned. Not every ref has one.
    repo.maybe("reflog", "expire", "--expire=all", ref)
