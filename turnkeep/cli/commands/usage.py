"""`turnkeep usage`: tokens and cost, by tenant, agent, model, day or label."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.tables import Column, Table
from turnkeep.cli.render.text import counted
from turnkeep.cli.terminal import Terminal
from turnkeep.core.messages import Usage


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--group-by",
        metavar="WHAT",
        default="tenant",
        help="tenant (the default), agent, model, day or label:NAME",
    )
    options.add_period(parser, "requests made")
    options.add_app(parser)
    options.add_json(parser, "an array of rows")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        rows = await tk.reports.usage(args.since, args.until, args.group_by)
    if args.json:
        terminal.json(rows)
        return Exit.DONE
    if not rows:
        terminal.note(f"No model requests were found in app {tk.app}.")
        return Exit.DONE
    columns = map(Column, ("requests", "input", "output", "cost"))
    table = Table(Column(name(args.group_by), min_width=10, style="bold"), *columns)
    total = sum((row.usage for row in rows), Usage())
    for key, used in *((row.key or "(none)", row.usage) for row in rows), ("(total)", total):
        counts = used.requests, used.input_tokens, used.output_tokens
        table.add(key, *(f"{count:,}" for count in counts), f"${used.cost:,.4f}")
    terminal.say(table)
    if unpriced := total.unpriced_requests:
        terminal.note(f"The cost leaves out {counted(unpriced, 'request')} with no known price.")
    return Exit.DONE
