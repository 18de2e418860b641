"""What the commands that decide an ask have in common."""

import asyncio
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.lookup import find_ask
from turnkeep.cli.render import answers, arguments, asks, standing
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import line, short
from turnkeep.cli.terminal import Terminal
from turnkeep.core.arguments import masked, with_exact_decimals
from turnkeep.core.asks.models import Ask, Receipt, Verdict
from turnkeep.core.asks.standing import Standing
from turnkeep.core.errors import NotFound, Unavailable

if TYPE_CHECKING:
    from turnkeep.client import Client

_TAKE_UP_SECONDS = 2.0


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("ask", metavar="ASK", help="an ask's id, or the start of it")
    options.add_by(parser)
    options.add_roles(parser)
    options.add_app(parser)
    options.add_json(parser, "the receipt as JSON")


async def left_open(tk: "Client", receipt: Receipt) -> Ask | None:
    """The ask, if the decision was counted and the quorum is not met."""
    with suppress(NotFound, Unavailable):
        if receipt.status == "applied" and (ask := await tk.inbox.get(receipt.ask)).votes:
            return ask if ask.status == "open" else None
    return None


async def _held_up(tk: "Client", ask: Ask) -> Standing | None:
    """Where a call that was let through stands, if it does not run yet."""
    with suppress(NotFound, Unavailable, TimeoutError):
        async with asyncio.timeout(_TAKE_UP_SECONDS):
            while (stands := await tk.inbox.standing(ask.id)).waits_for == "check":  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            return stands if stands.waits_for in ("ask", "earlier_call") else None
    return None


def _may_be_unseen(ask: Ask, edit_or_digest: object) -> bool:
    """Whether someone else edited the arguments, perhaps after the user read them.

    Until the quorum is met, an edit leaves the ask open under the same id.
    """
    return ask.status == "open" and ask.is_edited and edit_or_digest is None


async def decide(args: Namespace, terminal: Terminal, verdict: Verdict, /, **fields: Any) -> Exit:
    async with connect(args) as tk:
        ask = await find_ask(tk, args.ask)
        return await decide_found(tk, ask, args, terminal, verdict, **fields)


async def decide_found(
    tk: "Client", ask: Ask, args: Namespace, terminal: Terminal, verdict: Verdict, /, **fields: Any
) -> Exit:
    if text := fields.get("args"):
        fields["args"] = with_exact_decimals(text, ask.parameters or {})
    if (
        terminal.interactive
        and verdict == "approve"
        and _may_be_unseen(ask, text or fields["digest"])
    ):
        terminal.note(asks.card(ask, brief=True))
        if not await terminal.confirm("The arguments were edited. Approve these?"):
            terminal.note("Nothing was approved.")
            return Exit.FAILED
        fields["digest"] = ask.digest
    receipt = await tk.inbox.decide(
        ask=ask.id, verdict=verdict, by=args.by, roles=args.roles, **fields
    )
    after = await left_open(tk, receipt)
    if receipt.note:
        terminal.note(asks.card(await tk.inbox.get(ask.id), brief=True))
    if args.json:
        terminal.json(receipt)
    elif receipt.note:
        terminal.say(
            f"Not approved yet. To run these arguments, {verdict} {short(ask.id)} with no edit."
        )
    elif not after:
        edit = fields.get("args")
        if edit is not None:
            edit = masked(edit, ask.parameters or {})
        about = asks.subject(ask) if edit is None else arguments.one_line(edit)
        if (
            terminal.out.file.isatty()
            and verdict == "approve"
            and (ask.preview or arguments.has_lines(edit or ask.args))
        ):
            # The preview is of the old arguments, so an edit is shown without it.
            terminal.say(asks.card(ask, brief=True) if edit is None else arguments.in_full(edit))
            about = ""
        call = about if answers.wanted(ask) else f"{name(ask.tool or ask.agent)} {about}"
        done = (
            asks.PAST_TENSE[verdict].capitalize()
            if receipt.status == "applied"
            else f"Sent {verdict}"
        )
        terminal.say(line((done, "bold"), " ", (short(ask.id), "cyan"), f": {call}".rstrip()))
    else:
        terminal.say(asks.vote_counted(after))
    if args.json and after:
        terminal.note(asks.vote_counted(after))
    if receipt.status == "pending":
        terminal.note(asks.pending(args.app))
    elif verdict == "approve" and not args.json and (stands := await _held_up(tk, ask)):
        for said in standing.lines(stands.replace(refusals=[]), args.app):
            terminal.note(said)
    return Exit.WAITING if receipt.note else Exit.DONE
