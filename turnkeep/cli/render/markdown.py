"""Renders a model's Markdown so that it hides nothing, and cannot drive the terminal."""

from collections.abc import Iterable
from typing import ClassVar

from markdown_it.token import Token
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from turnkeep.cli.render.escaping import escaped
from turnkeep.cli.render.markdown_parser import PARSER


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip()
        yield Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Markdown(markdown.Markdown):
    elements: ClassVar = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, text: str) -> None:
        # Without hyperlinks, a link's address is shown beside its words.
        super().__init__("", hyperlinks=False)
        self.parsed = PARSER.parse(escaped(text))
        _make_harmless(self.parsed)


def _make_harmless(tokens: Iterable[Token]) -> None:
    for token in tokens:
        # Parsing turns `&#x202e;` into the character itself.
        token.content = escaped(token.content)
        if token.type == "softbreak":
            token.type = "hardbreak"
        _make_harmless(token.children or ())


class Prose:
    """Markdown, wrapped at words."""

    def __init__(self, text: str) -> None:
        self._text = text

    def lines(self, console: Console, options: ConsoleOptions) -> list[Text]:
        """They have no padding, which a terminal would wrap once it is made narrower."""
        lines: list[Text] = []
        for row in console.render_lines(_Markdown(self._text), options.update(height=None)):
            text = Text.assemble(*((part.text, part.style or "") for part in row))
            text.rstrip()
            if text or lines:
                lines.append(text)
        while lines and not lines[-1]:
            lines.pop()
        return lines

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from self.lines(console, options)


def split_finished(text: str) -> tuple[str, str]:
    """The blocks that more text cannot change, and the rest."""
    # Half a line can look like a new block: `2` is a paragraph until `2. ` continues a list.
    whole_lines = text[: text.rfind("\n") + 1].replace("\r", " ")
    starts = [t.map[0] for t in PARSER.parse(whole_lines) if t.level == 0 and t.map]
    if len(starts) < 2:
        return "", text
    rest = text.split("\n", starts[-1])[-1]
    return text[: len(text) - len(rest)], rest


def open_fence(text: str) -> str:
    """The line that opens the code block in which `text` ends, if it ends in one."""
    # A probe that lands inside the last block shows that nothing has closed it.
    last = PARSER.parse(f"{text}\n\nprobe")[-1]
    return f"{last.markup}{last.info}\n" if last.type == "fence" else ""
