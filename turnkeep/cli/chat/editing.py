"""Lets a person change a call's arguments."""

from argparse import ArgumentTypeError

from turnkeep.cli.options import json_object
from turnkeep.cli.render.escaping import json_text, name, source_line
from turnkeep.cli.render.text import line
from turnkeep.cli.terminal import Terminal
from turnkeep.core.wire import JsonObject


async def edited_arguments(terminal: Terminal, args: JsonObject) -> JsonObject | None:
    """The new arguments, or None if the person gave up. Raises `ArgumentTypeError` for bad JSON."""
    # A text with hidden characters is edited as JSON, where they can be seen.
    texts = {k: v for k, v in args.items() if isinstance(v, str) and source_line(v) == v}
    is_mostly_text = len(texts) == len(args) == 1 or any("\n" in text for text in texts.values())
    if not (terminal.interactive and is_mostly_text) or terminal.err.is_dumb_terminal:
        typed = await terminal.ask("arguments> ", draft=json_text(args), fresh=True)
        return None if typed is None else json_object(typed)
    terminal.note(line(("Enter accepts. Ctrl-J adds a line.", "dim")))
    edited: JsonObject = {}
    for key, value in args.items():
        label, draft = (key, value) if key in texts else (f"{key} (JSON)", json_text(value))
        while key not in edited:
            if (typed := await terminal.ask(f"{name(label)}> ", draft=draft, fresh=True)) is None:
                return None
            try:
                edited[key] = typed if key in texts else json_object(f'{{"v": {typed}}}')["v"]
            except ArgumentTypeError:  # ask again, to keep the edits of the other arguments
                terminal.error('That is not JSON. Give a value like 500, true or "text".')
                draft = typed
    return edited
