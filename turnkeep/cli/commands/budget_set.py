"""`turnkeep budget set`: makes or replaces a tenant's budget."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import budgets
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("tenant", metavar="TENANT", help="its session ids, up to the first /")
    parser.add_argument("--cost", metavar="DOLLARS", type=float, help="the most that it may cost")
    parser.add_argument("--tokens", metavar="N", type=int, help="the most that it may use")
    parser.add_argument("--per", choices=["day", "week", "month"], default="month", help="in UTC")
    options.add_app(parser)
    options.add_json(parser, "the budget as JSON")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        budget = await tk.budgets.set(args.tenant, args.cost, args.tokens, args.per)
    if args.json:
        terminal.json(budget)
    else:
        terminal.say(budgets.table([budget]))
    return Exit.DONE
