"""`turnkeep help`: what `--help` prints."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli.exits import Exit
from turnkeep.cli.parser import parser_for
from turnkeep.cli.suggestions import no_command
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import InvalidInput


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("topic", metavar="COMMAND", nargs="*", help="such as send, or git rewind")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    name = " ".join(args.topic)
    if (parser := parser_for(name)) is None:
        raise InvalidInput(f"{no_command(name)}\nSee `turnkeep help`.")
    terminal.document(parser.format_help())
    return Exit.DONE
