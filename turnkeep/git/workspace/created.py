"""What calls left in each file that they created. A rewind deletes only a file that is still so."""

import json
from collections.abc import Collection, Mapping

from turnkeep.git.state import SessionFiles, write_atomically

_VERSIONS = 100


def read(files: SessionFiles) -> dict[str, list[str]]:
    """Blob ids by path. Files that release 0.1.0 recorded are missing."""
    try:
        return dict(json.loads((files.folder / "created.json").read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def record(
    files: SessionFiles, changes: Mapping[str, tuple[str | None, str]], moved_in: Collection[str]
) -> None:
    """Add each file's blob, given as (before, after). The caller must hold the session's lock.

    `moved_in` are new files whose content is older than the call and is in no snapshot.
    """
    known = read(files)
    for path, (before, after) in changes.items():
        if before is None:
            known[path] = [] if path in moved_in else [after]
        # Otherwise someone else has written in the file, and it is no longer only the agent's.
        elif before in known.get(path, ()):
            known[path] = [*known[path], after][-_VERSIONS:]
    if changes:
        write_atomically(files.folder / "created.json", json.dumps(known).encode())
