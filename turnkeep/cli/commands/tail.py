"""`turnkeep tail`: a turn's events, from its first to its last. A session stands for its latest turn."""

from argparse import ArgumentParser, Namespace
from functools import partial

from turnkeep.cli import lookup, options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.terminal import Terminal
from turnkeep.cli.turns.follower import Follower
from turnkeep.cli.turns.printer import EventPrinter


def configure(parser: ArgumentParser) -> None:
    lookup.add_name(parser, "a turn's id")
    parser.add_argument("--after", metavar="EVENT", help="go on after the event with this id")
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=options.seconds, help="stop waiting; the turn goes on"
    )
    options.add_app(parser)
    options.add_json(parser, "one JSON event to a line")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    as_json = partial(terminal.json, one_line=True)
    show = as_json if args.json else EventPrinter(terminal, show_prompt=True, all_to_stdout=True)
    async with connect(args) as tk:
        turn = await lookup.find_turn(tk, args, terminal)
        follower = Follower(tk, turn, terminal, show, app=args.app, after=args.after)
        return (await follower.follow(to_end=True, timeout=args.timeout)).exit
