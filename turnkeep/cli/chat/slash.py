"""The slash commands of `turnkeep chat`."""

import asyncio
import os
from difflib import get_close_matches
from shutil import which
from typing import TYPE_CHECKING

from rich.console import Group
from rich.table import Table

from turnkeep.cli import ctrl_c
from turnkeep.cli.pager import page
from turnkeep.cli.render import events
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.status import Status
from turnkeep.cli.render.text import line
from turnkeep.cli.render.transcript import transcript
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import NotFound
from turnkeep.core.messages import Message, ToolResult

if TYPE_CHECKING:
    from turnkeep.client import Session

COMMANDS = {
    "/help": "List the commands and the keys",
    "/output": "Show the latest results in full",
    "/transcript": "Show the whole session",
    "/compress": "Summarise the session [FOCUS]",
    "/quit": "Leave; the session is kept",
}
QUIT_COMMANDS = "/quit", "/exit"
READING_COMMANDS = "/help", "/output", "/transcript"
"""They change nothing, so they also work at an ask."""

_COMPRESS_COMMANDS = "/compress", "/compact"
_KEYS = {
    "Alt-Enter, Ctrl-J": "Add a line",
    "Ctrl-X Ctrl-E": "Write in $EDITOR",
    "Up, Ctrl-R": "Recall or search earlier messages",
    "Ctrl-C": "Clear the line, or interrupt a turn",
    "Ctrl-D": "Leave",
    "//TEXT": "Send /TEXT to the agent",
}


async def run(text: str, session: "Session", terminal: Terminal) -> str | None:
    """Run `text` if it is a command. If it is not, return the message to send."""
    word, _, rest = text.strip().partition(" ")
    if terminal.interactive:
        word = word.split()[0]  # a line break ends it too
    if word in _COMPRESS_COMMANDS:
        with terminal.busy(Status("Compacting")):
            result = await session.compact(rest.strip() or None)
        terminal.note(events.compacted(result.model_dump()))
    elif not terminal.interactive or not word.startswith("/"):
        return text
    elif word.startswith("//") and word[2:3] not in ("", "/"):
        return text.replace("/", "", 1)
    elif "/" in word[1:]:  # a path, or a comment in code
        return text
    elif word == "/help":
        terminal.note(_help())
    elif word in READING_COMMANDS:
        await _page(session, terminal, latest=word == "/output")
    else:
        close = get_close_matches(word.lower(), [*COMMANDS, "/compact", "/exit"], 1)
        advice = f"Did you mean {close[0]}?" if close else "/help lists them."
        unknown = f"There is no command {name(word)}. {advice}"
        terminal.note(
            Group(line((unknown, "yellow"), (" To send it as text, start with //.", "dim")))
        )
    return None


async def _page(session: "Session", terminal: Terminal, *, latest: bool) -> None:
    try:
        messages = await session.messages()
    except NotFound:
        messages = []
    if latest:
        messages = _latest_with_results(messages)
    if messages:
        pager = None if terminal.out.is_dumb_terminal else os.environ.get("PAGER", which("less"))
        with ctrl_c.ignored():
            await asyncio.to_thread(page, terminal, pager, transcript(messages, whole=True))
    else:
        terminal.note("No tool has returned anything yet." if latest else "The session is empty.")


def _latest_with_results(messages: list[Message]) -> list[Message]:
    """From the last request that a tool returned something for."""
    start, found = 0, len(messages)
    for at, message in enumerate(messages):
        if isinstance(message, ToolResult):
            found = start
        elif message.kind == "user" and not message.synthetic:
            start = at
    return messages[found:]


def _help() -> Table:
    rows = Table.grid(padding=(0, 2))
    for words, meaning in (*COMMANDS.items(), ("", ""), *_KEYS.items()):
        rows.add_row(line((words, "cyan")), meaning)
    return rows
