"""A repository, reached through the real `git` program."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from turnkeep.core.errors import TurnkeepError

# Variables that point git at a repository. They are dropped, because a hook inherits them from its
# commit, and a worker may have been started from a hook.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitError(TurnkeepError):
    """Git is missing, or refused a command."""

    code = "git"


def _git(
    folder: Path, args: tuple[str, ...], data: bytes, env: Mapping[str, str]
) -> subprocess.CompletedProcess[bytes]:
    inherited = {
        name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES
    }
    # Paths are names, never patterns, and reading never rewrites the user's index.
    fixed = {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    try:
        return subprocess.run(
            ["git", *args],
            cwd=folder,
            input=data,
            env={**inherited, **fixed, **env},
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise GitError(
            f"git cannot run in {folder}: {error}. Install git, or fix the path."
        ) from None


@dataclass(frozen=True)
class Repo:
    root: Path
    """The top of this work tree."""
    git_dir: Path
    common_dir: Path
    """Shared by linked work trees."""

    @classmethod
    def find(cls, folder: str | os.PathLike[str] = ".") -> "Repo":
        places = "--show-toplevel", "--git-dir", "--git-common-dir"
        done = _git(Path(folder), ("rev-parse", "--path-format=absolute", *places), b"", {})
        if done.returncode:
            raise GitError(
                f"{Path(folder).absolute()} is not in a git work tree ({_reason(done)}). "
                "Change to one, or run: git init"
            )
        if len(lines := done.stdout.splitlines()) != len(places):
            raise GitError(
                "turnkeep needs git 2.31 or newer, and a repository with no line break in its "
                "path. Upgrade git, or move the repository."
            )
        return cls(*(Path(os.fsdecode(line)) for line in lines))

    @property
    def home(self) -> Path:
        """Where turnkeep keeps its files. Git never pushes or shows them."""
        return self.common_dir / "turnkeep"

    def run(self, *args: str, data: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        done = _git(self.root, args, data, env or {})
        if done.returncode:
            raise GitError(f"git {args[0]} failed: {_reason(done)}")
        return done.stdout

    def text(self, *args: str, data: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.run(*args, data=data, env=env)).rstrip("\n")

    def maybe(self, *args: str) -> str | None:
        """The command's output, or None if it fails, as `git config` does for an unset key."""
        done = _git(self.root, args, b"", {})
        return None if done.returncode else os.fsdecode(done.stdout).rstrip("\n")

    def resolve(self, name: str) -> str | None:
        return self.maybe("rev-parse", "--verify", "--quiet", "--end-of-options", name)

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self.maybe("merge-base", "--is-ancestor", commit, of) is not None

    def changed_at(self, path: str) -> float:
        """The file's ctime or, if it is gone, that of the nearest folder that exists."""
        file = self.root / path
        for place in (file, *file.parents):
            with suppress(OSError):
                return place.lstat().st_ctime
        return 0

    def objects(self, names: Sequence[str]) -> list[bytes | None]:
        """The objects' contents, read with one git command. None for one that is missing."""
        asked = "".join(f"{name}\n" for name in names).encode()
        output = self.run("cat-file", "--batch", data=asked) if names else b""
        found: list[bytes | None] = []
        at = 0
        for _ in names:
            end = output.index(b"\n", at)
            size, at = output[at:end].rpartition(b" ")[2], end + 1
            if size.isdigit():
                found.append(output[at : at + int(size)])
                at += int(size) + 1
            else:
                found.append(None)
        return found


def _reason(done: subprocess.CompletedProcess[bytes]) -> str:
    return done.stderr.decode(errors="replace").strip().partition("\n")[0]
