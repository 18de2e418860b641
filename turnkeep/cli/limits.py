"""How many rows a list command prints."""

from argparse import Namespace

from turnkeep.cli.terminal import Terminal

_PAGE = 30
HELP = f"at most this many (default: {_PAGE} at a terminal, else all)"


def limit_for(args: Namespace, terminal: Terminal) -> int | None:
    given: int | None = args.limit
    return given or (_PAGE if terminal.out.is_terminal and not args.json else None)
