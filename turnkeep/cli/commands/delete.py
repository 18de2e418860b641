"""`turnkeep delete`: removes a session for good."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import counted
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION")
    parser.add_argument("--yes", action="store_true", help="do not ask first at a terminal")
    options.add_app(parser)
    options.add_json(parser, "what was deleted as JSON")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    from turnkeep.client import backend_of  # slow, and not needed for the command's help

    async with connect(args) as tk:
        session = tk.session(args.session)
        # An archived session is deleted where it is, even if it cannot be brought back.
        (info,) = await backend_of(tk).store.sessions.describe([session.id], restore=False)
        if info is None:
            await session.delete()  # An expired one can still have audit records.
            info = await session.info()
        what = f"session {name(info.id)} and its {counted(info.turns, 'turn')}"
        asks = terminal.interactive and not args.yes
        if asks and not await terminal.confirm(f"Delete {what} for good?"):
            terminal.note("Nothing was deleted.")
            return Exit.FAILED
        await session.delete()
    if args.json:
        terminal.json(info)
    else:
        terminal.say(f"Deleted {what}.")
    return Exit.DONE
