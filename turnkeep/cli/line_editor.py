"""Text typed at a terminal, with editing keys, history and pastes of several lines."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent, merge_key_bindings
from prompt_toolkit.output import create_output

_KEYS = KeyBindings()


@_KEYS.add("c-c", filter=Condition(lambda: bool(get_app().current_buffer.text)) & ~is_searching)
def _clear(event: KeyPressEvent) -> None:
    event.current_buffer.cancel_completion()
    event.current_buffer.text = ""


_LINE_KEYS = KeyBindings()


@_LINE_KEYS.add("escape", "enter")
@_LINE_KEYS.add("c-j")
def _add_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


class _Commands(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for command, meaning in self._commands.items():
            if typed and command.startswith(typed):
                yield Completion(command, -len(typed), display_meta=meaning)


async def read_line(
    stdin: TextIO,
    screen: TextIO,
    prompt: str,
    draft: str,
    *,
    fresh: bool,
    secret: bool,
    history: History | None,
    commands: Mapping[str, str],
) -> str | None:
    """Returns None after Ctrl-D or Ctrl-C on an empty line."""
    keys, output = create_input(stdin), create_output(screen)
    if fresh:
        clear_typeahead(keys)

    def wrapped_prompt() -> StyleAndTextTuples:
        rows = textwrap.wrap(prompt, max(output.get_size().columns - 8, 20))
        return [("bold", "\n".join(rows) + " ")]

    session: PromptSession[str] = PromptSession(
        wrapped_prompt,
        history=history,
        is_password=secret,
        key_bindings=_KEYS if secret else merge_key_bindings([_KEYS, _LINE_KEYS]),
        completer=_Commands(commands) if commands else None,
        # The menu's rows are kept free only while this holds.
        complete_while_typing=Condition(lambda: get_app().current_buffer.text.startswith("/")),
        reserve_space_for_menu=len(commands) + 1,
        enable_open_in_editor=not secret,
        input=keys,
        output=output,
    )
    try:
        # Signals and stray errors stay with the handlers that the process already has.
        return await session.prompt_async(
            default=draft, handle_sigint=False, set_exception_handler=False
        )
    except (EOFError, KeyboardInterrupt):
        return None
