"""The menus of `turnkeep chat`: the choices at each kind of ask, and after Ctrl-C."""

import shlex
from argparse import ArgumentTypeError
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, get_args

from turnkeep.cli.chat.editing import edited_arguments
from turnkeep.cli.chat.slash import COMMANDS, QUIT_COMMANDS, READING_COMMANDS
from turnkeep.cli.options import json_object
from turnkeep.cli.render import answers
from turnkeep.cli.terminal import Terminal
from turnkeep.cli.turns import breakpoints
from turnkeep.core.asks.models import Ask, AskKind, Outcome
from turnkeep.core.errors import InvalidDecision
from turnkeep.core.turn.breakpoints import Breakpoint
from turnkeep.core.wire import JsonObject


@dataclass(frozen=True)
class CancelTurn:
    reason: str | None


@dataclass(frozen=True)
class SetBreakpoints:
    points: list[Breakpoint]


@dataclass(frozen=True)
class RunToEnd:
    pass


@dataclass(frozen=True)
class Read:
    """Run a slash command that only shows something."""

    command: str


Action = JsonObject | Read | CancelTurn | SetBreakpoints | RunToEnd | None
"""A decision's fields, or something to do to the turn. None leaves the ask open."""


@dataclass(frozen=True)
class Choice:
    name: str
    key: str
    """The one-letter shortcut. If it is empty, the name must be typed in full."""
    action: Callable[[Terminal, Ask, str], Awaitable[Action]]
    """Builds the action from the rest of the typed line."""
    aliases: tuple[str, ...] = ()

    @property
    def shown(self) -> str:
        return self.name.replace(self.key, f"[{self.key}]", 1) if self.key else self.name


def _no_argument(name: str, key: str, action: Action, *aliases: str) -> Choice:
    async def act(terminal: Terminal, ask: Ask, rest: str) -> Action:
        # "yes, but only half" must not approve the whole.
        if rest:
            edit = " To change the call, edit it." if name == "approve" else ""
            raise InvalidDecision(f"Give the word {name} alone.{edit}")
        return action

    return Choice(name, key, act, aliases)


def _edit(**fields: Any) -> Choice:
    async def edit(terminal: Terminal, ask: Ask, rest: str) -> Action:
        try:
            args = json_object(rest) if rest else await edited_arguments(terminal, ask.args)
        except ArgumentTypeError as error:
            raise InvalidDecision(f"Nothing was changed: {error}.") from None
        if args is None and terminal.interactive:
            raise InvalidDecision("Nothing was changed.")
        return None if args is None else {**fields, "args": args}

    return Choice("edit", "e", edit)


async def _deny(terminal: Terminal, ask: Ask, rest: str) -> Action:
    if rest or not terminal.interactive:
        return {"verdict": "deny", "reason": rest or None}
    reason = await terminal.ask("reason (optional)> ")
    return None if reason is None else {"verdict": "deny", "reason": reason.strip() or None}


async def _answer(terminal: Terminal, ask: Ask, rest: str) -> Action:
    text = rest or await terminal.ask("result, in the tool's place> ", fresh=True)
    return None if text is None else {"verdict": "answer", "text": text}


def _outcome(outcome: Outcome) -> Choice:
    async def resolve(terminal: Terminal, ask: Ask, rest: str) -> Action:
        if rest and outcome != "happened":
            raise InvalidDecision("Only a call that happened has a result. Give the word alone.")
        return {"verdict": "resolve", "outcome": outcome, "result": rest or None}

    return Choice(outcome, outcome[0], resolve)


async def _break(terminal: Terminal, ask: Ask, rest: str) -> Action:
    text = rest or await terminal.ask("stop at (empty for nowhere)> ", fresh=True)
    if text is None:
        raise InvalidDecision("The breakpoints were not changed.")
    try:
        return SetBreakpoints([breakpoints.parse(name) for name in shlex.split(text)])
    except (ArgumentTypeError, ValueError) as error:
        raise InvalidDecision(f"Nothing was changed: {error}.") from None


async def _cancel(terminal: Terminal, ask: Ask, rest: str) -> Action:
    return CancelTurn(rest or None)


