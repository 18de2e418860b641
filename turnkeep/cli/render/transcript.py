"""Renders a session's messages as a conversation."""

import json
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from turnkeep.cli.render import events
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.markdown import Prose
from turnkeep.cli.render.results import Result
from turnkeep.cli.render.text import gist, line
from turnkeep.core.messages import Message, ModelReply, ToolCall, ToolResult, UserMessage


def transcript(messages: Sequence[Message], *, whole: bool = False, more: str = "") -> Group:
    """`messages` are those of `Session.messages()`. Print the result with `Terminal.say`.

    A long tool result shows its start and its end unless `whole` is set; `more` says how to see
    the rest.
    """
    shown: list[RenderableType] = []
    calls: list[ToolCall] = []
    for message in messages:
        if isinstance(message, ToolResult):
            # Results follow their reply in the order of its calls.
            shown += [_call(calls.pop(0))] if calls else []
            shown.append(
                Result(message.tool, message.status, message.shown, whole=whole, more=more)
            )
            continue
        shown += map(_call, calls)
        calls = message.shown_calls if isinstance(message, ModelReply) else []
        if shown and is_request(message):
            shown.append(line())
        shown += _said(message)
    return Group(*shown, *map(_call, calls))


def is_request(message: Message) -> bool:
    return isinstance(message, UserMessage) and not message.synthetic


def _said(message: UserMessage | ModelReply) -> Iterator[RenderableType]:
    if isinstance(message, ModelReply):
        if message.text.strip():
            yield Prose(message.text)
    elif message.synthetic:
        yield line((f"  {gist(message.text, 200)}", "dim"))
    else:
        yield events.opening({"by": message.by, "text": message.text})
        for file in message.attachments or ():
            yield line((f"  attached: {name(file.name or file.media_type)}", "dim"))


def _call(call: ToolCall) -> RenderableType:
    try:
        args = json.loads(call.args)
    except (ValueError, RecursionError):
        args = call.args
    return line("  ", events.tool_started({"tool": call.tool, "args": args, "on_terminal": True}))
