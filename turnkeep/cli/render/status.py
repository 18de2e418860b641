"""The line that says what is running."""

from dataclasses import dataclass, field

from rich.console import Console, ConsoleOptions, RenderResult
from rich.spinner import Spinner

from turnkeep.cli.render.text import line, span


@dataclass
class Status:
    doing: str
    hint: str = ""
    _spinner: Spinner = field(default_factory=lambda: Spinner("dots", style="cyan"))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        now = console.get_time()
        seconds = now - (self._spinner.start_time or now)
        notes = [f"{seconds:.0f}s" if seconds < 120 else span(seconds), self.hint]
        self._spinner.text = line(self.doing, (f"  {' · '.join(filter(None, notes))}", "dim"))
        (shown, *_) = console.render_lines(
            self._spinner, options.update(no_wrap=True, overflow="ellipsis"), pad=False
        )
        yield from shown
