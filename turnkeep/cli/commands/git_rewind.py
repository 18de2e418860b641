"""`turnkeep git rewind`: takes an agent's files, and a fork of its session, back to a point."""

import os
import secrets
from argparse import ArgumentParser, Namespace
from datetime import datetime
from pathlib import Path

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import rewinds
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import command, counted, line, relative
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import InvalidInput, SessionBusy
from turnkeep.core.ids import root_of
from turnkeep.git.repo import Repo
from turnkeep.git.workspace import rewinder, saves
from turnkeep.git.workspace.planning import Rewind, SessionPoints, Undo

_LAST = object()


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "point", nargs="?", metavar="POINT", help="its number or checkpoint (default: list them)"
    )
    parser.add_argument("--session", metavar="ID", help="needed if several have worked here")
    fork = parser.add_mutually_exclusive_group()
    fork.add_argument("--to", metavar="NEW", help="the fork's id (default: a new one)")
    fork.add_argument("--files-only", action="store_true", help="make no fork; needs no server")
    fork.add_argument(
        "--undo",
        nargs="?",
        type=int,
        const=_LAST,
        metavar="SAVE",
        help="put back the files that a rewind or undo replaced (default: the last one)",
    )
    parser.add_argument(
        "--keep", action="append", default=[], metavar="PATH", help="leave it as it is; repeatable"
    )
    parser.add_argument("--full", action="store_true", help="show the whole diff, however long")
    parser.add_argument("--yes", action="store_true", help="do not ask first")
    options.add_app(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    repo = Repo.find()
    keep = [_from_root(repo, path) for path in args.keep]
    plan: Rewind | Undo
    if args.undo is not None:
        if args.point is not None:
            raise InvalidInput("--undo takes no point. Give one or the other.")
        plan = rewinder.preview_undo(repo, None if args.undo is _LAST else args.undo, keep)
    else:
        found = rewinder.histories(repo, args.app, args.session)
        if args.point is None:
            _list(found, terminal)
            _list_saves(repo, terminal)
            return Exit.DONE
        history = rewinder.choose(found)
        plan = rewinder.preview(history, history.find(args.point), keep)
    for given, path in zip(args.keep, keep, strict=True):
        # A misspelt name must not let the file be replaced.
        if not any(Path(each).is_relative_to(path) for each in plan.kept):
            raise InvalidInput(
                f"--keep {given!r} matches no file that would change. Check it against the preview."
            )
    _show(plan, terminal, full=args.full)
    undoing = isinstance(plan, Undo)
    if undoing and not plan.changes:
        return Exit.DONE
    question = "Undo?" if undoing else "Rewind?"
    if not (args.yes or (terminal.interactive and await terminal.confirm(question))):
        terminal.note("Nothing was changed. To go ahead without a question, add --yes.")
        return Exit.FAILED
    # Fork before changing files: the fork can be refused, and is harmless if the rest fails.
    if isinstance(plan, Rewind) and not args.files_only:
        rewinder.check(plan)
        await _fork(plan, args.to, terminal)
    if save := rewinder.apply(plan):
        terminal.say(
            f"{'Put back' if undoing else 'Rewound'} {counted(len(plan.changes), 'file')}."
        )
        undo = command(None, "git", "rewind", "--undo", str(save.number))
        terminal.note(line("What they held is saved. To get it back: ", undo))
    return Exit.DONE


def _from_root(repo: Repo, path: str) -> str:
    # The last part is not resolved: it may be a symlink that is itself to be kept.
    folder, last = os.path.split(os.path.abspath(path))  # noqa: PTH100
    return os.path.relpath(Path(folder).resolve() / last, repo.root)


async def _fork(rewind: Rewind, to: str | None, terminal: Terminal) -> None:
    state = rewind.history.state
    to = to or f"{root_of(state.session_id)[:100]}-{secrets.token_hex(3)}"
    async with connect(Namespace(app=state.app)) as tk:
        session = tk.session(state.session_id)
        if (await session.info()).open_turn:
            raise SessionBusy(f"Session {session.id!r} has an open turn. Wait, or cancel it.")
        await session.fork(rewind.point.checkpoint, to=to)
    terminal.say(line(("Forked", "bold"), " the conversation to ", (name(to), "cyan")))
    terminal.note(line("Go on from there: ", command(state.app, "send", to, "TEXT")))


def _list(found: list[SessionPoints], terminal: Terminal) -> None:
    if not found:
        terminal.note("No points yet. One is made before each call with effects in a Workspace.")
    for history in found:
        terminal.say(
            line((name(history.state.session_id), "cyan"), f" ({name(history.state.app)})")
        )
        for point in history.points:
            when = relative(datetime.fromisoformat(point.at))
            then = f", which changed {counted(len(point.changed), 'file')}" if point.changed else ""
            terminal.say(
                f"{point.number:>5}  {point.checkpoint}  {when}  {name(point.label)}{then}"
            )


def _list_saves(repo: Repo, terminal: Terminal) -> None:
    if found := saves.listed(repo):
        terminal.note("Saves, for turnkeep git rewind --undo SAVE:")
    for save in found[-10:]:
        when = relative(datetime.fromisoformat(save.at))
        what = f"{counted(len(save.written), 'file')} before {_action(save)}"
        stopped = ", which did not finish" if saves.is_unfinished(repo, save) else ""
        terminal.note(f"{save.number:>5}  {when}  {what}{stopped}")


def _action(save: saves.Save) -> str:
    return "an undo" if save.undoes else "a rewind"


def _show(plan: Rewind | Undo, terminal: Terminal, *, full: bool) -> None:
    if isinstance(plan, Rewind):
        terminal.say(f"Back to point {plan.point.number}, {name(plan.point.label)}:")
    else:
        when = relative(datetime.fromisoformat(plan.save.at))
        terminal.say(f"Back to save {plan.save.number}, before {_action(plan.save)} {when}:")
    for row in rewinds.preview(plan, full=full):
        terminal.say(row)
    if isinstance(plan, Undo):
        if plan.kept.keys() & plan.save.bits.keys():
            terminal.note(f"To read a kept file as it was saved: git show {plan.save.ref}:PATH")
    elif plan.changes:
        terminal.note(
            "\nThis may include your own work: later edits to these files, and files that you "
            "created or edited while a call ran, which turnkeep cannot tell from the agent's. "
            "They are all saved first. To leave a file as it is, add --keep PATH."
        )
    listed = plan.files.repo.text("diff", "--cached", "--name-only", "--no-renames", "-z")
    if staged := plan.changes.keys() & listed.split("\0"):
        terminal.note(
            f"The index is left alone, so what is staged for {counted(len(staged), 'file')} "
            "of these would still be committed. See: git diff --cached"
        )