async def _leave(terminal: Terminal, ask: Ask, rest: str) -> Action:
    return None


_DENY = Choice("deny", "d", _deny, ("no", "n"))
# It has no shortcut, since a slip of one key would stop all later asks.
_ALWAYS = _no_argument("always", "", {"verdict": "approve", "remember": True})
_EXIT_CHOICES = Choice("cancel", "", _cancel), Choice("later", "l", _leave)

_CHOICES: dict[AskKind, list[Choice]] = {
    "approval": [
        _no_argument("approve", "a", {"verdict": "approve"}, "yes", "y"),
        _edit(verdict="approve"),
        _DENY,
        Choice("answer", "w", _answer),
    ],
    "unknown_outcome": [*map(_outcome, get_args(Outcome))],
    "question": [_DENY],
    "breakpoint": [
        _no_argument("step", "s", {"verdict": "resume", "step": True}),
        _no_argument("continue", "c", {"verdict": "resume"}),
        _no_argument("run", "r", RunToEnd()),
        _edit(verdict="resume", step=True),
        Choice("break", "b", _break),
    ],
}


async def choose(terminal: Terminal, ask: Ask, draft: str = "") -> Action:
    """`draft` is an answer that was refused, to be edited."""
    choices = [c for c in (*_CHOICES[ask.kind], *_EXIT_CHOICES) if ask.tool or c.name != "edit"]
    if ask.kind == "question":
        return await _reply(terminal, ask, choices, draft)
    if terminal.interactive and ask.kind == "approval" and ask.policy.allow_remember:
        choices.insert(1, _ALWAYS)
    menu = ", ".join(choice.shown for choice in choices)
    if (typed := await terminal.ask(f"{menu}> ", fresh=True)) is None:
        return None
    name, _, rest = typed.strip().partition(" ")
    if terminal.interactive and name in (*READING_COMMANDS, *QUIT_COMMANDS):
        return Read(name) if name in READING_COMMANDS else None
    for choice in choices:
        if name and name.lower() in (choice.name, choice.key, *choice.aliases):
            return await choice.action(terminal, ask, rest.strip())
    raise InvalidDecision(f"Answer with one of: {menu}.")


async def _reply(terminal: Terminal, ask: Ask, choices: Sequence[Choice], draft: str) -> Action:
    """Any text answers a question, "no" included, so the other choices take a slash."""
    commands = {f"/{choice.name}": choice for choice in choices}
    prompt = f"{'secret' if ask.secret else 'answer'} (or {', '.join(commands)})> "
    typed = await terminal.ask(prompt, draft=draft, fresh=True, secret=ask.secret)
    if typed is None or typed.strip() in QUIT_COMMANDS:
        return None
    name, _, rest = typed.strip().partition(" ")
    # No part of a secret may become a reason, which is stored.
    if name in commands and not (ask.secret and rest):
        return await commands[name].action(terminal, ask, rest.strip())
    if terminal.interactive and not ask.secret and name.startswith("/"):
        if name in READING_COMMANDS:
            return Read(name)
        # An answer cannot be taken back, so a mistyped command is not sent. A path is.
        word = name[1:] if name.startswith("//") else name
        if get_close_matches(word.lower(), [*commands, *COMMANDS, *QUIT_COMMANDS], cutoff=0.8):
            if word == name:
                raise InvalidDecision(
                    f"Nothing was sent. Give an answer, or one of: {', '.join(commands)}. "
                    "To send it as text, start with //."
                )
            typed = typed.replace("/", "", 1)
    return {"verdict": "answer", "text": answers.as_sent(ask, typed)}


async def on_interrupt(terminal: Terminal) -> str:
    """Ask what to do after Ctrl-C. Returns `cancel`, `pause`, `wait` or `leave`."""
    names = "cancel", "pause", "wait", "leave"
    menu = ", ".join(f"[{name[0]}]{name[1:]}" for name in names)
    while (typed := await terminal.ask(f"{menu}> ", fresh=True)) is not None:
        for name in names:
            if typed.strip().lower() in (name, name[0]):
                return name
    return "leave"
