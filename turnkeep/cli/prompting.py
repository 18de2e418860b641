"""Puts an ask to the person in a chat. To support another kind of ask, add it to `_CHOICES`."""

import asyncio
from argparse import ArgumentTypeError
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

from turnkeep.cli.options import json_object
from turnkeep.cli.render import asks
from turnkeep.cli.render.escaping import json_text
from turnkeep.cli.render.text import line
from turnkeep.cli.tasks import stop
from turnkeep.cli.terminal import Terminal
from turnkeep.core.asks import Ask, AskKind, Outcome
from turnkeep.core.errors import AlreadyDecided, InvalidDecision, TooLarge, Unavailable
from turnkeep.core.wire import JsonObject

if TYPE_CHECKING:
    from turnkeep.client import Client

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Choice:
    words: tuple[str, ...]
    """What may be typed. The first is shown, and its initial works too."""
    decision: Callable[[Terminal, Ask, str], Awaitable[JsonObject | None]]
    """The decision's fields, given the rest of the line. None leaves the ask open."""


async def _approve(terminal: Terminal, ask: Ask, rest: str) -> JsonObject | None:
    # "yes, but only half" must not approve the whole.
    if rest:
        raise InvalidDecision("To approve, give the word alone. To change the call, edit it.")
    return {"verdict": "approve"}


async def _edit(terminal: Terminal, ask: Ask, rest: str) -> JsonObject | None:
    text = rest or await terminal.ask("arguments> ", draft=json_text(ask.args), fresh=True)
    try:
        return None if text is None else {"verdict": "approve", "args": json_object(text)}
    except ArgumentTypeError as error:
        raise InvalidDecision(f"Nothing was changed: {error}.") from None


async def _deny(terminal: Terminal, ask: Ask, rest: str) -> JsonObject | None:
    if rest or not terminal.interactive:
        return {"verdict": "deny", "reason": rest or None}
    reason = await terminal.ask("reason (optional)> ", fresh=True)
    return None if reason is None else {"verdict": "deny", "reason": reason.strip() or None}


def _outcome(outcome: Outcome) -> Choice:
    async def decision(terminal: Terminal, ask: Ask, rest: str) -> JsonObject | None:
        if rest and outcome != "happened":
            raise InvalidDecision("Only a call that happened has a result. Give the word alone.")
        return {"verdict": "resolve", "outcome": outcome, "result": rest or None}

    return Choice((outcome,), decision)


async def _leave(terminal: Terminal, ask: Ask, rest: str) -> JsonObject | None:
    return None


_CHOICES: dict[AskKind, list[Choice]] = {
    "approval": [
        Choice(("approve", "yes", "y"), _approve),
        Choice(("edit",), _edit),
        Choice(("deny", "no", "n"), _deny),
        Choice(("later",), _leave),
    ],
    "unknown_outcome": [*map(_outcome, get_args(Outcome)), Choice(("later",), _leave)],
}


async def settle(tk: "Client", terminal: Terminal, ask: Ask, *, by: str, app: str | None) -> bool:
    """Whether the ask got a decision, here or elsewhere."""
    terminal.note(asks.card(ask, brief=True))
    if ask.kind not in _CHOICES:
        return False
    while True:
        choosing = asyncio.create_task(_choose(terminal, ask))
        watching = asyncio.create_task(_closed(tk, ask))
        try:
            done, _ = await asyncio.wait([choosing, watching], return_when="FIRST_COMPLETED")
        finally:
            await stop(choosing, watching)
        if choosing not in done:
            watching.result()
            terminal.note(line(("The ask was closed elsewhere.", "yellow")))
            return True
        try:
            if (fields := choosing.result()) is None:
                return False
            receipt = await tk.inbox.decide(ask=ask.id, by=by, **fields)
        except AlreadyDecided as error:
            terminal.note(line((str(error), "yellow")))
            return True
        except (InvalidDecision, TooLarge) as error:
            terminal.error(str(error))
            # A script's next line was not written as a second try.
            if not terminal.interactive:
                return False
        else:
            if receipt.status == "pending":
                terminal.note(asks.pending(app))
            return True


async def _choose(terminal: Terminal, ask: Ask) -> JsonObject | None:
    choices = _CHOICES[ask.kind]
    menu = ", ".join(f"[{choice.words[0][0]}]{choice.words[0][1:]}" for choice in choices)
    answer = await terminal.ask(f"{menu}> ", fresh=True)
    if answer is None:
        return None
    word, _, rest = answer.strip().partition(" ")
    for choice in choices:
        if word.lower() in (*choice.words, choice.words[0][0]):
            return await choice.decision(terminal, ask, rest.strip())
    raise InvalidDecision(f"Answer with one of: {menu}.")


async def _closed(tk: "Client", ask: Ask) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        with suppress(Unavailable):
            if all(other.id != ask.id for other in await tk.inbox.list(ask.session, verify=False)):
                return
