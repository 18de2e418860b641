"""Finds the current conversation among the lines of a Claude Code session, which form a tree."""

from collections.abc import Sequence
from dataclasses import dataclass

from turnkeep.core.wire import JsonObject
from turnkeep.transcripts import blocks
from turnkeep.transcripts.transcript import Builder, Placed


@dataclass(eq=False, slots=True)
class Line:
    place: str
    fields: JsonObject

    @property
    def is_message(self) -> bool:
        return self.fields.get("type") in ("user", "assistant")

    @property
    def message(self) -> JsonObject:
        return message if isinstance(message := self.fields.get("message"), dict) else {}

    @property
    def reply_id(self) -> str | None:
        """Shared by the lines of one reply, which hold a block each."""
        found = self.fields.get("type") == "assistant" and self.message.get("id")
        return f"{found} {self.fields.get('requestId')}" if found else None

    @property
    def answers(self) -> set[str]:
        """The ids of the calls whose results it holds."""
        return {
            str(block.get("tool_use_id"))
            for block in blocks.as_list(self.message.get("content"))
            if isinstance(block, dict) and block.get("type") == "tool_result"
        }

    @property
    def is_subagents(self) -> bool:
        return bool(self.fields.get("isSidechain") or self.fields.get("parent_tool_use_id"))


def current(given: Sequence[Placed], into: Builder) -> list[Line]:
    """The lines that lead to the last message, in order. It warns of the other messages."""
    lines = _without_copies(given, into)
    # A sub-agent's own file has no other lines.
    if any(line.is_message and not line.is_subagents for line in lines):
        aside = [line for line in lines if line.is_subagents]
        _warn(aside, "is a sub-agent's. Its lines were left out", into)
        lines = [line for line in lines if not line.is_subagents]
    parents = _parents(lines, into)
    path: dict[Line, None] = {}
    line = next((each for each in reversed(lines) if each.is_message), None)
    while line and line not in path:
        path[line], line = None, parents[line]
    ranks = {line: rank for rank, line in enumerate(reversed(path))}
    replies = {line.reply_id for line in path} - {None}
    answered = {call for line in path for call in line.answers}
    # Parallel calls fork the tree: each result hangs from the line of its own call.
    for line in lines:
        parent = parents[line]
        if line in ranks or not parent or parent not in ranks:
            continue
        # What a call adds after its result, such as a skill's text, hangs from that result.
        is_added = line.fields.get("isMeta") and parent not in path
        if not line.is_message or line.reply_id in replies or line.answers - answered or is_added:
            ranks[line] = ranks[parent]
            answered |= line.answers
    others = [line for line in lines if line not in ranks]
    _warn(others, "is on another branch, as after an edit or a rewind. It was left out", into)
    kept = sorted(ranks, key=ranks.__getitem__)
    # Lines of unknown types may have no place in the tree, and must still be looked at.
    placed = ("user", "assistant", "attachment")
    return kept + [line for line in others if line.fields.get("type") not in placed]


def _without_copies(given: Sequence[Placed], into: Builder) -> list[Line]:
    """Resuming and compacting write earlier lines again."""
    lines: list[Line] = []
    seen: dict[str, Line] = {}
    for into.place, fields in given:
        line = Line(into.place, fields)
        first = seen.setdefault(str(fields["uuid"]), line) if fields.get("uuid") else line
        if first is line:
            lines.append(line)
        elif first.message.get("content") != line.message.get("content"):
            into.warn("has the uuid of an earlier line but other content, and was left out.")
    return lines


def _parents(lines: Sequence[Line], into: Builder) -> dict[Line, Line | None]:
    by_id = {str(line.fields["uuid"]): line for line in lines if line.fields.get("uuid")}
    parents: dict[Line, Line | None] = {}
    previous = tail = None
    for line in lines:
        fields = line.fields
        match fields:
            case {"compactMetadata": {"preservedSegment": {"tailUuid": tail}}}:
                pass
        if wanted := fields.get("parentUuid"):
            parents[line] = by_id.get(str(wanted), previous)
            if str(wanted) not in by_id and line.is_message:
                into.place = line.place
                into.warn("follows a line that is not in the file.")
        elif fields.get("subtype") == "compact_boundary" or "parentUuid" not in fields:
            parents[line] = by_id.get(str(fields.get("logicalParentUuid")), previous)
        else:
            parents[line] = None
        if fields.get("isCompactSummary") and by_id.get(str(tail)) in parents:
            # The next line may name the last preserved message, and so bypass the summary.
            by_id[str(tail)], tail = line, None
        if line.is_message or "parentUuid" in fields:
            previous = line
    return parents


def _warn(lines: Sequence[Line], problem: str, into: Builder) -> None:
    if messages := [line for line in lines if line.is_message]:
        into.place = messages[0].place
        into.warn(f"{problem} ({len(messages):,} in all).")
