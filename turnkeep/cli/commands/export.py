"""`turnkeep export`: a session's whole history."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.terminal import Terminal
from turnkeep.transcripts import NAMES, write


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="the session's id")
    about = f"{', '.join(NAMES)} (default: openai)"
    options.suggest(parser.add_argument("--format", default="openai", help=about), NAMES)
    parser.add_argument("--view", action="store_true", help="only what the model sees")
    options.add_app(parser)
    options.add_json(parser, "JSON, as it does anyway")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        session = tk.session(args.session)
        if args.view:
            messages = write(await session.view(), args.format)
        else:
            messages = await session.export(args.format)
        if not messages:
            await session.info()  # a misspelt id is an error, not an empty history
    terminal.json(messages)
    return Exit.DONE
