"""What each rewind or undo replaced: the files, byte for byte, in a commit under a numbered ref.

The commit's message says what was put in their place, so an undo needs nothing else.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from turnkeep.git.repo import Repo
from turnkeep.git.state import work_tree_of, write_atomically
from turnkeep.git.workspace import refs, snapshots
from turnkeep.git.workspace.disk import File

_REFS = f"{refs.ROOT}/saved/"


@dataclass(frozen=True)
class Save:
    number: int
    at: str
    work_tree: str
    commit: str | None
    branch: str | None
    undoes: int | None
    """The save that an undo put back. None for a rewind."""
    written: dict[str, str | None]
    """The `digest` of what was put at each path."""
    bits: dict[str, int | None]
    """The permissions of each saved file."""
    session: str
    """The key of the session's files."""
    pending: dict[str, dict[str, Any]]
    """The session's pending work on these paths."""
    created: list[str]
    """Those of these paths that the agent had created."""

    @property
    def ref(self) -> str:
        return f"{_REFS}{self.number}"


def digest(file: File | None) -> str | None:
    return f"{file.mode} {hashlib.sha256(file.content).hexdigest()}" if file else None


def next_number(repo: Repo) -> int:
    names = repo.text("for-each-ref", "--format=%(refname:lstrip=3)", _REFS).split()
    # A save that was killed early has only its marker, and may have left a lock on its ref.
    names += [marker.stem for marker in (repo.home / "rewinds").glob("*.unfinished")]
    return max((int(name) for name in names if name.isdecimal()), default=0) + 1


def listed(repo: Repo) -> list[Save]:
    """This work tree's saves, oldest first."""
    found = []
    for message in repo.text("for-each-ref", "--format=%(contents)%00", _REFS).split("\0"):
        facts = refs.facts_in(message)
        if facts.get("work_tree") == work_tree_of(repo):
            found.append(Save(**{name: facts[name] for name in Save.__dataclass_fields__}))
    return sorted(found, key=lambda save: save.number)


def files_of(repo: Repo, save: Save) -> dict[str, File]:
    stored = snapshots.compare(repo, None, save.ref)
    contents = repo.objects([str(change.after) for change in stored.values()])
    found = zip(stored, contents, strict=True)
    return {path: File(content, save.bits[path]) for path, content in found if content is not None}


@contextmanager
def saving(repo: Repo, save: Save, files: Mapping[str, File]) -> Iterator[None]:
    """Store the files, and mark the save as unfinished unless the block completes."""
    script = [refs.commit(save.ref, "turnkeep: files saved before a rewind or undo", asdict(save))]
    script += [refs.file(path, file.mode, file.content) for path, file in files.items()]
    write_atomically(_marker(repo, save), b"")
    # Flushed to disk, because this is about to be the only copy. Without --force, a ref that
    # another work tree has just taken is not replaced.
    command = "-c", "core.fsync=all", "fast-import", "--quiet", "--done"
    repo.run(*command, data=b"".join([*script, b"\ndone\n"]))
    yield
    _marker(repo, save).unlink()


def is_unfinished(repo: Repo, save: Save) -> bool:
    return _marker(repo, save).exists()


def _marker(repo: Repo, save: Save) -> Path:
    return repo.home / "rewinds" / f"{save.number}.unfinished"
