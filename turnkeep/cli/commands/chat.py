"""`turnkeep chat`: one turn for each line, with asks decided on the spot."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from turnkeep.cli import options
from turnkeep.cli.chat.choices import QUIT_COMMANDS, on_interrupt
from turnkeep.cli.chat.ctrl_c import unless_interrupted
from turnkeep.cli.chat.prompts import Prompter
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render import asks, events
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import counted, line
from turnkeep.cli.terminal import Terminal
from turnkeep.cli.turns import breakpoints
from turnkeep.cli.turns.cancellation import cancel
from turnkeep.cli.turns.follower import WORKER_TIMEOUT_SECONDS, Follower, FollowResult
from turnkeep.cli.turns.printer import EventPrinter
from turnkeep.core.errors import NotFound, TurnkeepError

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
        self._tk = tk
        self._args = args
        self._terminal = terminal
        self._session = tk.session(args.session)
        self._agent: str | None = args.agent
        self._prompter = Prompter(tk, terminal, args.by, args.roles, args.app, args.break_on)

    async def run(self) -> Exit:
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
            if not self._terminal.interactive:
                status = max(status, result.exit)

    async def _greet(self) -> None:
        if self._terminal.interactive:
            try:
                past = counted((await self._session.info()).turns, "earlier turn")
            except NotFound:
                past = "new"
            greeting = (
                f"Session {name(self._session.id)} ({past}). /compress compacts it; /quit leaves."
            )
            self._terminal.note(line((greeting, "dim")))

    async def _open_turn(self) -> "Turn | None":
        try:
            turn_id = (await self._session.info()).open_turn
        except NotFound:
            return None
        return self._tk.turn(turn_id) if turn_id else None

    async def _new_turn(self) -> "Turn | None":
        """Read a message and send it. Returns None when the user quits."""
        draft = ""
        while (text := await self._terminal.ask("you> ", draft=draft)) is not None:
            if text.strip() in QUIT_COMMANDS:
                break
            if not text.strip():
                continue
            try:
                if await self._run_slash_command(text):
                    continue
                turn = await self._session.send(
                    text,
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

    async def _run_slash_command(self, text: str) -> bool:
        """Run `text` if it is a slash command, and return whether it was."""
        word, _, focus = text.strip().partition(" ")
        if word not in ("/compress", "/compact"):
            return False
        result = await self._session.compact(focus.strip() or None)
        self._terminal.note(events.compacted(result.model_dump()))
        return True

    async def _follow_and_prompt(self, turn: "Turn", *, show_prompt: bool) -> FollowResult | None:
        """Follow the turn, prompting at each ask. Returns None if the user left it running."""
        terminal, app = self._terminal, self._args.app
        follower = Follower(
            self._tk, turn, terminal, EventPrinter(terminal, show_prompt=show_prompt), app=app
        )
        while (result := await self._follow(turn, follower)) and result.asks:
            if not await self._prompter.prompt_for(result.asks[0]):
                terminal.note(asks.decision_commands(result.asks[0], app))
                for ask in result.asks[1:]:
                    terminal.note(asks.waiting(ask, app))
                break
        return result

    async def _follow(self, turn: "Turn", follower: Follower) -> FollowResult | None:
        if not self._terminal.interactive:
            return await follower.follow(worker_timeout=WORKER_TIMEOUT_SECONDS)
        while not (result := await unless_interrupted(follower.follow())):
            match await on_interrupt(self._terminal):
                case "cancel":
                    await cancel(turn, self._terminal, self._args.by, None)
                case "pause":
                    await turn.pause(by=self._args.by)
                case "leave":
                    break
        return result
