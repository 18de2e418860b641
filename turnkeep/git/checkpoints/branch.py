"""The checkpoint branch: its names, the trailers that point into it, and commits to it."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import locked

_ID = re.compile("[0-9a-f]{12}")


@dataclass(frozen=True)
class Layout:
    name: str

    @property
    def trailer(self) -> str:
        return f"{self.name.capitalize()}-Checkpoint"

    @property
    def branch(self) -> str:
        return f"{self.name}/checkpoints/v1"

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"


LAYOUTS = {name: Layout(name) for name in ("turnkeep", "entire")}


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def folder_of(checkpoint_id: str) -> str:
    return f"{checkpoint_id[:2]}/{checkpoint_id[2:]}"


def layout_of(repo: Repo) -> Layout:
    name = repo.maybe("config", "--get", "turnkeep.name") or "turnkeep"
    if name not in LAYOUTS:
        raise GitError(f"turnkeep.name is {name!r:.60} in git's config. Run: turnkeep git enable")
    return LAYOUTS[name]


def tips(repo: Repo) -> list[str]:
    """The tips of the branch under either layout's name, including remote-tracking copies."""
    patterns = [p for each in LAYOUTS.values() for p in (each.ref, f"refs/remotes/*/{each.branch}")]
    return list(
        dict.fromkeys(repo.text("for-each-ref", "--format=%(objectname)", *patterns).split())
    )


def exists(repo: Repo, checkpoint_id: str) -> bool:
    if not is_id(checkpoint_id):
        return False
    names = [f"{tip}:{folder_of(checkpoint_id)}/metadata.json" for tip in tips(repo)]
    return any(repo.objects(names))


@contextmanager
def writing(repo: Repo) -> Iterator[None]:
    """Lock the branch. Hold the lock from reading the tip until `commit` returns."""
    with locked(repo.home / "branch.lock", 5):
        yield


def commit(
    repo: Repo,
    layout: Layout,
    parents: Sequence[str],
    message: str,
    files: Mapping[str, bytes | str],
    *,
    ref: str | None = None,
) -> None:
    """Add a commit that sets `files`: each path maps to its content or to a blob id.

    It goes on the branch, or at `ref`.
    Git only fast-forwards the branch, so a concurrent writer that ignores our lock loses nothing.
    """

    def data(content: bytes) -> bytes:
        return b"data %d\n%b\n" % (len(content), content)

    who = f"turnkeep <turnkeep@localhost> {int(time.time())} +0000"
    stream = [
        f"commit {ref or layout.ref}\ncommitter {who}\n".encode(),
        data(f"{message}\n".encode()),
    ]
    stream += [f"{'merge' if n else 'from'} {each}\n".encode() for n, each in enumerate(parents)]
    for path, content in files.items():
        quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
        source = content if isinstance(content, str) else "inline"
        stream.append(f'M 100644 {source} "{quoted}"\n'.encode())
        if isinstance(content, bytes):
            stream.append(data(content))
    stream.append(b"done\n")
    # A long transcript is quicker to keep in the pack than to unpack and compress again.
    limit = 0 if sum(map(len, stream)) > 200_000 else 100
    config = "-c", "pack.compression=1", "-c", f"fastimport.unpackLimit={limit}"
    try:
        repo.run(*config, "fast-import", "--quiet", "--done", "--depth=0", data=b"".join(stream))
    except GitError as error:
        reason = str(error).partition("failed: ")[2] or str(error)
        raise GitError(f"{layout.branch} cannot be written: {reason}") from None
