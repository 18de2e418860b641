"""`turnkeep check`: lists the open turns that deploying an app would disturb."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import AsyncExitStack, redirect_stdout
from textwrap import indent
from typing import TYPE_CHECKING

from rich.text import Text

from turnkeep.cli import options
from turnkeep.cli.app_loader import load_app, with_location
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.text import counted, line, short
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import TurnkeepError

if TYPE_CHECKING:
    from turnkeep.workers.deploy_check import Note, Report


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="APP", help="a file or module that holds an App; add :name to pick one"
    )
    options.add_app(parser)
    options.add_json(parser, "the findings, and what was not checked")


def prepare(args: Namespace) -> None:
    # What the app's code prints must not mix with the report.
    with redirect_stdout(sys.stderr):
        args.loaded = load_app(args.source)
    args.app = args.loaded.name if args.app is None else args.app


async def run(args: Namespace, terminal: Terminal) -> Exit:
    with redirect_stdout(sys.stderr):
        app, report = await _check(args)
    if args.json:
        terminal.json(report)
    else:
        for found in report.findings:
            terminal.say(_described(found, found.effect.replace("_", " "), "bold red"))
        for note in report.unchecked:
            terminal.say(_described(note, "not checked", "yellow"))
        affected = len({found.turn for found in report.findings} - {None})
        of = counted(report.open_turns, "open turn")
        terminal.say(f"This code would affect {affected} of {of} in app {app}.")
    return Exit.FAILED if report.findings else Exit.DONE


async def _check(args: Namespace) -> tuple[str, "Report"]:
    # Slow, and not needed for the command's help.
    from turnkeep.agents.deps import opened
    from turnkeep.workers.deploy_check import check_deploy

    async with connect(args) as tk, AsyncExitStack() as stack:
        try:
            deps = await stack.enter_async_context(opened(args.loaded.deps))
        except Exception as error:
            raise TurnkeepError(
                f"The app's deps cannot be opened, so nothing was checked.\n{with_location(error)}"
            ) from error
        return tk.app, await check_deploy(args.loaded, tk, deps)


def _described(note: "Note", label: str, style: str) -> Text:
    where = [note.turn and short(note.turn), note.agent, note.session]
    return line(
        (f"{label}  ", style),
        ("  ".join(filter(None, where)), "bold"),
        "\n",
        indent(note.why, "    "),
    )
