"""`turnkeep token revoke`: revokes one token, or every token with a given name."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("which", metavar="NAME|ID|TOKEN", help="a name revokes all its tokens")
    options.add_app(parser)
    options.add_json(parser, "an array of the revoked tokens")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        revoked = await tk.tokens.revoke(args.which)
    if args.json:
        terminal.json(revoked)
    else:
        terminal.say(*(f"Revoked {token.id} of {name(token.name)}" for token in revoked))
    return Exit.DONE
