"""Rewind points: a session's newest snapshots, each with the conversation's checkpoint then."""

import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from turnkeep.git.state import SessionFiles, write_atomically
from turnkeep.git.workspace import refs, snapshots
from turnkeep.git.workspace.head import Head
from turnkeep.git.workspace.snapshots import Change, Snapshot

KEPT = 100


@dataclass
class Point:
    """Release 0.1.0 discards a list with unknown fields, so other facts go in the ref's commit."""

    number: int
    checkpoint: str
    tree: str
    at: str
    label: str
    changed: list[str] = field(default_factory=list)
    """What the agent changed between this point and the next."""


class Points:
    def __init__(self, files: SessionFiles) -> None:
        self._files = files
        self._path = files.folder / "points.json"
        self._refs = f"{refs.ROOT}/snapshots/{files.key}/"

    def read(self) -> list[Point]:
        """Oldest first. A damaged list starts afresh."""
        try:
            return [Point(**each) for each in json.loads(self._path.read_bytes())]
        except (FileNotFoundError, ValueError, TypeError):
            return []

    def add(self, checkpoint: str, label: str) -> tuple[int, Snapshot]:
        repo, at = self._files.repo, datetime.now(UTC).isoformat()
        snapshot = snapshots.take(repo)
        unfiltered = snapshots.unfiltered(repo, snapshot)
        with self._files.lock():
            points = self.read()
            number = points[-1].number + 1 if points else 0
            self._pin(number, at, snapshot, unfiltered)
            self._write([*points, Point(number, checkpoint, snapshot.tree, at, label)][-KEPT:])
        return number, snapshot

    def _ref(self, number: int) -> str:
        # Refs are reused in a ring, since deleting one locks all of the user's packed refs.
        return f"{self._refs}{number % KEPT}"

    def _pin(self, number: int, at: str, snapshot: Snapshot, unfiltered: dict[str, bytes]) -> None:
        """The ref's commit holds the snapshot. Its parent, if any, holds the unfiltered files."""
        ref, script = self._ref(number), []
        if unfiltered:
            script.append(refs.commit(ref, "turnkeep snapshot, before git's filters"))
            for path, content in unfiltered.items():
                script.append(refs.file(path, snapshot.hashed[path][0], content))
        facts = {"at": at, "commit": snapshot.head, "branch": snapshot.branch}
        script += [refs.commit(ref, "turnkeep snapshot", facts), refs.whole_tree(snapshot.tree)]
        refs.replace(self._files.repo, ref, b"".join(script))

    def details(self, point: Point) -> tuple[Head | None, dict[str, Change]]:
        """HEAD at the point, and its unfiltered files. Release 0.1.0 recorded neither."""
        repo, ref = self._files.repo, self._ref(point.number)
        facts = refs.facts_in(repo.maybe("cat-file", "commit", ref) or "")
        if facts.get("at") != point.at:
            return None, {}
        unfiltered = snapshots.compare(repo, None, repo.resolve(f"{ref}^"))
        return Head(facts["commit"], facts["branch"]), unfiltered

    def set_changed(self, number: int, changed: list[str]) -> None:
        """Record what the agent changed after a point. The caller must hold the session's lock."""
        points = self.read()
        for point in points:
            if point.number == number:
                point.changed = changed
        self._write(points)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
        refs.drop(self._files.repo, self._refs)

    def _write(self, points: list[Point]) -> None:
        write_atomically(self._path, json.dumps([asdict(point) for point in points]).encode())
