"""Updates a session's state from a worker: its phase, its transcript, and the files it changed.

Each running tool call has a marker file under `calls/`, which it locks and touches as a heartbeat.
An unlocked marker was left by a worker that died, and its mtime says when.
"""

import fcntl
import hashlib
import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from turnkeep.git import overlap
from turnkeep.git.checkpoints import redaction
from turnkeep.git.repo import Repo
from turnkeep.git.state import (
    FileChange,
    LockTimeout,
    SessionFiles,
    SessionState,
    locked,
    work_tree_of,
    write_atomically,
)
from turnkeep.git.workspace import created, refs, snapshots, stashes
from turnkeep.git.workspace.points import Points
from turnkeep.git.workspace.snapshots import Change

_HEARTBEAT_SECONDS = 0.2
GRACE_SECONDS = 1.0
"""For this long after a dead call's last heartbeat, a file change still counts as the call's."""


@dataclass
class _OpenCall:
    point: int
    tree: str
    head: str | None
    folder: str
    started: float


class Tracker:
    """Tracks one session. Every method blocks. Only changes under `folder`, from the root, count."""

    def __init__(self, repo: Repo, app: str, session: str, folder: str = "") -> None:
        self.repo = repo
        self.files = SessionFiles.of(repo, app, session)
        self._app = app
        self._session = session
        self._folder = f"{folder.rstrip('/')}/" if folder not in ("", ".") else ""
        self._points = Points(self.files)
        self._calls = self.files.folder / "calls"

    @contextmanager
    def _state(self) -> Iterator[SessionState]:
        with self.files.lock():
            state = self.files.read() or SessionState(
                self._session, self._app, work_tree_of(self.repo), datetime.now(UTC).isoformat()
            )
            yield state
            self.files.write(state)

    def begin_turn(self, turn: str) -> None:
        refs.convert_trees(self.repo)
        self.recover()
        with self._state() as state:
            state.phase, state.turn = "active", turn

    def last_entry(self) -> dict[str, Any] | None:
        with suppress(IndexError, ValueError):
            return dict(json.loads(self._lines()[-1]))
        return None

    def _lines(self) -> list[bytes]:
        try:
            return self.files.transcript.read_bytes().splitlines()
        except FileNotFoundError:
            return []

    def extend(
        self, entries: Sequence[Mapping[str, Any]], approvals: Iterable[Mapping[str, Any]] = ()
    ) -> int:
        """Write each entry at its `rev` in the local transcript, and return the transcript's length.

        An entry that differs from the local one replaces it and all after it: the local copy may
        hold the end of a turn that Redis never accepted.
        """
        with self._state() as state:
            lines, changed = self._lines(), False
            for entry in entries:
                line = json.dumps(entry, ensure_ascii=False, separators=(",", ":")).encode()
                index = entry.get("rev", len(lines) + 1) - 1
                if lines[index : index + 1] != [line]:
                    if lines and not index:
                        _reset(state)
                    lines[index:], changed = [line], True
                    state.transcript_start = min(state.transcript_start, index)
            if changed:
                write_atomically(self.files.transcript, b"\n".join([*lines, b""]))
            state.entries = len(lines)
            state.transcript_start = min(state.transcript_start, len(lines))
            state.approvals += [dict(each) for each in approvals if each not in state.approvals]
        redaction.prepare(self.files)
        return len(lines)

    @contextmanager
    def call(self, key: str, checkpoint: str, label: str = "a tool call") -> Iterator[None]:
        """Wrap a tool call that has effects, and record the files that it changes."""
        with (
            locked(work_tree_lock(self.repo), 30, fcntl.LOCK_SH),
            self._call(key, checkpoint, label),
        ):
            yield

    @contextmanager
    def _call(self, key: str, checkpoint: str, label: str) -> Iterator[None]:
        self.recover()
        number, before = self._points.add(checkpoint, f"before {label}")
        stashed = stashes.listed(self.repo)
        # The suffix is random because a retry may overlap the attempt that it replaces.
        name = f"{hashlib.sha256(key.encode()).hexdigest()[:16]}-{os.urandom(4).hex()}"
        draft, marker = self._calls / f".{name}", self._calls / name
        with locked(draft, 0):
            # Use the file system's clock, as file times do: it is coarser than the process's.
            started = draft.stat().st_mtime
            call = _OpenCall(number, before.tree, before.head, self._folder, started)
            draft.write_text(json.dumps(asdict(call)))
            draft.replace(marker)
            with self.files.executing():
                try:
                    with _heartbeat(marker):
                        yield
                finally:
                    self._record(call, stashed=stashed)
                    marker.unlink(missing_ok=True)

    def recover(self) -> None:
        """Record the files of calls whose workers died."""
        for marker in sorted(self._calls.glob("[0-9a-f]*")):
            with suppress(LockTimeout, FileNotFoundError), locked(marker, 0):
                try:
                    call = _OpenCall(**json.loads(marker.read_bytes()))
                except (ValueError, TypeError):
                    call = None
                if call and self.repo.resolve(f"{call.tree}^{{tree}}"):
                    self._record(call, until=marker.stat().st_mtime + GRACE_SECONDS)
                marker.unlink()

    def _record(
        self, call: _OpenCall, until: float = float("inf"), stashed: set[str] | None = None
    ) -> None:
        repo, after = self.repo, snapshots.take(self.repo)
        changes = {
            path: change
            for path, change in snapshots.compare(repo, call.tree, after.tree).items()
            if path.startswith(call.folder)
            and repo.changed_at(path) <= until
            # A file that merely became ignored was not deleted.
            and (change.after or not (repo.root / path).is_file())
        }
        if not changes:
            return
        touched = sorted(changes)
        if stashed is not None:
            changes = stashes.written(repo, changes, stashed)
        ours = self._call_made_commits(call, after.head)
        with self._state() as state:
            # Read under the lock: a commit that lands later has its hook trim what is added here.
            head = repo.resolve("HEAD")
            uncommitted = snapshots.compare(repo, head, after.tree)
            committed = snapshots.compare(repo, call.head, head)
            made = set(state.created)
            for path, change in changes.items():
                _update_pending(repo, state, path, change, uncommitted.get(path), path in committed)
                # A file older than the call is not new: it was moved here, or is no longer ignored.
                new = not change.before and repo.changed_at(path) >= call.started
                if not change.after:
                    made.discard(path)
                elif new and (ours or path not in committed):
                    made.add(path)
            state.created = sorted(made)
            self._record_created(call, changes, made)
            self._points.set_changed(call.point, touched)
            pin_pending(self.files, state)

    def _record_created(self, call: _OpenCall, changes: dict[str, Change], made: set[str]) -> None:
        paths = [path for path, change in changes.items() if change.after and path in made]
        # Moving a file keeps its mtime.
        moved = {path for path in paths if _written_at(self.repo.root / path) < call.started}
        created.record(self.files, changes, paths, moved)

    def _call_made_commits(self, call: _OpenCall, head: str | None) -> bool:
        """Whether the call made any new commits itself. False after a pull or a branch switch."""
        if not head or head == call.head:
            return True
        span = f"{call.head}..{head}" if call.head else head
        lines = self.repo.text("rev-list", "--format=%at", span, "--").splitlines()[1::2]
        return bool(lines) and all(int(line) >= int(call.started) for line in lines)

    def end_turn(self, checkpoint: str | None = None, *, turn: str | None = None) -> None:
        """Mark the session idle, and complete the checkpoints that were made in mid-turn.

        `checkpoint` is the conversation's last. If `turn` is given, a later turn stays active.
        """
        self.recover()
        points = self._points.read()
        if checkpoint and points and points[-1].changed:
            self._points.add(checkpoint, "at the end of a turn")
        with self._state() as state:
            if turn not in (None, state.turn):
                return
            state.phase, state.turn = "idle", None
        self._finish()

    def close(self) -> None:
        """Mark a deleted session as ended. Its uncommitted work can still be linked.

        Its rewind points are dropped, because there is no conversation left to fork.
        """
        self.recover()
        with self._state() as state:
            state.phase, state.turn = "ended", None
            self._points.clear()
        self._finish()

    def _finish(self) -> None:
        if (state := self.files.read()) and state.unfinished:
            from turnkeep.git.hooks import plans

            plans.finish(self.repo, self.files)


