"""A command's stdin, stdout and stderr. All output goes through here, and is escaped."""

import asyncio
import codecs
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TextIO

from pydantic_core import to_jsonable_python
from rich.console import Console, RenderableType
from rich.text import Text

from turnkeep.cli import ctrl_c, keyboard
from turnkeep.cli.render.escaping import escaped, json_text
from turnkeep.cli.render.text import ByDevice, line
from turnkeep.cli.stdin import Stdin

if TYPE_CHECKING:
    from prompt_toolkit.history import History

_REDRAW_SECONDS = 0.1


class PipeClosed(Exception):
    """The reader of the output closed the pipe."""


class _Console(Console):
    def render_str(self, text: str, **_: Any) -> Text:
        """Treat every plain string, in table cells too, as text: never markup or control codes."""
        return Text(escaped(text))

    def on_broken_pipe(self) -> None:
        raise PipeClosed


class Terminal:
    def __init__(self, stdin: TextIO, stdout: TextIO, stderr: TextIO) -> None:
        self.stdin = Stdin(stdin)
        self._keys, self._stderr = stdin, stderr
        self.interactive = stdin.isatty() and stderr.isatty()
        self.out: Console = _Console(file=stdout, highlight=False)
        self.err: Console = _Console(file=stderr, highlight=False)
        self._mid_line = False

    def say(self, *things: RenderableType) -> None:
        """The command's result, on stdout. Style text with `render.text.line`."""
        self._print(self.out, things)

    def note(self, *things: RenderableType) -> None:
        """Progress and advice, on stderr."""
        self._print(self.err, things)

    def error(self, message: str) -> None:
        self.note(line(("Error: ", "bold red"), message))

    def json(self, value: object, *, one_line: bool = False) -> None:
        """One JSON value on stdout. Models are dumped in JSON mode."""
        data = to_jsonable_python(value, inf_nan_mode="null")
        indent = None if one_line else 2
        if codecs.lookup(self.out.encoding).name == "utf-8":
            self._write(self.out, json_text(data, indent) + "\n")
        else:
            self._write(self.out, json.dumps(data, indent=indent) + "\n")

    def document(self, text: str) -> None:
        """Write a file's content to stdout: escaped on a terminal, otherwise exact."""
        shown = escaped(text.replace("\r\n", "\n")) if self.out.file.isatty() else text
        self._write(self.out, shown)

    def stream(self, text: str) -> None:
        """A piece of running text, on stdout. Whatever is printed next starts a new line."""
        if text:
            self._write(self.out, escaped(text))
            self._mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            self._write(self.out, "\n")

    @contextmanager
    def busy(self, status: RenderableType) -> Iterator[None]:
        """Keep `status` drawn below whatever `note` prints, if a person is there to see it."""
        if not self.interactive or self.err.is_dumb_terminal:
            yield
            return
        from rich.live import Live

        live = Live(
            status,
            console=self.err,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

        # Not Rich's own thread, which would draw while an event changes `status`.
        async def redraw() -> None:
            while True:
                await asyncio.sleep(_REDRAW_SECONDS)
                live.refresh()

        with keyboard.unechoed(self._keys), live:
            redrawing = asyncio.create_task(redraw())
            try:
                yield
            finally:
                redrawing.cancel()

    async def ask(
        self,
        prompt: str,
        *,
        draft: str = "",
        fresh: bool = False,
        secret: bool = False,
        history: "History | None" = None,
        commands: Mapping[str, str] | None = None,
    ) -> str | None:
        """A line from stdin, or None at its end.

        At a terminal, `draft` is there to be edited, and `fresh` drops what was typed ahead.
        A `secret` is never shown. The arrow keys recall `history`, and `commands`, which maps
        each to its meaning, are completed.
        """
        self.end_line()
        if self.interactive:
            if fresh:
                await keyboard.drop_typed_ahead(self._keys)
            if self.err.is_dumb_terminal:
                return await self._ask_plainly(escaped(prompt), draft, secret=secret)
            from turnkeep.cli import line_editor  # slow to import

            return await line_editor.read_line(
                self._keys,
                self._stderr,
                escaped(prompt),
                draft,
                fresh=fresh,
                secret=secret,
                history=history,
                commands=commands or {},
            )
        answer = await self.stdin.line()
        if answer is not None:
            self.note(line((prompt, "bold"), "(secret)" if secret else answer))
        return answer

    async def _ask_plainly(self, prompt: str, draft: str, *, secret: bool) -> str | None:
        """For a terminal that cannot move its cursor, and so edits each line by itself."""
        if draft:
            self.note(f"Type it again, with your changes: {draft}")

        async def read() -> tuple[str | None]:
            # A reader of its own, so that no line that it has buffered answers a later prompt.
            return (await Stdin(self._keys).line(),)

        with keyboard.unechoed(self._keys, by_line=True) if secret else nullcontext():
            self._write(self.err, prompt)
            while not (typed := await ctrl_c.unless_interrupted(read())):
                self._write(self.err, f"\n{prompt}")
        if secret or typed[0] is None:
            self._write(self.err, "\n")
        return typed[0]

    async def confirm(self, question: str) -> bool:
        answer = await self.ask(f"{question} [y/N] ", fresh=True)
        return (answer or "").strip().lower() in ("y", "yes")

    def _print(self, console: Console, things: tuple[RenderableType, ...]) -> None:
        self.end_line()
        for given in things or ("",):
            thing = given
            if isinstance(given, ByDevice):
                thing = given.terminal if console.file.isatty() else given.pipe
            # Lines are left for the terminal to wrap, so that a command or an id can be copied.
            console.print(thing, soft_wrap=isinstance(thing, str | Text), crop=False)

    @staticmethod
    def _write(console: Console, text: str) -> None:
        try:
            console.file.write(text)
            console.file.flush()
        except BrokenPipeError:
            raise PipeClosed from None
