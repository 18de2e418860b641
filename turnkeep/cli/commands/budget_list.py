"""`turnkeep budget list`: each tenant's budget, and what it has spent."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import budgets
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    options.add_app(parser)
    options.add_json(parser, "an array of budgets")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        found = await tk.budgets.list()
    if args.json:
        terminal.json(found)
    elif found:
        terminal.say(budgets.table(found))
    else:
        terminal.note(f"App {tk.app} has no budgets.")
    return Exit.DONE
