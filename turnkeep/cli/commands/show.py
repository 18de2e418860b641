"""`turnkeep show`: one turn, or one ask, in full."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import asks, standing, turns
from turnkeep.cli.terminal import Terminal
from turnkeep.core.asks.models import Ask
from turnkeep.core.asks.standing import Standing
from turnkeep.core.errors import NotFound
from turnkeep.core.ids import SUBSESSION, root_of


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="TURN", help="a turn's or an ask's id, or the start of it")
    parser.add_argument("--steps", action="store_true", help="only the turn's steps")
    options.add_app(parser)
    options.add_json(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        with suppress(NotFound):
            if not args.steps:
                ask = await tk.inbox.find(args.id)
                return _show_ask(ask, await tk.inbox.standing(ask.id), args, terminal)
        turn = await tk.turns.find(args.id)
        if args.json:
            terminal.json(await (turn.steps() if args.steps else turn.state()))
            return Exit.DONE
        state, steps, asked = await turn.state(), await turn.steps(), await turn.asks()
        # Stored as open, these may have expired or been decided while no worker was up.
        asked = [await tk.inbox.get(ask.id) if ask.status == "open" else ask for ask in asked]
        merged = [t for t in await tk.turns.list(session=state.session) if t.merged_into == turn.id]
        root = root_of(state.session)
        below = await tk.turns.list(session_prefix=root + SUBSESSION)
    if args.steps:
        terminal.say(turns.steps(steps))
        return Exit.DONE
    terminal.say(turns.card(state, merged))
    if steps:
        terminal.say("", turns.steps(steps))
    if nested := turns.subagents(turn.id, below):
        terminal.say("", nested)
    still_open = {ask.id for ask in state.asks}
    for ask in asked:
        if ask.id not in still_open:
            terminal.say("", asks.card(ask))
    for ask in state.asks:
        terminal.say("", asks.waiting(ask, args.app))
    return Exit.DONE


def _show_ask(ask: Ask, stands: Standing, args: Namespace, terminal: Terminal) -> Exit:
    if args.json:
        terminal.json(ask)
    else:
        terminal.say(asks.card(ask))
        for said in standing.lines(stands, args.app):
            terminal.say(said)
        if stands.status == "open" and not stands.cancelling:
            terminal.note(asks.decision_commands(ask, args.app))
    return Exit.DONE
