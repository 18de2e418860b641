"""`turnkeep token list`: the server's tokens, without their secrets."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.tables import Column, Table
from turnkeep.cli.render.text import relative
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    options.add_app(parser)
    options.add_json(parser, "an array of tokens")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        tokens = await tk.tokens.list()
    if args.json:
        terminal.json(tokens)
    elif not tokens:
        terminal.note(f"App {tk.app} has no tokens.")
    else:
        table = Table(
            Column("id", style="cyan"),
            Column("name", min_width=10, style="bold"),
            Column("roles", min_width=10),
            Column("prefix", min_width=10),
            Column("expires"),
            Column("agents", min_width=10),
        )
        for token in tokens:
            expires = relative(token.expires_at) if token.expires_at else "never"
            agents = "(any)" if token.agents is None else ",".join(token.agents) or "(none)"
            table.add(token.id, token.name, ",".join(token.roles), token.prefix, expires, agents)
        terminal.say(table)
    return Exit.DONE
