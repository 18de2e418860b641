"""Decides which files a rewind or an undo replaces, with what, and which it keeps."""

import os
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from turnkeep.core.errors import NotFound
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, SessionState
from turnkeep.git.workspace import created, disk, head, saves, snapshots
from turnkeep.git.workspace.disk import File
from turnkeep.git.workspace.points import Point, Points
from turnkeep.git.workspace.saves import Save
from turnkeep.git.workspace.snapshots import Change
from turnkeep.git.workspace.tracker import Tracker


@dataclass
class SessionPoints:
    """A session that has rewind points in this work tree."""

    files: SessionFiles
    state: SessionState
    points: list[Point]

    def find(self, wanted: str) -> Point:
        """The point with this number or checkpoint id."""
        for point in self.points:
            if wanted in (str(point.number), point.checkpoint):
                return point
        raise NotFound(
            f"Session {self.state.session_id!r} has no point {wanted!r}. "
            "List them: turnkeep git rewind"
        )


@dataclass(frozen=True)
class Replacement:
    """One path's file now, and afterwards. None is no file."""

    before: File | None
    after: File | None


@dataclass(kw_only=True)
class Plan:
    files: SessionFiles
    keep: Collection[str]
    """Files and folders that the user asked to leave, from the work tree's root."""
    changes: dict[str, Replacement] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    """Paths that will not be changed, each with the reason."""

    @property
    def deleting(self) -> set[str]:
        return {path for path, change in self.changes.items() if not change.after}

    def leave(self, path: str, why: str) -> None:
        self.changes.pop(path, None)
        self.kept[path] = why


@dataclass(kw_only=True)
class Rewind(Plan):
    history: SessionPoints
    point: Point


@dataclass(kw_only=True)
class Undo(Plan):
    save: Save


def plan_rewind(history: SessionPoints, point: Point, keep: Collection[str]) -> Rewind:
    files, repo, points = history.files, history.files.repo, Points(history.files)
    Tracker(repo, history.state.app, history.state.session_id).recover()
    history = SessionPoints(files, files.read() or history.state, points.read())
    if not repo.resolve(f"{point.tree}^{{tree}}"):
        raise NotFound(f"The snapshot of point {point.number} is gone. Choose another point.")
    plan = Rewind(files=files, keep=keep, history=history, point=point)
    touched = {
        path for each in history.points if each.number >= point.number for path in each.changed
    }
    head_then, unfiltered = points.details(point)
    differing = snapshots.compare(repo, snapshots.take(repo).tree, point.tree)
    made = created.read(files)
    trusts_modes = repo.maybe("config", "--type=bool", "core.fileMode") != "false"
    for path in sorted(touched & (differing.keys() | unfiltered.keys())):
        if not _may_change(plan, path):
            continue
        change, now = differing.get(path), disk.read(repo.root, path)
        if change and not change.after:
            if why := _why_not_delete(plan, path, change, made.get(path)):
                plan.leave(path, why)
            elif now:
                plan.changes[path] = Replacement(now, None)
        elif change and not change.before and now:
            plan.leave(path, "git ignores it now")
        else:
            stored = unfiltered.get(path) or differing[path]
            content = _content(repo, path, stored, filtered=path not in unfiltered)
            wanted = File(content, _bits(stored.mode, now, trusts_modes=trusts_modes))
            if wanted != now:
                plan.changes[path] = Replacement(now, wanted)
    if any(PurePosixPath(path).name == ".gitignore" for path in differing):
        for path in _ignored_in(repo, point.tree, plan.deleting):
            plan.leave(path, "git ignored it then, so it may be older than the call")
    _leave_obstructed(plan)
    head.check_unmoved(repo, head_then, point.at, plan.changes, "choose a later point")
    return plan


def _why_not_delete(
    plan: Rewind, path: str, change: Change, own: created.Created | None
) -> str | None:
    if path not in plan.history.state.created or (own and not own.blobs):
        return "the agent did not create it"
    if own and change.before not in own.blobs:
        return "it was edited after the agent created it"
    if own and own.source and not plan.files.repo.resolve(f"{plan.point.tree}:{own.source}"):
        return "the agent moved it here, but did not create it"
    return None


