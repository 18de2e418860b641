"""The `turnkeep` command. Nothing heavy is imported until a command has been chosen."""

import sys
from collections.abc import Sequence

from turnkeep.cli.exits import Exit
from turnkeep.cli.parsing import parse

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command as this process's whole job, and return its exit status."""
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        from turnkeep.cli.running import run_process

        return run_process(args)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
