"""A line typed at a terminal, with editing keys, history and pastes of several lines."""

import sys

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output import create_output

_HISTORY = InMemoryHistory()


async def read_line(prompt: str, draft: str, *, fresh: bool, secret: bool) -> str | None:
    """Read a line. Returns None after Ctrl-D or Ctrl-C."""
    keys = create_input(sys.stdin)
    if fresh and sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        clear_typeahead(keys)
    session: PromptSession[str] = PromptSession(
        history=None if fresh or secret else _HISTORY,
        is_password=secret,
        input=keys,
        output=create_output(sys.stderr),
    )
    try:
        # Signals and stray errors stay with the handlers that the process already has.
        return await session.prompt_async(
            [("bold", prompt)], default=draft, handle_sigint=False, set_exception_handler=False
        )
    except (EOFError, KeyboardInterrupt):
        return None
