"""`turnkeep deny`: refuses a gated call."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import deciding
from turnkeep.cli.exits import Exit
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--reason", metavar="TEXT", help="the model reads it")
    deciding.configure(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    return await deciding.decide(args, terminal, "deny", reason=args.reason)
