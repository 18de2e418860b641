"""Which folder's store a process uses when it is given none."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from turnkeep.embedded.repository import NAME, Repository

_PROJECT_FILES = ".git", "pyproject.toml", "setup.py"


@dataclass(frozen=True)
class Project:
    folder: Path
    repository: Repository | None

    @classmethod
    def at(cls, folder: Path) -> "Project":
        roots = (each for each in (folder, *folder.parents) if _trusted(each / ".git", folder))
        return cls(folder, next(filter(None, map(Repository.at, roots)), None))

    @classmethod
    def around(cls, start: Path) -> "Project":
        """The nearest folder that has a store or is the top of a project, or else `start`."""
        for folder in (start, *start.parents):
            if folder != start and _holds_many_projects(folder):
                break
            if ".git" in folder.parts:
                continue
            project = cls.at(folder)
            if folder == start and os.path.lexists(project.local):
                return project
            if project.in_git or any(_trusted(folder / n, start) for n in (NAME, *_PROJECT_FILES)):
                return project
        return cls.at(start)

    @property
    def local(self) -> Path:
        """The store, or a link to it, or nothing."""
        return self.folder / NAME

    @property
    def in_git(self) -> Path | None:
        """Its store in the repository's git folder, if it has one."""
        return self.repository.store_of(self.folder) if self.repository else None


def git_risk(store: Path) -> str | None:
    """A warning, if git can delete this store."""
    store = store.resolve()
    repository = Project.at(store.parent).repository
    if repository is None or store.is_relative_to(repository.common_dir):
        return None
    return (
        "`git clean -x` would delete it. The default store moves to safety once no process uses "
        "it. If this one stays, move it out of the repository and set TURNKEEP_HOME."
    )


def _holds_many_projects(folder: Path) -> bool:
    """The root, the user's home or a folder above it, or one like /tmp."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111  never raises
    return home.is_relative_to(folder) or bool(folder.stat().st_mode & stat.S_ISVTX)


def _trusted(path: Path, start: Path) -> bool:
    """Whether it exists, and no other user has put it above `start`."""
    try:
        owner = path.lstat().st_uid
        return owner == start.stat().st_uid or owner == os.getuid()
    except OSError:
        return False
