"""`turnkeep inbox`: lists open asks."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import asks
from turnkeep.cli.render.text import command, counted, line, short
from turnkeep.cli.terminal import Terminal
from turnkeep.clock import now
from turnkeep.core.asks.models import Ask
from turnkeep.core.asks.standing import status_of

if TYPE_CHECKING:
    from turnkeep.client import Client


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--session", help="only this session's asks")
    parser.add_argument("--full", action="store_true", help="show each ask with all its arguments")
    options.add_labels(parser, "only asks with this label")
    options.add_paging(parser, "at most this many (default: all)")
    options.add_app(parser)
    options.add_json(parser, "an array of asks")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        after = args.after and (await tk.inbox.find(args.after)).id
        found = await tk.inbox.list(args.session, args.limit, after, labels=args.labels)
        saved = [] if args.json else await _decided_and_waiting(tk, args)
    if args.json:
        terminal.json(found)
    elif not found:
        terminal.note(f"Nothing waits for a person in app {tk.app}.")
    elif args.full:
        for ask in found:
            terminal.say(asks.card(ask), "")
    else:
        terminal.say(asks.table(found))
        show = command(args.app, "show", short(found[0].id))
        terminal.note(line(("See one in full: ", "dim"), show))
    if saved:
        waiting = f"Decided, and waiting for a worker: {counted(len(saved), 'ask')}. See one: "
        terminal.note(line((waiting, "yellow"), command(args.app, "show", short(saved[0].id))))
    return Exit.DONE


async def _decided_and_waiting(tk: "Client", args: Namespace) -> list[Ask]:
    """The list leaves these out, since they need no person."""
    from turnkeep.client import backend_of

    return [
        ask
        for ask in await backend_of(tk).store.inbox.with_pending()
        if status_of(ask, now()) == "pending"
        and (args.session is None or ask.belongs_to(args.session))
        and (args.labels or {}).items() <= ask.labels.items()
    ]
