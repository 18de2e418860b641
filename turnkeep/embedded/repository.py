"""The git repository around a folder, and where it keeps stores out of reach of `git clean`."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

NAME = ".turnkeep"
STORES = "turnkeep-stores"


@dataclass(frozen=True)
class Repository:
    root: Path
    common_dir: Path
    worktree: str | None
    """The name of a linked work tree."""

    @classmethod
    def at(cls, root: Path) -> "Repository | None":
        """Read from its files, so that a store is found where git is not installed."""
        git_dir = root / ".git"
        try:
            if git_dir.is_file():
                git_dir = root / _line(git_dir).removeprefix("gitdir: ")
            if not (git_dir / "HEAD").exists():
                return None
            if (common := git_dir / "commondir").exists():
                return cls(root, (git_dir / _line(common)).resolve(), git_dir.name)
            return cls(root, git_dir.resolve(), None)
        except (OSError, ValueError):
            return None

    @property
    def stores(self) -> Path:
        return self.common_dir / STORES

    def shared_store(self, folder: Path) -> Path:
        """The store of this folder in every work tree that has none of its own."""
        return self.stores / "main" / folder.relative_to(self.root) / NAME

    def own_store(self, folder: Path) -> Path:
        """Not in the work tree's own git folder, which `git worktree remove` deletes."""
        if self.worktree is None:
            return self.shared_store(folder)
        return self.stores / "worktrees" / self.worktree / folder.relative_to(self.root) / NAME

    def store_of(self, folder: Path) -> Path | None:
        return next(
            filter(os.path.isdir, (self.own_store(folder), self.shared_store(folder))), None
        )

    def exclude(self) -> None:
        """Have git ignore the name. A `.gitignore` cannot be put inside a link."""
        path = self.common_dir / "info" / "exclude"
        path.parent.mkdir(exist_ok=True)
        if not path.exists() or NAME.encode() not in path.read_bytes().splitlines():
            with path.open("a") as file:
                file.write(f"\n{NAME}\n")

    def tracks(self, folder: Path) -> bool:
        return bool(_git(folder, "ls-files", "--", NAME))

    def shows(self, folder: Path) -> bool:
        return bool(_git(folder, "ls-files", "--others", "--exclude-standard", "--", NAME))


def _line(path: Path) -> str:
    return os.fsdecode(path.read_bytes()).rstrip("\r\n")


def _git(folder: Path, *words: str) -> bytes:
    # A hook's variables would point git at another repository or index.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        return subprocess.run(
            ["git", *words], cwd=folder, env=env, capture_output=True, check=False
        ).stdout
    except FileNotFoundError:
        return b""
