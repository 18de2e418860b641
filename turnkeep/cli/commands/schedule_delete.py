"""`turnkeep schedule delete`: ends a schedule. The turns that it has started go on."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    options.add_app(parser)
    options.add_json(parser, "its name as JSON")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        await tk.schedules.delete(args.name)
    if args.json:
        terminal.json({"name": args.name})
    else:
        terminal.say(f"Deleted schedule {name(args.name)}.")
    return Exit.DONE
