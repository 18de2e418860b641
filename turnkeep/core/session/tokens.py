"""Estimates of size in tokens, for where no provider has counted."""

from turnkeep.core.attachments import Attachment
from turnkeep.core.messages import Message, ModelReply, ToolResult

_PER_MESSAGE = 4
# Providers charge by pixels and pages, not bytes: about one large image, and a few pages.
_FLAT = {"image": 1600, "pdf": 6000}


def estimate(text: str) -> int:
    """A quarter of a token for an ASCII character. For any other, 3/4 for each byte but its first."""
    if text.isascii():
        return -(-len(text) // 4)
    plain = len(text.encode("ascii", "ignore"))
    extra = len(text.encode(errors="replace")) - len(text)
    return -(-(plain + 3 * extra) // 4)


def size_of(message: Message) -> int:
    if isinstance(message, ModelReply):
        parts = (
            part.get(key) for part in message.parts for key in ("content", "tool_name", "args")
        )
        return _PER_MESSAGE + sum(estimate(str(part)) for part in parts if part)
    text = message.shown if isinstance(message, ToolResult) else message.text
    return _PER_MESSAGE + estimate(text) + sum(map(_size_of_file, message.attachments or ()))


def _size_of_file(file: Attachment) -> int:
    return _FLAT.get(file.kind or "") or estimate(file.as_text)


def with_margin(tokens: int) -> float:
    return tokens * 6 / 5


def is_oversized(tokens: int, window: int) -> bool:
    return with_margin(tokens) > window / 2


def head_and_tail(text: str, tokens: int) -> str:
    """`text` cut down to about `tokens`, with a marker where the middle was."""
    size = estimate(text)
    if size <= tokens:
        return text
    keep = len(text) * tokens // size // 2
    # The ends may be denser than the whole.
    while keep and estimate(text[:keep] + text[-keep:]) > tokens:
        keep = keep * 3 // 4
    marker = f"\n[… {len(text) - 2 * keep:,} characters left out …]\n"
    return text[:keep] + marker + text[len(text) - keep :]
