"""A session's entries, flattened and clipped for the web page."""

from datetime import datetime
from typing import Any

from turnkeep.core.attachments import Attachment
from turnkeep.core.messages import ModelReply, ToolResult, Usage, UserMessage
from turnkeep.core.session.chain import Link
from turnkeep.core.session.edited import ShownEdit, edit_of
from turnkeep.core.text import clip
from turnkeep.core.wire import Wire

TEXT_CHARS = 20_000


class ShownCall(Wire):
    id: str
    tool: str
    args: str
    """As the model wrote them."""


class ShownFile(Wire):
    name: str | None
    media_type: str
    size: int
    """Bytes."""


class ShownEntry(Wire):
    rev: int
    checkpoint: str
    turn: str | None = None
    agent: str | None = None
    kind: str
    text: str
    clipped: bool = False
    by: str | None = None
    synthetic: bool = False
    is_flow: bool = False
    """A `model` entry that a flow's code made, with no model."""
    calls: list[ShownCall] = []
    is_args: bool | None = None
    """`text` is a flow's arguments, as JSON."""
    attachments: list[ShownFile] = []
    """`GET /v1/attachment` gives their content."""
    edited: ShownEdit | None = None
    """In a result: the arguments that a person put in place of the model's."""
    tool: str | None = None
    status: str | None = None
    note: str | None = None
    grant: str | None = None
    finish: str | None = None
    usage: Usage | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    degraded: bool = False
    started_at: datetime | None = None
    ended_at: datetime | None = None


def files_of(link: Link) -> list[Attachment]:
    body = link.entry.body
    return body.attachments or [] if isinstance(body, UserMessage | ToolResult) else []


def shown(link: Link) -> ShownEntry:
    entry, body = link.entry, link.entry.body
    calls = body.shown_calls if isinstance(body, ModelReply) else []
    fields: dict[str, Any] = {**vars(entry), **vars(body), "checkpoint": link.checkpoint}
    fields["text"] = clip(body.text, TEXT_CHARS)
    fields["is_flow"] = isinstance(body, ModelReply) and body.flow_start is not None
    fields["calls"] = [
        ShownCall(id=c.id, tool=c.tool, args=clip(c.args, TEXT_CHARS)) for c in calls
    ]
    fields["attachments"] = [
        ShownFile(name=f.name, media_type=f.media_type, size=len(f.data.rstrip("=")) * 3 // 4)
        for f in files_of(link)
    ]
    texts = [body.text, *(c.args for c in calls)]
    if isinstance(body, ToolResult) and (edit := edit_of(body)):
        fields["edited"] = edit.replace(args=clip(edit.args, TEXT_CHARS))
        texts.append(edit.args)
    fields["clipped"] = any(len(text) > TEXT_CHARS for text in texts)
    return ShownEntry(**fields)
