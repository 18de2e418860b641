"""The `turnkeep` command. Nothing heavy is imported until a command has been chosen."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from turnkeep.cli.exits import Exit
from turnkeep.cli.parser import parse
from turnkeep.gc_tuning import collecting_less_often

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command as this process's whole job, and return its exit status."""
    try:
        if "_ARGCOMPLETE" in os.environ:
            from turnkeep.cli.completing import complete

            complete()
        args = parse(sys.argv[1:] if argv is None else argv)
        if not hasattr(args.command, "prepare"):
            # Skip garbage collection at exit, which adds a fifth to a short command's time. Only
            # user code, which `prepare` loads, may need it, to flush a file left open.
            atexit.register(gc.freeze)
        with collecting_less_often():
            from turnkeep.cli.runner import run_process

            return run_process(args)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
