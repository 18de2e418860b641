"""Previews a rewind or an undo, and carries it out. Only the planned files change, once saved."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime

from turnkeep.core.errors import InvalidInput, NotFound, SessionBusy
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import FileChange, LockTimeout, SessionFiles, locked, work_tree_of
from turnkeep.git.workspace import disk, head, refs, saves, snapshots
from turnkeep.git.workspace.planning import (
    Plan,
    Rewind,
    SessionPoints,
    Undo,
    plan_rewind,
    plan_undo,
)
from turnkeep.git.workspace.points import Point, Points
from turnkeep.git.workspace.saves import Save
from turnkeep.git.workspace.tracker import pin_pending, work_tree_lock

_BUSY = "A tool or another rewind is running in this work tree. Wait for it, or cancel the turn."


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
        return plan_rewind(history, point, keep)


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
        return plan_undo(repo, found[number], keep)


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


def check(plan: Rewind | Undo) -> None:
    """Refuse if the plan is no longer what a preview would show."""
    with _alone(plan.files.repo):
        _check(plan)


def _check(plan: Rewind | Undo) -> None:
    if isinstance(plan, Rewind):
        changes = plan_rewind(plan.history, plan.point, plan.keep).changes
    else:
        changes = plan_undo(plan.files.repo, plan.save, plan.keep).changes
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
        made = set(state.created) - plan.deleting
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
