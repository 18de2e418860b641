"""`turnkeep sessions`: lists sessions."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import limits, options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import sessions
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--prefix", default="", help="only sessions whose id starts so")
    parser.add_argument(
        "--limit",
        metavar="N",
        type=options.count,
        help=limits.HELP,
    )
    options.add_app(parser)
    options.add_json(parser, "an array of sessions")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    limit = limits.limit_for(args, terminal)
    async with connect(args) as tk:
        found = await tk.sessions.list(limit and limit + 1, prefix=args.prefix)
    shown = found[:limit]
    if args.json:
        terminal.json(shown)
    elif not shown:
        terminal.note(f"No sessions found in app {tk.app}.")
    else:
        terminal.say(sessions.table(shown))
        if len(found) > len(shown):
            terminal.note("There are more. Raise --limit, or give a --prefix.")
    return Exit.DONE