def work_tree_lock(repo: Repo) -> Path:
    """Shared by the calls of all sessions in a work tree. A rewind holds it alone."""
    name = hashlib.sha256(os.fsencode(work_tree_of(repo))).hexdigest()[:16]
    return repo.home / "rewinds" / f"{name}.lock"


def pin_pending(files: SessionFiles, state: SessionState) -> None:
    blobs = {b for each in state.pending.values() for b in (each.before, each.after) if b}
    snapshots.pin_blobs(files.repo, f"{refs.ROOT}/pending/{files.key}", blobs)


def _reset(state: SessionState) -> None:
    """Forget the old session's work, because a new conversation has reused its id."""
    state.created_at = datetime.now(UTC).isoformat()
    state.pending, state.approvals, state.unfinished = {}, [], []


def _update_pending(
    repo: Repo,
    state: SessionState,
    path: str,
    change: Change,
    uncommitted: Change | None,
    was_committed: bool,
) -> None:
    earlier = state.pending.pop(path, None)
    if uncommitted:
        before = (
            uncommitted.before
            if was_committed
            else overlap.before_work(repo, earlier, change.before)
        )
        if before != change.after:
            state.pending[path] = FileChange(before, change.after)


def _written_at(path: Path) -> float:
    with suppress(OSError):
        return path.lstat().st_mtime
    return 0


@contextmanager
def _heartbeat(marker: Path) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        with suppress(OSError):
            while not done.wait(_HEARTBEAT_SECONDS):
                os.utime(marker)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        with suppress(OSError):
            os.utime(marker)
