"""What calls left in each file that they created. A rewind deletes only a file that is still so."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass

from turnkeep.git.state import SessionFiles, write_atomically
from turnkeep.git.workspace.snapshots import Change

_VERSIONS = 100


@dataclass
class Created:
    blobs: list[str]
    """Its versions that only calls wrote. Empty if it was moved in from an ignored path."""
    source: str | None = None
    """The path that it was moved from, if the agent did not create that file."""


def read(files: SessionFiles) -> dict[str, Created]:
    """Files that release 0.1.0 recorded are missing."""
    try:
        found = json.loads((files.folder / "created.json").read_bytes())
        return {path: Created(**each) for path, each in found.items()}
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return {}


def record(
    files: SessionFiles,
    changes: Mapping[str, Change],
    made: Collection[str],
    moved: Collection[str],
) -> None:
    """Add one call's changes. The caller must hold the session's lock.

    `made` are the changed files that the agent created, and `moved` those of them whose content is
    older than the call.
    """
    known = read(files)
    earlier, sources = dict(known), {change.before: path for path, change in changes.items()}
    for path in made:
        before, after = changes[path].before, str(changes[path].after)
        if before:
            # Otherwise someone else has written in the file, and it is no longer only the agent's.
            if (own := known.get(path)) and before in own.blobs:
                known[path] = Created([*own.blobs, after][-_VERSIONS:], own.source)
        elif path not in moved:
            known[path] = Created([after])
        elif not (source := sources.get(after)):
            known[path] = Created([])
        elif (own := earlier.get(source)) and after in own.blobs:
            known[path] = Created([after], own.source)
        else:
            known[path] = Created([after], source)
    if made:
        data = json.dumps({path: asdict(each) for path, each in known.items()})
        write_atomically(files.folder / "created.json", data.encode())
