"""Puts a project's store where git cannot delete it: in the git folder, with `.turnkeep` a link.

Processes use the real path, so git may delete or stash the link at any time. It is there for
people, and for programs that name `.turnkeep`, as 0.1.0 does.
"""

import logging
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from turnkeep.embedded.home import Home
from turnkeep.embedded.locks import Lock
from turnkeep.embedded.project import Project
from turnkeep.embedded.repository import NAME, STORES, Repository

_log = logging.getLogger(__name__)
_SECONDS_TO_LOCK = 10


def store_for(project: Project) -> Path:
    """The project's store, which is started or moved first if need be."""
    protect(project)
    local, in_git = project.local, project.in_git
    dangling = _link_target(local) if not local.exists() else None
    if dangling and not in_git:
        _log.warning("%s led to a store that is not there: %s.", local, dangling)
        local.unlink(missing_ok=True)
    if local.exists() or (local.is_symlink() and not dangling):
        if in_git and in_git.resolve() != local.resolve():
            _log.warning(
                "This project has two stores. %s is in use, and %s is not. "
                "Move away the one that you do not want.",
                *(local, in_git),
            )
        return local.resolve() if local.exists() else local
    return in_git or _start(project)


def named(path: Path) -> Path:
    """The store at a path that the user gave. That may be a link of ours, or where one was."""
    if path.name == NAME and path.exists():
        return path.resolve() if _link_target(path) else path
    if path.name == NAME and path.parent.is_dir():
        return Project.at(path.parent.resolve()).in_git or path
    return path


def protect(project: Project) -> None:
    """Move the store into the git folder, if that takes one rename and nothing uses it."""
    repository, local = project.repository, project.local
    if repository is None or not os.path.lexists(local):
        return
    # On any error, such as a git folder on another disk, the store stays whole where it is.
    with suppress(OSError):
        repository.exclude()
        if project.in_git and local.resolve() == project.in_git.resolve():
            return
        repository.stores.mkdir(mode=0o700, exist_ok=True)
        with Lock(repository.stores / "move.lock") as lock:
            if lock.wait(_SECONDS_TO_LOCK):
                _move(project, repository)


def _move(project: Project, repository: Repository) -> None:
    local, target = project.local, repository.own_store(project.folder)
    source = _movable(project, repository)
    if source and not target.exists():
        with ExitStack() as held:
            had_data = any(source.iterdir())
            (home := Home(source)).create()
            if all(held.enter_context(Lock(path)).try_acquire() for path in home.locks()):
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
                _link(project, repository, target)
                if had_data:
                    _log.warning("Moved %s to %s, where git clean cannot delete it.", local, target)
    elif _link_target(local) and not local.exists() and (found := project.in_git or source):
        _link(project, repository, found)


def _movable(project: Project, repository: Repository) -> Path | None:
    """The folder to move: `.turnkeep`, or the store of a project that has moved."""
    local = project.local
    if not local.is_symlink():
        # One that holds the user's own files stays among them.
        ours = local.is_dir() and Home(local).is_all_ours()
        return local if ours and not repository.tracks(project.folder) else None
    if (target := _link_target(local)) is None:
        return None
    # Such as `main/some/folder/.turnkeep`, which names the folder that the store was made for.
    inside = Path(*target.parts[target.parts.index(STORES) + 1 :])
    source = local.resolve() if local.exists() else repository.stores / inside
    if inside.parts[0] != "main" or not source.is_dir():
        return None
    stores = source.parents[len(inside.parts) - 1]
    root = repository.root if stores == repository.stores else stores.parent.parent
    owner = root / inside.parent.relative_to("main")
    if owner == project.folder:  # If the stores differ, the project has become a repository.
        return source if stores != repository.stores else None
    # A copy of the project's folder must not take the store from the original.
    return source if stores == repository.stores and not owner.exists() else None


def _start(project: Project) -> Path:
    path, others = project.local, ""
    if repository := project.repository:
        with suppress(OSError):
            found = [*repository.stores.glob(f"**/{NAME}")]
            others = "".join(f" The repository has another in {other}." for other in found[:3])
            repository.stores.mkdir(mode=0o700, exist_ok=True)
            repository.exclude()
            store = repository.shared_store(project.folder)
            store.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = store
            _link(project, repository, store)
    _log.warning(
        "%s has no store yet, so an empty one starts in %s.%s To use another, set TURNKEEP_HOME.",
        *(project.folder, path, others),
    )
    return path


def _link(project: Project, repository: Repository, store: Path) -> None:
    """A link that git has removed is never made again: `git stash pop` would fail on it."""
    if _link_target(project.local):
        project.local.unlink(missing_ok=True)
    # Relative, so that it holds in a moved or copied repository.
    project.local.symlink_to(os.path.relpath(store, project.folder))
    if repository.shows(project.folder):  # a `!` line in a .gitignore outranks our exclusion
        project.local.unlink()


def _link_target(path: Path) -> Path | None:
    """Where a link that turnkeep made leads. None for anything else."""
    try:
        target = path.readlink()
    except OSError:
        return None
    return target if STORES in target.parts and target.name == NAME else None
