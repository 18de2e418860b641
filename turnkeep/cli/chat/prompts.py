"""Prompts the chat's user to decide an ask, and carries out their choice."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnkeep.cli.chat import slash
from turnkeep.cli.chat.choices import Action, CancelTurn, Read, RunToEnd, SetBreakpoints, choose
from turnkeep.cli.render import asks
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import counted, line
from turnkeep.cli.terminal import Terminal
from turnkeep.cli.turns.cancellation import cancel
from turnkeep.cli.turns.decisions import left_open
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import (
    AlreadyDecided,
    InvalidDecision,
    NotAllowed,
    NotFound,
    TooLarge,
    Unavailable,
)
from turnkeep.core.turn.breakpoints import Breakpoint
from turnkeep.tasks import stop

if TYPE_CHECKING:
    from turnkeep.client import Client

_POLL_SECONDS = 0.5


@dataclass
class Prompter:
    tk: "Client"
    terminal: Terminal
    by: str
    roles: list[str]
    app: str | None
    break_on: list[Breakpoint]
    """The breakpoints that the user last set."""

    async def prompt_for(self, ask: Ask) -> bool:
        """Prompt for a decision. Returns whether the ask was closed, here or elsewhere."""
        terminal = self.terminal
        self._show(ask)
        draft = ""
        while True:
            choosing = asyncio.create_task(choose(terminal, ask, draft))
            watching = asyncio.create_task(self._wait_for_change(ask))
            try:
                done, _ = await asyncio.wait([choosing, watching], return_when="FIRST_COMPLETED")
            finally:
                await stop(choosing, watching)
            if choosing not in done:
                if not (changed := watching.result()):
                    terminal.note(line(("The ask was closed elsewhere.", "yellow")))
                    if ask.secret and terminal.interactive:
                        # The rest of a half-typed secret must not become the next message.
                        await terminal.ask("Press Enter to go on> ", secret=True)
                    return True
                self._show(ask := changed)
                continue
            try:
                if (action := choosing.result()) is None:
                    return False
                if isinstance(action, dict) and ask.answer_schema and not ask.secret:
                    draft = action.get("text", "")
                if (closed := await self._perform(ask, action)) is not None:
                    return closed
            except AlreadyDecided as error:
                terminal.note(line((str(error), "yellow")))
                return True
            except (InvalidDecision, NotAllowed, NotFound, TooLarge) as error:
                terminal.error(str(error))
                # Do not prompt again on piped input: its next line was not meant as a retry.
                if not terminal.interactive:
                    return False

    def _show(self, ask: Ask) -> None:
        if self.terminal.interactive:
            self.terminal.note("", asks.fitted_card(ask))
        else:
            self.terminal.note(asks.card(ask, brief=True))

    async def _perform(self, ask: Ask, action: Action) -> bool | None:
        """Carry out `action`. Returns whether the ask is closed, or None to prompt again."""
        match action:
            case Read(command):
                await slash.run(command, self.tk.session(ask.session), self.terminal)
            case CancelTurn(reason):
                outermost = self.tk.turn([*ask.parents, ask.turn][0])
                return (await cancel(outermost, self.terminal, self.by, reason)).ended
            case SetBreakpoints(points):
                await self._set_breakpoints(ask, points)
                self.break_on = points
                self.terminal.note(line((f"{counted(len(points), 'breakpoint')} set.", "dim")))
            case RunToEnd():
                await self._set_breakpoints(ask, [])
                return await self._perform(ask, {"verdict": "resume"})
            case dict():
                receipt = await self.tk.inbox.decide(
                    ask=ask.id, by=self.by, roles=self.roles, digest=ask.digest, **action
                )
                if receipt.status == "pending":
                    self.terminal.note(asks.pending(self.app))
                if receipt.note:
                    self.terminal.note(receipt.note)
                    return None if self.terminal.interactive else False
                if waiting := await left_open(self.tk, receipt):
                    self.terminal.note(asks.vote_counted(waiting))
                    return None if self.terminal.interactive else False
                if action.get("remember") and receipt.status == "applied":
                    allowed = f"{name(ask.tool or '')} is allowed for the rest of this session."
                    self.terminal.note(line((allowed, "dim")))
                return True
        return None

    async def _set_breakpoints(self, ask: Ask, points: list[Breakpoint]) -> None:
        # Set them on every level. A parent forwards breakpoints to its sub-agent, but a decision
        # sent straight to the sub-agent could arrive first.
        for turn in (*ask.parents, ask.turn):
            await self.tk.turn(turn).set_breakpoints(points)

    async def _wait_for_change(self, ask: Ask) -> Ask | None:
        """Wait for new arguments, votes or later messages. Returns the ask, or None if it closed."""
        seen = {later.turn for later in ask.later_messages}
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(Unavailable):
                still_open = await self.tk.inbox.list(ask.session, verify=False)
                now = next((other for other in still_open if other.id == ask.id), None)
                if not now or now.decisions != ask.decisions:
                    return now
                if any(later.turn not in seen for later in now.later_messages):
                    return now
