"""`turnkeep schedule list`: the app's schedules, and when each fires next."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.tables import Column, Table
from turnkeep.cli.render.text import gist, relative
from turnkeep.cli.terminal import Terminal
from turnkeep.core.wire import canonical


def configure(parser: ArgumentParser) -> None:
    options.add_app(parser)
    options.add_json(parser, "an array of schedules")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        schedules = await tk.schedules.list()
    if args.json:
        terminal.json(schedules)
    elif not schedules:
        terminal.note(f"App {tk.app} has no schedules.")
    else:
        table = Table(
            Column("name", min_width=10, style="bold"),
            Column("cron", min_width=15),
            Column("timezone", min_width=10),
            Column("next"),
            Column("session", min_width=10),
            Column("agent", min_width=8, optional=True),
            Column("message", min_width=10, optional=True),
        )
        for each in schedules:
            next_at = relative(each.next_at) if each.next_at else "never: put it again"
            text = gist(each.text or canonical(each.args))
            table.add(
                each.name, each.cron, each.timezone, next_at, each.session, each.agent or "", text
            )
        terminal.say(table)
    return Exit.DONE
