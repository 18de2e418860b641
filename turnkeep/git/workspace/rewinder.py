"""Plans a rewind or an undo, and carries it out. Only the planned files change, once saved."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from turnkeep.core.errors import InvalidInput, NotFound, SessionBusy
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import (
    FileChange,
    LockTimeout,
    SessionFiles,
    SessionState,
    locked,
    work_tree_of,
)
from turnkeep.git.workspace import created, disk, head, refs, saves, snapshots
from turnkeep.git.workspace.disk import File
from turnkeep.git.workspace.points import Point, Points
from turnkeep.git.workspace.saves import Save
from turnkeep.git.workspace.snapshots import Change
from turnkeep.git.workspace.tracker import Tracker, pin_pending, work_tree_lock

_BUSY = "A tool or another rewind is running in this work tree. Wait for it, or cancel the turn."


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


def histories(
    repo: Repo, app: str | None = None, session: str | None = None
) -> list[SessionPoints]:
    """The matching sessions that have rewind points here, the most recently active last."""
    refs.convert_trees(repo)
    found = []
    for files in SessionFiles.all(repo):
        if not ((points := Points(files).read()) and (state := files.read())):
            continue
        here = state.git_dir == work_tree_of(repo)
        if here and app in (None, state.app) and session in (None, state.session_id):
            found.append(SessionPoints(files, state, points))
    return sorted(found, key=lambda history: history.points[-1].at)


def choose(found: list[SessionPoints]) -> SessionPoints:
    if not found:
        raise NotFound("There is no such session with points here. List them: turnkeep git rewind")
    if len(found) > 1:
        raise InvalidInput("Several sessions have points here. Name one with --session and --app.")
    return found[0]


def preview(history: SessionPoints, point: Point, keep: Collection[str] = ()) -> Rewind:
    """Plan to put back the files that the agent changed since `point`."""
    with _alone(history.files.repo):
        return _plan_rewind(history, point, keep)


def preview_undo(repo: Repo, number: int | None = None, keep: Collection[str] = ()) -> Undo:
    """Plan to put back what a rewind or an undo replaced: by default, the last one."""
    found = {save.number: save for save in saves.listed(repo)}
    if not found:
        raise NotFound("There is no rewind to undo in this work tree.")
    if number is None:
        last = found[number := max(found)]
        if last.undoes in found and saves.is_unfinished(repo, last):
            number = last.undoes
    if number not in found:
        raise NotFound(f"There is no save {number} here. List them: turnkeep git rewind")
    with _alone(repo):
        return _plan_undo(repo, found[number], keep)


@contextmanager
def _alone(repo: Repo) -> Iterator[None]:
    """Refuse if a call of any session is running here, and make new calls wait."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(work_tree_lock(repo), 0))
        except LockTimeout:
            raise SessionBusy(_BUSY) from None
        # Workers of release 0.1.0 do not take that lock.
        for files in SessionFiles.all(repo, linkable=True):
            state = files.read()
            if state and state.git_dir == work_tree_of(repo) and files.is_executing():
                raise SessionBusy(_BUSY)
        head.check_no_operation(repo)
        yield


def _plan_rewind(history: SessionPoints, point: Point, keep: Collection[str]) -> Rewind:
    files, repo, points = history.files, history.files.repo, Points(history.files)
    Tracker(repo, history.state.app, history.state.session_id).recover()
    history = SessionPoints(files, files.read() or history.state, points.read())
    if not repo.resolve(f"{point.tree}^{{tree}}"):
        raise NotFound(f"The snapshot of point {point.number} is gone. Choose another point.")
    plan = Rewind(files=files, keep=keep, history=history, point=point)
    touched = {
        path for each in history.points if each.number >= point.number for path in each.changed
    }
    then, unfiltered = points.details(point)
    differing = snapshots.compare(repo, snapshots.take(repo).tree, point.tree)
    left = created.read(files)
    trusts_modes = repo.maybe("config", "--type=bool", "core.fileMode") != "false"
    for path in sorted(touched & (differing.keys() | unfiltered.keys())):
        if not _may_change(plan, path):
            continue
        change, now = differing.get(path), disk.read(repo.root, path)
        if change and not change.after:
            if path not in history.state.created or left.get(path) == []:
                plan.leave(path, "the agent did not create it")
            elif path in left and change.before not in left[path]:
                plan.leave(path, "it was edited after the agent created it")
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
        for path in _ignored_in(repo, point.tree, _deleting(plan)):
            plan.leave(path, "git ignored it then, so it may be older than the call")
    _leave_obstructed(plan)
    head.check_unmoved(repo, then, point.at, plan.changes, "choose a later point")
    return plan