def plan_undo(repo: Repo, save: Save, keep: Collection[str]) -> Undo:
    plan = Undo(files=SessionFiles(repo, save.session), keep=keep, save=save)
    saved, unfinished = saves.files_of(repo, save), saves.is_unfinished(repo, save)
    for path, written in save.written.items():
        if unfinished:
            disk.remove_draft(repo.root, path)
        if not _may_change(plan, path) or (now := disk.read(repo.root, path)) == saved.get(path):
            continue
        # With no file there, nothing can be lost: a kill may fall between a delete and a write.
        if saves.digest(now) == written or (unfinished and not now):
            plan.changes[path] = Replacement(now, saved.get(path))
        else:
            plan.leave(path, "it has changed since")
    _leave_obstructed(plan)
    otherwise = f"read a saved file with: git show {save.ref}:PATH"
    head.check_unmoved(repo, head.Head(save.commit, save.branch), save.at, plan.changes, otherwise)
    return plan


def _may_change(plan: Plan, path: str) -> bool:
    root = plan.files.repo.root
    place = root / path
    if any(PurePosixPath(path).is_relative_to(each) for each in plan.keep):
        plan.leave(path, "you asked to keep it")
    elif disk.is_in_another_repository(root, path):
        plan.leave(path, "it is inside another repository")
    elif os.access(place, os.F_OK) and not (place.is_symlink() or os.access(place, os.R_OK)):
        plan.leave(path, "it cannot be read, so it cannot be saved")
    return path not in plan.kept


def _leave_obstructed(plan: Plan) -> None:
    # Where names ignore case, a file renamed from `a` to `A` is both of them.
    others = {path.casefold() for path in plan.kept}
    for path in plan.deleting:
        if path.casefold() in others:
            plan.leave(path, "its name differs only in case from a file that is kept")
    deleting = plan.deleting
    for path, change in list(plan.changes.items()):
        if not change.before and disk.is_obstructed(plan.files.repo.root, path, deleting):
            plan.leave(path, "something else is in its place")


def _content(repo: Repo, path: str, stored: Change, *, filtered: bool) -> bytes:
    if filtered and stored.mode != snapshots.SYMLINK:
        return repo.run("cat-file", "--filters", f"--path={path}", str(stored.after))
    return repo.run("cat-file", "blob", str(stored.after))


def _bits(mode: str, now: File | None, *, trusts_modes: bool) -> int | None:
    """Git stores only the executable bit. The rest stay, so a private file stays private."""
    if mode == snapshots.SYMLINK:
        return None
    if now and now.bits is not None and (now.mode == mode or not trusts_modes):
        return now.bits
    bits = (disk.default_bits() if not now or now.bits is None else now.bits) & 0o666
    return bits | (bits & 0o444) >> 2 if mode == snapshots.EXECUTABLE else bits


def _ignored_in(repo: Repo, tree: str, paths: Collection[str]) -> list[str]:
    """Those of the paths that the tree's .gitignore files match."""
    if not paths:
        return []
    rules = {str(folder / ".gitignore") for path in paths for folder in Path(path).parents}
    with tempfile.TemporaryDirectory() as folder:
        for rule in rules:
            if (text := repo.maybe("cat-file", "blob", f"{tree}:{rule}")) is not None:
                disk.write(Path(folder), rule, File(os.fsencode(text), 0o600))
        # Unlike a tree's path, a name that starts with "./" is never read as pathspec magic.
        names = b"".join(b"./%s\0" % os.fsencode(path) for path in paths)
        places = f"--git-dir={repo.git_dir}", f"--work-tree={folder}"
        command = "-C", folder, *places, "check-ignore", "--no-index", "-z", "--stdin"
        try:
            listed = repo.text(*command, data=names, env={"GIT_LITERAL_PATHSPECS": "0"})
        except GitError:  # It also fails when nothing matches.
            return []
    return [name.removeprefix("./") for name in listed.split("\0") if name]
