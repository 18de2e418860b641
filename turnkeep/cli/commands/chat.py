"""`turnkeep chat`: one turn for each line, with asks decided on the spot."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from rich.console import Group

from turnkeep.cli import options
from turnkeep.cli.chat import slash
from turnkeep.cli.chat.choices import on_interrupt
from turnkeep.cli.chat.history import history_for
from turnkeep.cli.chat.printer import ChatPrinter
from turnkeep.cli.chat.prompts import Prompter
from turnkeep.cli.chat.recap import recap
from turnkeep.cli.connection import connect
from turnkeep.cli.ctrl_c import unless_interrupted
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import asks, turns
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import counted, line
from turnkeep.cli.terminal import Terminal
from turnkeep.cli.turns import breakpoints
from turnkeep.cli.turns.cancellation import cancel
from turnkeep.cli.turns.follower import WORKER_TIMEOUT_SECONDS, Follower, FollowResult
from turnkeep.cli.turns.printer import EventPrinter
from turnkeep.core.errors import NotFound, TurnkeepError
from turnkeep.core.messages import Usage

if TYPE_CHECKING:
    from turnkeep.client import Client, Turn


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="any text that names the conversation")
    parser.add_argument("--agent", metavar="NAME", help="the agent that takes the first message")
    breakpoints.add_option(parser)
    options.add_by(parser)
    options.add_roles(parser)
    options.add_app(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    async with connect(args) as tk:
        return await _Chat(tk, args, terminal).run()


class _Chat:
    def __init__(self, tk: "Client", args: Namespace, terminal: Terminal) -> None:
        from turnkeep.client import backend_of  # slow, and not needed for the help

        self._tk = tk
        self._args = args
        self._terminal = terminal
        self._session = tk.session(args.session)
        self._agent: str | None = args.agent
        self._backend = backend_of(tk)
        self._history = history_for(self._backend.settings) if terminal.interactive else None
        self._prompter = Prompter(tk, terminal, args.by, args.roles, args.app, args.break_on)

    async def run(self) -> Exit:
        if self._terminal.interactive:
            await self._greet()
        status = Exit.DONE
        while True:
            existing = await self._open_turn()
            if existing and self._prompter.break_on:
                await existing.set_breakpoints(self._prompter.break_on)
            if not (turn := existing or await self._new_turn()):
                return status
            result = await self._follow_and_prompt(turn, show_prompt=bool(existing))
            if result is None:
                return Exit.INTERRUPTED
            if not result.state.ended:
                return result.exit
            if self._terminal.interactive:
                self._terminal.note(_cost(result.state.usage), "")
            else:
                status = max(status, result.exit)

    async def _greet(self) -> None:
        try:
            info = await self._session.info()
        except NotFound:
            info = None
        past = counted(info.turns, "earlier turn") if info else "new"
        greeting = f"Session {name(self._session.id)} ({past}). /help lists the commands."
        self._terminal.note(Group(line((greeting, "dim"))), "")
        if info and (recent := await recap(self._backend.store, info)):
            self._terminal.note(recent, "")

    async def _open_turn(self) -> "Turn | None":
        try:
            turn_id = (await self._session.info()).open_turn
        except NotFound:
            return None
        return self._tk.turn(turn_id) if turn_id else None

    async def _new_turn(self) -> "Turn | None":
        """Read a message and send it. Returns None when the user quits."""
        draft = ""
        ask = partial(self._terminal.ask, "you> ", history=self._history, commands=slash.COMMANDS)
        while (text := await ask(draft=draft)) is not None:
            draft = ""
            if text.strip() in slash.QUIT_COMMANDS:
                break
            if not text.strip():
                continue
            try:
                if (message := await slash.run(text, self._session, self._terminal)) is None:
                    continue
                turn = await self._session.send(
                    message,
                    agent=self._agent,
                    by=self._args.by,
                    roles=self._args.roles,
                    break_on=self._prompter.break_on,
                )
            except TurnkeepError as error:
                if not self._terminal.interactive or isinstance(error, NotFound):
                    raise
                self._terminal.error(str(error))
                draft = text
            else:
                self._agent = None
                return turn
        return None

    async def _follow_and_prompt(self, turn: "Turn", *, show_prompt: bool) -> FollowResult | None:
        """Follow the turn, prompting at each ask. Returns None if the user left it running."""
        terminal, app = self._terminal, self._args.app
        follow: Callable[[], Awaitable[FollowResult | None]]
        if terminal.interactive:
            printer = ChatPrinter(terminal, show_prompt=show_prompt)
            follower = Follower(
                self._tk, turn, terminal, printer, app=app, hint_if_interrupted=False
            )
            follow = partial(self._follow_on_screen, turn, follower, printer)
        else:
            show = EventPrinter(terminal, show_prompt=show_prompt)
            follower = Follower(self._tk, turn, terminal, show, app=app)
            follow = partial(follower.follow, worker_timeout=WORKER_TIMEOUT_SECONDS)
        while (result := await follow()) and result.asks:
            if not await self._prompter.prompt_for(result.asks[0]):
                terminal.note(asks.decision_commands(result.asks[0], app))
                for ask in result.asks[1:]:
                    terminal.note(asks.waiting(ask, app))
                break
        return result

    async def _follow_on_screen(
        self, turn: "Turn", follower: Follower, printer: ChatPrinter
    ) -> FollowResult | None:
        terminal = self._terminal
        while True:
            with terminal.busy(printer):
                result = await unless_interrupted(follower.follow())
                printer.flush()
            if result:
                return result
            terminal.note(line(("The turn is still running.", "yellow")))
            match await on_interrupt(terminal):
                case "cancel":
                    await cancel(turn, terminal, self._args.by, None)
                case "pause":
                    await turn.pause(by=self._args.by)
                case "leave":
                    follower.print_tail_hint()
                    return None


def _cost(used: Usage) -> Group:
    unpriced = ", price unknown" if used.unpriced_requests == used.requests else ""
    words = turns.usage(used) + unpriced if used.requests else "No model requests"
    return Group(line((words, "dim")))