def _plan_undo(repo: Repo, save: Save, keep: Collection[str]) -> Undo:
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


def _deleting(plan: Plan) -> set[str]:
    return {path for path, change in plan.changes.items() if not change.after}


def _leave_obstructed(plan: Plan) -> None:
    # Where names ignore case, a file renamed from `a` to `A` is both of them.
    others = {path.casefold() for path in plan.kept}
    for path in _deleting(plan):
        if path.casefold() in others:
            plan.leave(path, "its name differs only in case from a file that is kept")
    deleting = _deleting(plan)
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


def check(plan: Rewind | Undo) -> None:
    """Refuse if the plan is no longer what a preview would show."""
    with _alone(plan.files.repo):
        _check(plan)


def _check(plan: Rewind | Undo) -> None:
    if isinstance(plan, Rewind):
        changes = _plan_rewind(plan.history, plan.point, plan.keep).changes
    else:
        changes = _plan_undo(plan.files.repo, plan.save, plan.keep).changes
    if changes != plan.changes:
        raise GitError("Files changed since the preview, so none was touched. Run it again.")


def apply(plan: Rewind | Undo) -> Save | None:
    """Save the files that the plan replaces, then replace them. None if it replaces none."""
    if not plan.changes:
        return None
    files, repo = plan.files, plan.files.repo
    with _alone(repo):
        _check(plan)
        if isinstance(plan, Rewind):
            points = Points(files)
            number, _ = points.add(plan.history.points[-1].checkpoint, "before a rewind")
            with files.lock():
                points.set_changed(number, sorted(plan.changes))
        save = _describe(plan)
        present = {path: change.before for path, change in plan.changes.items() if change.before}
        with saves.saving(repo, save, present):
            _replace_files(plan)
            _update_state(plan)
    return save


def _describe(plan: Rewind | Undo) -> Save:
    repo, state, changes = plan.files.repo, plan.files.read(), plan.changes
    pending, made = (state.pending, state.created) if state else ({}, [])
    return Save(
        number=saves.next_number(repo),
        at=datetime.now(UTC).isoformat(),
        work_tree=work_tree_of(repo),
        **asdict(head.current(repo)),
        undoes=plan.save.number if isinstance(plan, Undo) else None,
        written={path: saves.digest(change.after) for path, change in changes.items()},
        bits={path: change.before.bits for path, change in changes.items() if change.before},
        session=plan.files.key,
        pending={path: asdict(each) for path, each in pending.items() if path in changes},
        created=[path for path in made if path in changes],
    )


def _replace_files(plan: Plan) -> None:
    root = plan.files.repo.root
    # Deletions go first: a file may be taking a folder's place, or the reverse.
    for path, change in sorted(plan.changes.items(), key=lambda item: bool(item[1].after)):
        try:
            if disk.read(root, path) != change.before:
                raise OSError(0, "it was edited just now")
            if change.after:
                disk.write(root, path, change.after)
            else:
                disk.delete(root, path)
        except OSError as error:
            raise GitError(
                f"Stopped at {path!r}: {error.strerror}. "
                "To put back the files that did change: turnkeep git rewind --undo"
            ) from None


def _update_state(plan: Rewind | Undo) -> None:
    """Make the session's pending work match the files, so that the right commits link it."""
    files, repo = plan.files, plan.files.repo
    with files.lock():
        if not (state := files.read()):
            return
        made = set(state.created) - _deleting(plan)
        if isinstance(plan, Undo):
            made |= plan.changes.keys() & plan.save.created
            for path in plan.changes:
                state.pending.pop(path, None)
                if stored := plan.save.pending.get(path):
                    work = FileChange(**stored)
                    if None not in repo.objects([b for b in (work.before, work.after) if b]):
                        state.pending[path] = work
        elif paths := plan.changes.keys() & state.pending.keys():
            then = snapshots.compare(repo, None, plan.point.tree)
            for path in paths:
                state.pending[path].after = then[path].after if path in then else None
                if state.pending[path].after == state.pending[path].before:
                    del state.pending[path]
        state.created = sorted(made)
        pin_pending(files, state)
        files.write(state)
