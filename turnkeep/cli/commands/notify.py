"""`turnkeep notify`: gives an event to a session's flows."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import InvalidInput
from turnkeep.core.wire import parse_storable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION")
    parser.add_argument("name", metavar="NAME", help="the name that the flow waits for")
    data = parser.add_argument(
        "data", metavar="DATA", help="JSON, or - to read it from stdin; leave it out for null"
    )
    # With nargs="?", argparse would refuse data that follows an option.
    data.required = False
    parser.add_argument("--key", help="makes it safe to repeat: one name and key, one event")
    options.add_app(parser)
    options.add_json(parser, "the event as JSON")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    text = await terminal.stdin.rest() if args.data == "-" else args.data
    try:
        data = None if text is None else parse_storable(text)
    except ValueError as error:
        raise InvalidInput(
            f"""The data is not JSON ({error}). Write it like '{{"id": 7}}', or text like '"paid"'."""
        ) from None
    async with connect(args) as tk:
        await tk.session(args.session).notify(args.name, data, key=args.key)
    if args.json:
        terminal.json({"session": args.session, "name": args.name, "data": data, "key": args.key})
    else:
        terminal.say(f"Sent the event {name(args.name)} to session {name(args.session)}.")
    return Exit.DONE
