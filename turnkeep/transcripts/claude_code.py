"""Reads the JSON Lines in which Claude Code keeps a session."""

from collections.abc import Sequence

from turnkeep.core.messages import ModelReply
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts import anthropic, blocks
from turnkeep.transcripts.claude_code_tree import Line, current
from turnkeep.transcripts.transcript import Builder, Placed

NAME = "claude-code"
# Lines for Claude Code's own screen and bookkeeping. The model never read them.
_NOT_CONVERSATION = (
    "system",
    "summary",
    "progress",
    "result",
    "stream_event",
    "queue-operation",
    "last-prompt",
    "file-history-snapshot",
    "attribution-snapshot",
)
# Beside the message, a line keeps its own copies of the calls' inputs and results.
_COPIES = ("wireToolInputs", "toolUseResult", "tool_use_result", "todos", "mcpMeta", "planContent")
_NOT_TYPED = ("[Request interrupted by user", "<local-command-", "<task-notification>")


def is_line(value: JsonObject) -> bool:
    return (
        value.get("type") in ("user", "assistant")
        and isinstance(value.get("message"), dict)
        and "role" not in value
    )


def recognises(messages: Sequence[JsonObject]) -> bool:
    return any(map(is_line, messages))


def read_all(given: Sequence[Placed], into: Builder) -> None:
    lines = _with_summaries_at_their_cuts(current(given, into))
    for group in _by_reply(lines):
        line = group[0]
        into.place, kind = line.place, line.fields.get("type")
        if kind == "assistant":
            _read_reply(group, into)
        elif kind == "user":
            _read_user(line, into)
        elif kind == "attachment":
            _read_attachment(line.fields.get("attachment"), into)
        elif line.fields.get("subtype") == "local_command":
            blocks.read_user(line.fields.get("content"), into, synthetic=True)
        elif kind not in _NOT_CONVERSATION:
            into.unread({str(kind or "line"): line.fields}, [])


def _with_summaries_at_their_cuts(lines: list[Line]) -> list[Line]:
    """A compaction may keep the latest messages. Its summary then stands for those before them."""
    moved: list[Line] = []
    head = None
    for line in lines:
        match line.fields:
            case {"compactMetadata": {"preservedMessages": {"uuids": [head, *_]}}}:
                pass
            case {"compactMetadata": {"preservedSegment": {"headUuid": head}}}:
                pass
        at = len(moved)
        if line.fields.get("isCompactSummary") and head:
            at = next((n for n, each in enumerate(moved) if each.fields.get("uuid") == head), at)
            head = None
        moved.insert(at, line)
    return moved


def _by_reply(lines: Sequence[Line]) -> list[list[Line]]:
    """Each line alone, but a reply's lines together, though results may come between them."""
    groups: list[list[Line]] = []
    reply: list[Line] = []
    for line in lines:
        if reply and line.reply_id and line.reply_id == reply[0].reply_id:
            reply.append(line)
            continue
        groups.append([line])
        if line.is_message and not (line.answers or line.fields.get("isMeta")):
            reply = groups[-1]
    return groups


def _content(line: Line, into: Builder) -> object:
    into.place = line.place
    if "content" not in line.message:
        raise into.error('has no "content" in its "message". Add it, or remove the line.')
    into.unread(line.fields, ["message", *_COPIES])
    into.unread(line.message, ["content"])
    return line.message["content"]


def _read_reply(lines: Sequence[Line], into: Builder) -> None:
    if lines[0].fields.get("isApiErrorMessage"):
        into.warn("is an API error and not the model's reply, and was left out.")
        return
    if lines[0].message.get("model") == "<synthetic>":
        into.warn("is Claude Code's own note and not the model's reply, and was left out.")
        return
    parts = []
    for line in lines:
        for block in blocks.parse(_content(line, into), into):
            part = anthropic.reply_part(block, into)
            if part["part_kind"] != "thinking":
                parts.append(part)
            elif part["content"]:
                # The signature holds only after Claude Code's own prompt, which the file lacks.
                parts.append({"part_kind": "thinking", "content": part["content"]})
    into.place = lines[0].place
    into.reply(ModelReply(parts=parts))


def _read_user(line: Line, into: Builder) -> None:
    content = _content(line, into)
    if line.fields.get("isCompactSummary"):
        into.summary(blocks.text(blocks.parse(content, into), into))
        return
    blocks.read_user(content, into, synthetic=not _is_typed(content, line.fields))


def _is_typed(content: object, fields: object) -> bool:
    """Whether the user wrote it, and not Claude Code, a background task or another agent."""
    first = next(iter(blocks.as_list(content)), "")
    text = str(first.get("text") if isinstance(first, dict) else first)
    match fields:
        case {"isMeta": True}:
            return False
        case {"origin": {"kind": kind}} if kind != "human":
            return False
    return not text.startswith(_NOT_TYPED)


def _read_attachment(attachment: object, into: Builder) -> None:
    """Most are reminders that Claude Code writes for its own tools. These two are the user's."""
    match attachment:
        case {"type": "queued_command", "prompt": prompt}:
            blocks.read_user(prompt, into, synthetic=not _is_typed(prompt, attachment))
        case {"type": "file"}:
            into.left_out("file")
