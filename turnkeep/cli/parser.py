"""Parses a command line into the chosen command and its arguments."""

import sys
from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from turnkeep.cli.exits import Exit
from turnkeep.cli.options import add_app
from turnkeep.cli.registry import COMMANDS, by_name, group_of
from turnkeep.cli.render.escaping import escaped

_EXITS = "Exit status: 0 done, 1 failed, 2 wrong use, 3 waiting for a person."


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):
            from turnkeep.cli.suggestions import no_option

            message += no_option(message.split(), self._option_string_actions)
        self.exit(Exit.WRONG_USE, f"Error: {escaped(message)}\nSee `{self.prog} --help`.\n")


def parse(argv: Sequence[str]) -> Namespace:
    """The arguments, with the command's module as `command`. Exits after help or misuse."""
    root = _root()
    args = root.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print(f"turnkeep {version('turnkeep')}")
        root.exit()
    if not args.words:
        root.print_help(sys.stderr)
        root.exit(Exit.WRONG_USE)
    name, *words = args.words
    if group := group_of(name):
        root = _group(name, group)
        if not words or words[0].startswith("-"):
            args = root.parse_args(words, args)
            if not (words := args.words):
                root.print_help(sys.stderr)
                root.exit(Exit.WRONG_USE)
        name, words = f"{name} {words[0]}", words[1:]
    if name not in by_name():
        from turnkeep.cli.suggestions import no_command

        root.error(no_command(name))
    return _command(name).parse_args(words, Namespace(app=args.app, json=False))


def parser_for(name: str) -> ArgumentParser | None:
    """That of a command or a group, or for no name, that of `turnkeep` itself."""
    if name in by_name():
        return _command(name)
    if group := group_of(name):
        return _group(name, group)
    return None if name else _root()


def _command(name: str) -> ArgumentParser:
    path, summary = by_name()[name]
    command = import_module(f"turnkeep.cli.{path}")
    # No abbreviations: a script that used one would break when an option is added.
    parser = _Parser(f"turnkeep {name}", description=f"{summary}.", allow_abbrev=False)
    command.configure(parser)
    parser.set_defaults(command=command)
    return parser


def _listed(group: dict[str, tuple[str, str]]) -> str:
    width = max(map(len, by_name()))
    return "\n".join(f"  {name:{width}}  {summary}" for name, (_, summary) in group.items())


def _group(name: str, group: dict[str, tuple[str, str]]) -> ArgumentParser:
    parser = _Parser(
        f"turnkeep {name}",
        usage=f"turnkeep {name} COMMAND ...",
        description=f"Commands:\n{_listed(group)}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_app(parser)
    parser.add_argument("words", nargs=REMAINDER, help=SUPPRESS)
    return parser


def _root() -> ArgumentParser:
    listing = "\n\n".join(f"{heading}:\n{_listed(group)}" for heading, group in COMMANDS.items())
    root = _Parser(
        "turnkeep",
        usage="turnkeep [--app NAME] COMMAND ...",
        description=f"Durable AI-agent turns with human approvals.\n\n{listing}",
        epilog=f"`turnkeep help COMMAND` lists a command's options.\n{_EXITS}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_app(root)
    root.add_argument("--version", action="store_true", help="show the version and exit")
    root.add_argument("words", nargs=REMAINDER, help=SUPPRESS)
    return root
