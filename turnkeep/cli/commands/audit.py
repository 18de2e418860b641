"""`turnkeep audit`: who decided what."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import asks
from turnkeep.cli.terminal import Terminal
from turnkeep.core.asks.audit import as_csv
from turnkeep.core.errors import InvalidInput


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--session", help="only this session's decisions")
    parser.add_argument("--by", metavar="NAME", help="only this person's")
    parser.add_argument("--tool", metavar="NAME", help="only those about this tool")
    options.add_period(parser, "decisions made")
    parser.add_argument("--format", choices=["csv", "jsonl"], help="export every field")
    options.add_paging(parser, "at most this many (default: all)")
    options.add_app(parser)
    options.add_json(parser, "an array of records")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    if args.json and args.format:
        raise InvalidInput("Give --json or --format, not both.")
    async with connect(args) as tk:
        records = await tk.inbox.audit(
            args.session,
            args.limit,
            args.after,
            since=args.since,
            until=args.until,
            by=args.by,
            tool=args.tool,
        )
    if args.json:
        terminal.json(records)
    elif args.format == "csv":
        terminal.document(as_csv(records))
    elif args.format == "jsonl":
        for record in records:
            terminal.json(record, one_line=True)
    elif records:
        terminal.say(asks.audit(records))
    else:
        terminal.note(f"No decisions were found in app {tk.app}.")
    return Exit.DONE
