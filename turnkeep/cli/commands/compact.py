"""`turnkeep compact`: summarises the older part of a session for the model."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from turnkeep.cli import options
from turnkeep.cli.connecting import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import events
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import Unavailable

if TYPE_CHECKING:
    from turnkeep.client import Client, Session
    from turnkeep.core.state import Compacted


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="the session's id")
    parser.add_argument("--focus", metavar="TEXT", help="what the summary should give most room to")
    options.add_app(parser)
    options.add_json(parser, "the outcome")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        result = await compact(tk, tk.session(args.session), args.focus)
    if args.json:
        terminal.json(result)
    else:
        terminal.say(events.compacted(result.model_dump()))
    return Exit.FAILED if result.status == "failed" else Exit.DONE


async def compact(tk: "Client", session: "Session", focus: str | None) -> "Compacted":
    from turnkeep.client import backend_of

    backend = backend_of(tk)
    idle = not (await session.info()).open_turn
    if idle and not await backend.store.roster.alive(backend.task_queue):
        raise Unavailable(
            "Compaction needs a worker, and none is up. Start one: turnkeep worker APP"
        )
    return await session.compact(focus)
