"""What a name given to a command stands for: an ask, a turn or a session."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from turnkeep.cli.render.text import command, line, short
from turnkeep.cli.terminal import Terminal
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidInput, NotFound, TooLarge
from turnkeep.core.turn.state import SessionInfo

if TYPE_CHECKING:
    from turnkeep.client import Client, Turn


def add_name(parser: ArgumentParser, about: str) -> None:
    parser.add_argument("id", metavar="TURN", help=f"{about}, or the start of it; or a session")
    parser.add_argument(
        "--session", action="store_true", help="the name is a session's, even if it starts an id"
    )


async def find_ask(tk: "Client", prefix: str) -> Ask:
    """People often give a turn's id, as after `turnkeep pause`. The error then names its asks."""
    try:
        return await tk.inbox.find(prefix)
    except NotFound as error:
        try:
            state = await (await tk.turns.find(prefix)).state()
        except (NotFound, InvalidInput):
            raise error from None
    asks = ", ".join(f"{short(ask.id)} ({ask.kind})" for ask in state.asks)
    advice = f"Give one of its asks: {asks}" if asks else f"It is {state.status}, with no open ask."
    raise NotFound(f"{short(state.id)} is a turn, not an ask. {advice}")


async def find_turn(tk: "Client", args: Namespace, terminal: Terminal) -> "Turn":
    found = await _find(tk, args, terminal, "tail", asks=False)
    if not isinstance(found, SessionInfo):
        return tk.turn(found.id)
    if turn := await latest_turn(tk, found):
        return turn
    show = command(args.app, "show", "--session", found.id)
    raise NotFound(f"Session {found.id!r} has had no turn to follow. Read it: {show}")


async def latest_turn(tk: "Client", session: SessionInfo) -> "Turn | None":
    """Its open turn, or else its newest."""
    if session.open_turn:
        return tk.turn(session.open_turn)
    newest = await tk.turns.list(session=session.id, limit=1, newest_first=True)
    return tk.turn(newest[0].id) if newest else None


async def find_any(tk: "Client", args: Namespace, terminal: Terminal) -> "Ask | Turn | SessionInfo":
    return await _find(tk, args, terminal, "show", asks=not args.steps)


async def _find(
    tk: "Client", args: Namespace, terminal: Terminal, verb: str, *, asks: bool
) -> "Ask | Turn | SessionInfo":
    """An id comes before a session, so that no new session changes what a script reads."""
    if args.session:
        return await tk.session(args.id).info()
    try:
        found = await _by_id(tk, args.id, asks)
    except (NotFound, InvalidInput) as error:
        if session := await _session(tk, args.id):
            return session
        if isinstance(error, InvalidInput):
            raise
        raise NotFound(
            f"App {tk.app!r} has no turn {args.id!r}, and no session of that name. "
            "List them with: turnkeep ps, or turnkeep sessions"
        ) from None
    if await _session(tk, args.id):
        other = command(args.app, verb, "--session", args.id)
        terminal.note(line(f"This is {found.id}. For the session of that name: ", other))
    return found


async def _by_id(tk: "Client", prefix: str, asks: bool) -> "Ask | Turn":
    with suppress(NotFound):
        if asks:
            return await tk.inbox.find(prefix)
    return await tk.turns.find(prefix)


async def _session(tk: "Client", name: str) -> SessionInfo | None:
    with suppress(NotFound, InvalidInput, TooLarge):
        return await tk.session(name).info()
    return None
