"""`turnkeep export`: a session's whole history."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connecting import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="the session's id")
    parser.add_argument("--format", default="openai", help="whose messages (default: openai)")
    options.add_app(parser)
    options.add_json(parser, "JSON, as it does anyway")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        session = tk.session(args.session)
        if not (messages := await session.export(args.format)):
            await session.info()  # a misspelt id is an error, not an empty history
    terminal.json(messages)
    return Exit.DONE
