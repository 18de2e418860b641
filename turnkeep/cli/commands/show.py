"""`turnkeep show`: one session, one turn or one ask."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from turnkeep.cli import lookup, options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import asks, sessions, standing, turns
from turnkeep.cli.render.text import command, line, short
from turnkeep.cli.terminal import Terminal
from turnkeep.core.asks.models import Ask
from turnkeep.core.asks.standing import Standing
from turnkeep.core.ids import SUBSESSION, root_of
from turnkeep.core.messages import Message, ToolResult
from turnkeep.core.session.chain import Step
from turnkeep.core.turn.state import SessionInfo

if TYPE_CHECKING:
    from turnkeep.client import Client, Turn


def configure(parser: ArgumentParser) -> None:
    lookup.add_name(parser, "a turn's or an ask's id")
    parts = parser.add_mutually_exclusive_group()
    parts.add_argument("--steps", action="store_true", help="only the steps")
    parts.add_argument("--full", action="store_true", help="with each tool's whole result")
    options.add_app(parser)
    options.add_json(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        found = await lookup.find_any(tk, args, terminal)
        if isinstance(found, Ask):
            _show_ask(found, await tk.inbox.standing(found.id), args, terminal)
        elif isinstance(found, SessionInfo):
            await _show_session(tk, found, args, terminal)
        else:
            await _show_turn(tk, found, args, terminal)
    return Exit.DONE


async def _show_session(
    tk: "Client", info: SessionInfo, args: Namespace, terminal: Terminal
) -> None:
    from turnkeep.cli.render.transcript import transcript  # slow, and not needed for the help

    session = tk.session(info.id)
    if args.steps:
        _show_steps([point.step for point in await session.checkpoints()], args, terminal)
    elif args.json:
        terminal.json(_results(await session.messages()) if args.full else info)
    else:
        turn = await lookup.latest_turn(tk, info)
        state = await turn.state() if turn else None
        terminal.say(sessions.card(info, state))
        if messages := await session.messages():
            terminal.say("", transcript(messages, whole=args.full, more="add --full"))
        for ask in state.asks if state else ():
            terminal.say("", asks.waiting(ask, args.app))


async def _show_turn(tk: "Client", turn: "Turn", args: Namespace, terminal: Terminal) -> None:
    from turnkeep.client.turn import messages_in  # slow, and not needed for the help

    if args.steps:
        return _show_steps(await turn.steps(), args, terminal)
    results = _results(await messages_in(turn)) if args.full else []
    if args.json:
        return terminal.json(results if args.full else await turn.state())
    state, steps, asked = await turn.state(), await turn.steps(), await turn.asks()
    merged = [t for t in await tk.turns.list(session=state.session) if t.merged_into == turn.id]
    below = await tk.turns.list(session_prefix=root_of(state.session) + SUBSESSION)
    terminal.say(turns.card(state, merged))
    if steps:
        terminal.say("", turns.steps(steps))
    for result in results:
        terminal.say("", turns.result(result))
    if nested := turns.subagents(turn.id, below):
        terminal.say("", nested)
    still_open = {ask.id for ask in state.asks}
    for ask in asked:
        if ask.id not in still_open:
            terminal.say("", asks.card(ask))
    for ask in state.asks:
        terminal.say("", asks.waiting(ask, args.app))
    if terminal.out.is_terminal and not args.full and any(step.tool for step in steps):
        full = command(args.app, "show", short(turn.id), "--full")
        terminal.note(line(("For the tools' results: ", "dim"), full))
    return None


def _results(messages: Sequence[Message]) -> list[ToolResult]:
    # Edited arguments may hold a secret.
    return [each.replace(edit=None) for each in messages if isinstance(each, ToolResult)]


def _show_steps(steps: Sequence[Step], args: Namespace, terminal: Terminal) -> None:
    if args.json:
        terminal.json(steps)
    else:
        terminal.say(turns.steps(steps))


def _show_ask(ask: Ask, stands: Standing, args: Namespace, terminal: Terminal) -> None:
    if args.json:
        terminal.json(ask)
    else:
        terminal.say(asks.card(ask))
        for said in standing.lines(stands, args.app):
            terminal.say(said)
        if stands.status == "open" and not stands.cancelling:
            terminal.note(asks.decision_commands(ask, args.app))
