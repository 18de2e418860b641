"""`turnkeep budget delete`: lifts a tenant's budget."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("tenant", metavar="TENANT")
    options.add_app(parser)
    options.add_json(parser, "the tenant as JSON")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        await tk.budgets.delete(args.tenant)
    if args.json:
        terminal.json({"deleted": args.tenant})
    else:
        terminal.say(f"The tenant {name(args.tenant)} has no budget now.")
    return Exit.DONE
