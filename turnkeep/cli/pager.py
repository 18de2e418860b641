"""Shows long output in a pager, as git does."""

import pydoc

from rich.console import RenderableType

from turnkeep.cli.terminal import Terminal


def page(terminal: Terminal, pager: str | None, *things: RenderableType) -> None:
    """Print a result, through the shell command `pager` if it is taller than the terminal."""
    if not (pager and terminal.interactive and terminal.out.file.isatty()):
        terminal.say(*things)
        return
    with terminal.out.capture() as captured:
        terminal.say(*things)
    text, size = captured.get(), terminal.out.size
    if sum(len(row) // size.width + 1 for row in text.splitlines()) < size.height:
        terminal.say(*things)
    else:
        pydoc.pipepager(text, f'export LESS="${{LESS-FRX}}" LV="${{LV--c}}"; {pager}')
