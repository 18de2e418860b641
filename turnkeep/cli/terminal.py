"""A command's stdin, stdout and stderr. All output goes through here, and is escaped."""

import codecs
import json
from typing import Any, TextIO

from pydantic_core import to_jsonable_python
from rich.console import Console, RenderableType
from rich.text import Text

from turnkeep.cli.render.escaping import escaped, json_text
from turnkeep.cli.render.text import line
from turnkeep.cli.stdin import Stdin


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

    async def ask(
        self, prompt: str, *, draft: str = "", fresh: bool = False, secret: bool = False
    ) -> str | None:
        """A line from stdin, or None at its end.

        At a terminal, `draft` is there to be edited, and `fresh` drops what was typed ahead.
        A `secret` is never shown or remembered.
        """
        self.end_line()
        if self.interactive:
            from turnkeep.cli import line_editor  # slow to import

            return await line_editor.read_line(escaped(prompt), draft, fresh=fresh, secret=secret)
        answer = await self.stdin.line()
        if answer is not None:
            self.note(line((prompt, "bold"), "(secret)" if secret else answer))
        return answer

    async def confirm(self, question: str) -> bool:
        answer = await self.ask(f"{question} [y/N] ", fresh=True)
        return (answer or "").strip().lower() in ("y", "yes")

    def _print(self, console: Console, things: tuple[RenderableType, ...]) -> None:
        self.end_line()
        for thing in things or ("",):
            # Lines are left for the terminal to wrap, so that a command or an id can be copied.
            console.print(thing, soft_wrap=isinstance(thing, str | Text), crop=False)

    @staticmethod
    def _write(console: Console, text: str) -> None:
        try:
            console.file.write(text)
            console.file.flush()
        except BrokenPipeError:
            raise PipeClosed from None
