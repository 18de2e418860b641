"""`turnkeep send`: starts a turn, and follows it until it ends or needs a person."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from rich.text import Text

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import asks
from turnkeep.cli.render.text import command, line, short
from turnkeep.cli.terminal import Terminal
from turnkeep.cli.turns import breakpoints
from turnkeep.cli.turns.follower import WORKER_TIMEOUT_SECONDS, Follower
from turnkeep.cli.turns.printer import EventPrinter
from turnkeep.clock import now
from turnkeep.core.turn.requests import IfBusy
from turnkeep.core.turn.state import TurnState


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="any text that names the conversation")
    text = parser.add_argument(
        "text",
        metavar="TEXT",
        help="the message, or - to read it from stdin; leave it out to go on with none",
    )
    # With nargs="?", argparse would refuse a text that follows an option.
    text.required = False
    parser.add_argument(
        "--attach",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="an image, a PDF or a text file to send with the message; repeat for more",
    )
    options.add_message(parser)
    parser.add_argument("--key", help="makes the send safe to repeat: one key, one turn")
    parser.add_argument(
        "--if-busy",
        choices=get_args(IfBusy),
        default="queue",
        help="with a turn open: wait for it (the default), fail, join it, or cancel it",
    )
    breakpoints.add_option(parser)
    due = parser.add_mutually_exclusive_group()
    due.add_argument(
        "--delay", metavar="TIME", type=options.delay, help="start this much later, like 15m or 2d"
    )
    due.add_argument(
        "--at", metavar="TIME", type=options.moment, help="start then, like 2030-01-31T09:00Z"
    )
    waiting = parser.add_mutually_exclusive_group()
    waiting.add_argument("--no-wait", action="store_true", help="print the turn's id and exit")
    waiting.add_argument(
        "--timeout", metavar="SECONDS", type=options.seconds, help="stop waiting; the turn goes on"
    )
    options.add_app(parser)
    options.add_json(parser, "the turn's state as JSON")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    text = await terminal.stdin.rest() if args.text == "-" else args.text
    async with connect(args) as tk:
        turn = await tk.session(args.session).send(
            text,
            attachments=args.attach,
            key=args.key,
            if_busy=args.if_busy,
            break_on=args.break_on,
            delay=args.delay,
            at=args.at,
            **options.message(args),
        )
        # A repeat of a delayed send's key finds that turn, whatever options it has itself.
        sent = await turn.state(diagnose=False)
        delayed = sent.status == "queued" and sent.due_at and sent.due_at > now()
        if delayed:
            terminal.note(_due(sent, args.app))
        if args.no_wait or (delayed and not args.timeout):
            state = await turn.state()
            if args.json:
                terminal.json(state)
            else:
                terminal.say(turn.id)
            if state.blocked:
                terminal.note(line((state.blocked.detail, "yellow")))
            return Exit.DONE
        show = (lambda _: None) if args.json else EventPrinter(terminal)
        result = await Follower(tk, turn, terminal, show, app=args.app).follow(
            timeout=args.timeout, worker_timeout=None if args.timeout else WORKER_TIMEOUT_SECONDS
        )
    for ask in result.asks:
        terminal.note(asks.waiting(ask, args.app))
    if args.json:
        terminal.json(result.state)
        if result.state.error:
            terminal.error(result.state.error)
    return result.exit


def _due(state: TurnState, app: str | None) -> Text:
    tail, cancel = (command(app, verb, short(state.id)) for verb in ("tail", "cancel"))
    due = f"The turn is due at {state.due_at:%Y-%m-%d %H:%M:%S} UTC."
    return line(f"{due} Follow it: ", tail, ", or drop it: ", cancel)
