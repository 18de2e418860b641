"""`turnkeep ps`: lists turns."""

from argparse import ArgumentParser, Namespace
from typing import get_args

from turnkeep.cli import limits, options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import turns
from turnkeep.cli.render.text import short
from turnkeep.cli.terminal import Terminal
from turnkeep.core.turn.state import Status


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--status", choices=get_args(Status), help="only turns in this state")
    parser.add_argument("--session", help="only this session's turns")
    options.add_labels(parser, "only turns with this label")
    parser.add_argument("--agent", metavar="NAME", help="only turns that this agent took part in")
    parser.add_argument("--tool", metavar="NAME", help="only turns that called this tool")
    options.add_period(parser, "turns sent")
    options.add_paging(parser, limits.HELP)
    options.add_app(parser)
    options.add_json(parser, "an array of turn states")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    limit = limits.limit_for(args, terminal)
    async with connect(args) as tk:
        after = args.after and (await tk.turns.find(args.after)).id
        found = await tk.turns.list(
            args.status,
            args.session,
            limit and limit + 1,
            after,
            labels=args.labels,
            newest_first=True,
            since=args.since,
            until=args.until,
            agent=args.agent,
            tool=args.tool,
            search=vars(args).get("text"),
        )
    shown = found[:limit]
    if args.json:
        terminal.json(shown)
    elif not shown:
        terminal.note(f"No turns found in app {tk.app}.")
    else:
        terminal.say(turns.table(shown))
        if len(found) > len(shown):
            terminal.note(f"There are more. Add: --after {short(shown[-1].id)}")
    return Exit.DONE
