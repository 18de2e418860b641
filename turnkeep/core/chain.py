"""A session is a chain of entries, each naming its parent by hash. It only ever grows.

Steps and checkpoints are read off the chain, so they last exactly as long as the session.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from turnkeep.core.messages import Message, ModelReply, ToolCall, ToolResult, Usage, UserMessage
from turnkeep.core.wire import Wire, digest


class Entry(Wire):
    v: int = 1
    parent: str
    rev: int
    body: Message
    turn: str | None = None
    agent: str | None = None
    step: int | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    retries: list[str] | None = None
    """Why earlier tries of the step failed."""


@dataclass(frozen=True, slots=True)
class Link:
    """An entry with the hash and length of the bytes that it was first written as."""

    ref: str
    size: int
    entry: Entry

    @property
    def checkpoint(self) -> str:
        return checkpoint_id(self.entry.rev, self.ref)


@dataclass(frozen=True, slots=True)
class NewLink(Link):
    """A link on its way to the store."""

    data: bytes

    @classmethod
    def of(cls, entry: Entry) -> "NewLink":
        data = entry.encode()
        return cls(digest(data), len(data), entry, data)


def checkpoint_id(rev: int, ref: str) -> str:
    return f"{rev}-{ref[:10]}"


class Head(Wire):
    """The end of a chain, and what a turn needs to go on from there."""

    rev: int = 0
    ref: str = ""
    size: int = 0
    agent: str | None = None

    def after(self, link: Link) -> "Head":
        entry = link.entry
        agent = entry.body.handoff if isinstance(entry.body, ToolResult) else entry.agent
        return Head(
            rev=entry.rev, ref=link.ref, size=self.size + link.size, agent=agent or self.agent
        )

    @property
    def checkpoint(self) -> str:
        return checkpoint_id(self.rev, self.ref)


def chain_of(messages: Iterable[Message]) -> list[NewLink]:
    """Messages from outside as a new chain."""
    links: list[NewLink] = []
    for rev, message in enumerate(messages, 1):
        links.append(
            NewLink.of(Entry(parent=links[-1].ref if links else "", rev=rev, body=message))
        )
    return links


def last_reply(links: Sequence[Link]) -> tuple[Entry, list[ToolCall], int] | None:
    """The reply that the chain ends on, its calls, and how many of them have results."""
    for answered, link in enumerate(reversed(links)):
        body = link.entry.body
        if isinstance(body, ModelReply):
            return link.entry, body.calls, answered
        if isinstance(body, UserMessage):
            break
    return None


class Step(Wire):
    """One model call, tool call or compaction."""

    index: int
    kind: Literal["model", "tool", "compaction"]
    agent: str | None = None
    tool: str | None = None
    status: str
    """`ok`, `error`, `denied`, `cancelled` or `unknown`."""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    usage: Usage = Usage()
    checkpoint: str
    retries: list[str] = []


class Checkpoint(Wire):
    """The session as it stood after a step."""

    id: str
    turn: str | None = None
    step: Step


_REPLY_STATUS = {"cancelled": "cancelled", "length": "error"}


def step_of(link: Link) -> Step | None:
    entry, body = link.entry, link.entry.body
    if isinstance(body, UserMessage):
        return None
    step = Step(
        index=entry.rev if entry.step is None else entry.step,
        kind=body.kind,
        agent=entry.agent,
        status="ok",
        started_at=entry.started_at,
        ended_at=entry.ended_at,
        checkpoint=link.checkpoint,
        retries=entry.retries or [],
    )
    if isinstance(body, ToolResult):
        return step.but(tool=body.tool, status=body.status)
    return step.but(usage=body.usage or Usage(), status=_REPLY_STATUS.get(body.finish, "ok"))


def steps_of(links: Iterable[Link]) -> list[Step]:
    return [step for step in map(step_of, links) if step]
