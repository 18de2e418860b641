"""A thread is a session that several agents share. Each sees the others as speakers, by name."""

from collections.abc import Iterator

from turnkeep.core.messages import Message, ModelReply, ToolResult, UserMessage
from turnkeep.core.session.chain import Entry
from turnkeep.core.session.view import Round, View


def as_seen_by(agent: str, view: View) -> Iterator[tuple[int, Message]]:
    """As `View.numbered`. Of another agent's work it has what was said, and no tool calls."""
    for numbered, _ in zip(view.numbered(), view.opening, strict=False):
        yield numbered
    for each in view.rounds:
        speaker, first = each.links[0].entry.agent, each.messages[0]
        if speaker in (agent, None):
            yield from zip(each.revs, each.messages, strict=True)
        elif isinstance(first, UserMessage) and not first.synthetic:
            yield each.first, first.replace(text=f"[To {speaker}] {first.text}")
        elif said := _said(each):
            yield each.first, UserMessage(text=f"[{speaker}] {said}")


def _said(each: Round) -> str:
    reply, *results = each.messages
    if not isinstance(reply, ModelReply):
        return ""
    answers = [
        call.args
        for call, result in zip(reply.calls, results, strict=False)
        if call.tool == "final_result" and isinstance(result, ToolResult) and result.status == "ok"
    ]
    return "\n".join([reply.text, *answers]).strip()


def with_speaker(entry: Entry, message: Message) -> Message:
    """For the summariser, which reads every agent's replies as one assistant's."""
    if not isinstance(message, ModelReply):
        return message
    return message.replace(parts=[*ModelReply.of(f"[{entry.agent}] ").parts, *message.parts])
