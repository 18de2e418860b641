"""Parses Markdown, except where its rules would drop characters that a model meant as text."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_inline import StateInline

_LITERAL = re.compile(
    r"""
    __\w+__                         # __init__.py
    | (?<=[^\W_])\*\*?(?=[^\W_])    # 2*3*4
    | (?<=/)\*\*?(?=/|\.\w)         # src/**/*.py
    | \\\*(?=\.\w)                  # C:\*.txt
    | \\[\\.(){}?+^]                # \\server, \d+\.\d+
    """,
    re.VERBOSE | re.ASCII,
)
_BETWEEN_CELLS = re.compile(r"(?<!\\)\|")


def _literal(state: StateInline, silent: bool) -> bool:
    if not (found := _LITERAL.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _whole_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table drops the cells beyond its header's, so one that has any stays as it was written."""
    first = len(state.tokens)
    found = table(state, start, end, silent)
    if found and not silent:
        header, *rows = (_cell_count(state, line) for line in range(start, state.line))
        if max(rows) > header:
            del state.tokens[first:]
            written = state.getLines(start, state.line, state.blkIndent, False).strip()
            state.push("paragraph_open", "p", 1).map = [start, state.line]
            state.push("inline", "", 0).content = written
            state.push("paragraph_close", "p", -1)
    return found


def _cell_count(state: StateBlock, line: int) -> int:
    row = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]
    return len(_BETWEEN_CELLS.split(row.strip().removeprefix("|").removesuffix("|")))


# Rich shows nothing for HTML, such as the `<T>` of `List<T>`, nor for a link's definition.
PARSER = (
    MarkdownIt(options_update={"html": False})
    .enable(["strikethrough", "table"])
    .disable(["image", "reference"])
)
PARSER.inline.ruler.before("escape", "literal", _literal)
PARSER.block.ruler.at("table", _whole_table, {"alt": ["paragraph"]})
