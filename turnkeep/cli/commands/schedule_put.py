"""`turnkeep schedule put`: makes a schedule, or replaces the one of that name."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="any text that names the schedule")
    text = parser.add_argument(
        "text", metavar="TEXT", help="the message, or - to read it from stdin; not with --args"
    )
    # With nargs="?", argparse would refuse a text that follows an option.
    text.required = False
    parser.add_argument("--cron", metavar="LINE", required=True, help="like '0 9 * * MON-FRI'")
    parser.add_argument(
        "--timezone", metavar="ZONE", default="UTC", help="like Europe/Berlin (default: UTC)"
    )
    parser.add_argument("--session", required=True, help="the session that gets the message")
    options.add_message(parser)
    options.add_app(parser)
    options.add_json(parser, "the schedule as JSON")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    text = await terminal.stdin.rest() if args.text == "-" else args.text
    async with connect(args) as tk:
        schedule = await tk.schedules.put(
            args.name,
            cron=args.cron,
            timezone=args.timezone,
            session=args.session,
            text=text,
            **options.message(args),
        )
    if args.json:
        terminal.json(schedule)
    else:
        terminal.say(f"Schedule {name(schedule.name)} fires next at {schedule.next_at}.")
    return Exit.DONE
