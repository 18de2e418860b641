"""`turnkeep answer`: answers a question, or gives a gated call its result."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.lookup import find_ask
from turnkeep.cli.render import answers, asks
from turnkeep.cli.render.text import line
from turnkeep.cli.terminal import Terminal
from turnkeep.cli.turns import decisions
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import AlreadyDecided, InvalidDecision, InvalidInput

if TYPE_CHECKING:
    from turnkeep.client import Client

_IN_ARGV = (
    "This answer is a secret, and your shell may keep it. Next time, leave TEXT out or use -."
)


def configure(parser: ArgumentParser) -> None:
    decisions.configure(parser)
    text = parser.add_argument(
        "text",
        metavar="TEXT",
        help="the answer, or - to read it from stdin; leave it out to be prompted, as for a secret",
    )
    # With nargs="?", argparse would refuse a text that follows an option.
    text.required = False


async def run(args: Namespace, terminal: Terminal) -> Exit:
    if args.text is None and not terminal.interactive:
        raise InvalidInput("Give the answer as TEXT, or give - to read it from stdin.")
    async with connect(args) as tk:
        ask, text = await find_ask(tk, args.ask), args.text
        # Reading a terminal's stdin would echo the secret.
        if text is None or (text == "-" and ask.secret and terminal.interactive):
            return await _prompt(tk, ask, args, terminal)
        if text == "-":
            text = await terminal.stdin.rest()
            if ask.secret:
                text = text.removesuffix("\n").removesuffix("\r")
        elif ask.secret:
            terminal.note(line((_IN_ARGV, "yellow")))
        return await _send(tk, ask, args, terminal, text)


async def _prompt(tk: "Client", ask: Ask, args: Namespace, terminal: Terminal) -> Exit:
    terminal.note(asks.card(ask, brief=True))
    if ask.status != "open":
        raise AlreadyDecided(f"Ask {ask.id} is already {ask.status}.")
    prompt, draft = "secret> " if ask.secret else "answer> ", ""
    while (
        text := await terminal.ask(prompt, draft=draft, fresh=True, secret=ask.secret)
    ) is not None:
        try:
            return await _send(tk, ask, args, terminal, text)
        except InvalidDecision as error:
            terminal.error(str(error))
            draft = "" if ask.secret else text
    terminal.note("Nothing was answered. The ask is still open.")
    return Exit.WAITING


async def _send(tk: "Client", ask: Ask, args: Namespace, terminal: Terminal, text: str) -> Exit:
    text = answers.as_sent(ask, text)
    return await decisions.decide_found(tk, ask, args, terminal, "answer", text=text)
