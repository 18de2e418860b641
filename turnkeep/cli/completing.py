"""Answers a shell's Tab key. It starts no server, and imports only the command on the line."""

import os
from argparse import Action, ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from argcomplete import autocomplete
from argcomplete.completers import FilesCompleter

from turnkeep.cli.options import add_app
from turnkeep.cli.registry import by_name, group_of

_PATHS = "APP", "FILE", "FOLDER", "PATH"


def complete() -> None:
    """Write the completions where the shell reads them, and end the process."""
    parser = whole_parser(os.environ.get("COMP_LINE", "").split())
    autocomplete(parser, always_complete_options=False, default_completer=_Paths())


class _Paths(FilesCompleter):
    """Files are offered only where a path is meant."""

    def __call__(self, prefix: str, **given: Any) -> list[str]:
        action: Action = given["action"]
        return list(super().__call__(prefix, **given)) if action.metavar in _PATHS else []


def whole_parser(typed: Sequence[str]) -> ArgumentParser:
    root = ArgumentParser("turnkeep")
    add_app(root)
    root.add_argument("--version", action="store_true", help="show the version and exit")
    _add_commands(root, typed)
    return root


def _add_commands(root: ArgumentParser, typed: Sequence[str]) -> None:
    groups = {"": root.add_subparsers()}
    for name, (path, summary) in by_name().items():
        group, _, word = name.rpartition(" ")
        if group not in groups:
            about = ", ".join(each.split()[1] for each in group_of(group))
            groups[group] = groups[""].add_parser(group, help=about).add_subparsers()
        parser = groups[group].add_parser(word, help=summary)
        if name == "help" and name in typed:
            _add_commands(parser, ())
        elif word in typed:
            import_module(f"turnkeep.cli.{path}").configure(parser)
