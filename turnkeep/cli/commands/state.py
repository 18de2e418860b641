"""`turnkeep state`: prints the state that a session's tools have kept."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="the session's id")
    options.add_app(parser)
    options.add_json(parser, "the state")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        session = tk.session(args.session)
        if not (state := await session.state()):
            await session.info()  # a misspelt id is an error, not an empty state
    terminal.json(state)
    if not (state or args.json):
        terminal.note("The session has no state. App(state=...) declares one.")
    return Exit.DONE
