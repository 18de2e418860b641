"""`turnkeep pause`: stops a running turn at a breakpoint before its next step."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import turns
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import command, line, short
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("turn", metavar="TURN", help="a turn's id, or the start of it")
    options.add_by(parser)
    options.add_app(parser)
    options.add_json(parser, "the turn's state as JSON")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        turn = await tk.turns.find(args.turn)
        await turn.pause(by=args.by)
        state = await turn.state()
    if state.ended:
        terminal.error(f"The turn has ended ({state.status}), so there is nothing to pause.")
        return Exit.FAILED
    if args.json:
        terminal.json(state)
    else:
        terminal.say(line((name(short(turn.id)), "cyan"), " stops before its next step, if any."))
        if state.stopping:
            terminal.note(line((turns.stopping(state.stopping), "yellow")))
        terminal.note(line("Debug it: ", command(args.app, "chat", state.session)))
    return Exit.DONE
