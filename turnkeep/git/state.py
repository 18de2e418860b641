"""Each session's state on disk in a repository. Workers write it; hooks read and trim it.

sessions/<key>/state.json    a `SessionState`
sessions/<key>/full.jsonl    the transcript, unredacted, in turnkeep's export format
sessions/<key>/state.lock    held to change either
sessions/<key>/live.lock     shared by each tool call that is executing
sessions/<key>/work-trees    the linked work trees that were made during its calls
linkable/<key>               exists while a commit could link the session, so that a hook's
                             shell script can tell that it has nothing to do
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from turnkeep.git.repo import GitError, Repo

Phase = Literal["active", "idle", "ended"]


@dataclass
class FileChange:
    """The agent's uncommitted work on one file. A blob id of None means no such file."""

    before: str | None
    after: str | None


@dataclass
class SessionState:
    session_id: str
    app: str
    git_dir: str
    """Its work tree's git directory, relative to the common one. Only commits there can link it."""
    created_at: str
    v: int = 1
    phase: Phase = "idle"
    turn: str | None = None
    pending: dict[str, FileChange] = field(default_factory=dict)
    """The agent's uncommitted changes, by path from the work tree's root."""
    created: list[str] = field(default_factory=list)
    """The paths that the agent created and has not deleted, committed or not."""
    entries: int = 0
    """Lines of the transcript."""
    transcript_start: int = 0
    """Lines that earlier commits' checkpoints already cover."""
    approvals: list[dict[str, Any]] = field(default_factory=list)
    """Each decision: ask, turn, tool, args, verdict, by, at, and `rev`, the reply that it is about."""
    unfinished: list[str] = field(default_factory=list)
    """Ids of checkpoints made in mid-turn, to complete when the turn ends."""


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    draft.write_bytes(data)
    draft.replace(path)


@contextmanager
def locked(path: Path, timeout: float, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Hold a file lock, waiting up to `timeout` seconds. It is released if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout
    with path.open("ab") as file:
        while True:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise LockTimeout(f"{path} is locked by another process. Try again.") from None
                time.sleep(0.005)
        yield


class LockTimeout(GitError):
    """A lock was not free in time."""


class SessionFiles:
    def __init__(self, repo: Repo, key: str) -> None:
        self.repo = repo
        self.key = key
        self.folder = repo.home / "sessions" / key
        self.transcript = self.folder / "full.jsonl"
        self._state = self.folder / "state.json"
        self._linkable = repo.home / "linkable" / key

    @classmethod
    def of(cls, repo: Repo, app: str, session: str) -> "SessionFiles":
        import hashlib  # slow to load, and hooks never need it here

        name = json.dumps([app, session, work_tree_of(repo)]).encode()
        return cls(repo, hashlib.sha256(name).hexdigest()[:24])

    @classmethod
    def all(cls, repo: Repo, *, linkable: bool = False) -> list["SessionFiles"]:
        folder = repo.home / ("linkable" if linkable else "sessions")
        return [cls(repo, path.name) for path in sorted(folder.glob("[0-9a-f]*"))]

    def read(self) -> SessionState | None:
        try:
            found = json.loads(self._state.read_bytes())
            found["pending"] = {path: FileChange(**each) for path, each in found["pending"].items()}
            known = {each.name for each in fields(SessionState)}
            return SessionState(**{name: found[name] for name in found.keys() & known})
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            raise GitError(f"{self._state} is damaged. Run: turnkeep git doctor") from None

    @contextmanager
    def lock(self, timeout: float = 30) -> Iterator[None]:
        """Lock the state. Hold the lock, briefly, from `read` to `write`."""
        with locked(self.folder / "state.lock", timeout):
            yield

    def write(self, state: SessionState) -> None:
        linkable = state.phase == "active" or bool(state.pending)
        if linkable and not self._linkable.exists():
            write_atomically(self._linkable, b"")
        write_atomically(self._state, json.dumps(asdict(state)).encode())
        if not linkable:
            self._linkable.unlink(missing_ok=True)

    @contextmanager
    def executing(self) -> Iterator[None]:
        with locked(self.folder / "live.lock", 30, fcntl.LOCK_SH):
            before = _work_trees(self.repo)
            try:
                yield
            finally:
                if made := _work_trees(self.repo) - before:
                    with (self.folder / "work-trees").open("a") as file:
                        file.writelines(f"{each}\n" for each in made)

    def made(self, work_tree: Repo) -> bool:
        """Whether a linked work tree was made during one of the session's finished calls."""
        try:
            return _identity(work_tree.git_dir) in (self.folder / "work-trees").read_text().split()
        except OSError:
            return False

    def is_executing(self) -> bool:
        """Whether one of the session's tool calls is running now, in a process that is alive."""
        if not (self.folder / "live.lock").exists():
            return False
        # Probe under the state lock, so that one hook does not mistake another's probe for a tool.
        with self.lock(2):
            try:
                with locked(self.folder / "live.lock", 0):
                    return False
            except LockTimeout:
                return True


def _identity(git_dir: Path) -> str:
    """Git reuses a removed work tree's name, but writes this file only once for each."""
    found = (git_dir / "commondir").stat()
    return f"{found.st_ino}-{found.st_mtime_ns}"


def _work_trees(repo: Repo) -> set[str]:
    found = set()
    for git_dir in repo.common_dir.glob("worktrees/*"):
        with suppress(OSError):
            found.add(_identity(git_dir))
    return found


def work_tree_of(repo: Repo) -> str:
    return os.path.relpath(repo.git_dir, repo.common_dir)
