"""A flow's record, read off the chain: the calls of each round, and their results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from turnkeep.core.messages import ModelReply, ToolCall, ToolResult, UserMessage
from turnkeep.core.session.chain import Entry, Link
from turnkeep.core.wire import JsonObject


@dataclass(slots=True)
class Round:
    parent: str
    """The chain's tip when the flow's code made these calls."""
    at: datetime
    """What `ctx.now()` gave it."""
    calls: list[ToolCall]
    latest: list[int]
    """The positions of the calls in its latest reply: all of them, unless a retry made some again."""
    results: dict[int, ToolResult] = field(default_factory=dict)
    """By position."""
    state: JsonObject | None = None
    """The session's state after it, if a call changed that."""


def rounds_in(links: Sequence[Link]) -> list[Round]:
    """A call that a retry made again has only its newer result."""
    rounds: list[Round] = []
    unanswered = iter(list[int]())
    for link in links:
        entry, body = link.entry, link.entry.body
        if isinstance(body, ToolResult) and rounds:
            rounds[-1].results[next(unanswered)] = body
            rounds[-1].state = rounds[-1].state if entry.state is None else entry.state
        elif isinstance(body, ModelReply) and body.repeats is not None and rounds:
            last = rounds[-1]
            last.latest = [last.latest[at] for at in body.repeats]
            last.results = {at: each for at, each in last.results.items() if at not in last.latest}
            unanswered = iter(last.latest)
        elif isinstance(body, ModelReply) and (calls := body.calls):
            assert entry.started_at
            rounds.append(Round(entry.parent, entry.started_at, calls, list(range(len(calls)))))
            unanswered = iter(rounds[-1].latest)
    return rounds


def start_of(links: Sequence[Link], flow: str) -> int | None:
    """The revision of the message that started `flow`, if the chain ends in an unfinished run of it."""
    entry = _last_speaker(links)
    if entry is None or entry.agent != flow:
        return None
    if isinstance(entry.body, ModelReply):
        return entry.body.flow_start if entry.body.calls else None
    return entry.rev


def _last_speaker(links: Sequence[Link]) -> Entry | None:
    entries = (link.entry for link in reversed(links))
    return next((e for e in entries if isinstance(e.body, UserMessage | ModelReply)), None)
