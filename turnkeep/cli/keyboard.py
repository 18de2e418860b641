"""The terminal's keyboard, while no line is being edited."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

_PAUSE_SECONDS = 0.7


@contextmanager
def unechoed(stdin: TextIO, *, by_line: bool = False) -> Iterator[None]:
    """Keep what is typed off the screen. It stays there to be read, and Ctrl-C still works."""
    if sys.platform == "win32" or not stdin.isatty():
        yield
        return
    import termios

    before, during = termios.tcgetattr(stdin), termios.tcgetattr(stdin)
    during[3] &= ~(termios.ECHO if by_line else termios.ECHO | termios.ICANON)
    termios.tcsetattr(stdin, termios.TCSANOW, during)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal was closed
            termios.tcsetattr(stdin, termios.TCSANOW, before)


async def drop_typed_ahead(stdin: TextIO) -> None:
    """Drop keys until the typing pauses, or the end of "okay" would answer a prompt with "y"."""
    if sys.platform == "win32":
        return
    import select
    import termios

    with unechoed(stdin):
        while select.select([stdin], [], [], 0)[0]:
            termios.tcflush(stdin, termios.TCIFLUSH)
            await asyncio.sleep(_PAUSE_SECONDS)
