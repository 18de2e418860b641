"""A session is a chain of entries, each naming its parent by hash. It only ever grows.

Steps and checkpoints are read off the chain, so they last exactly as long as the session.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from turnkeep.core.asks.models import Grant
from turnkeep.core.messages import Message, ModelReply, ToolCall, ToolResult, Usage, UserMessage
from turnkeep.core.session.reduction import Reduction
from turnkeep.core.wire import JsonObject, Wire, digest, stored_as


class Summary(Wire):
    """Stands in, for the model only, for the entries up to `covers_through`."""

    kind: Literal["compaction"] = "compaction"
    text: str
    covers_through: int
    pinned: list[int] = []
    """Covered entries that stay word for word: the current request."""
    dropped: list[int] = []
    """Later replies whose calls will never be answered."""
    degraded: bool = False
    """`text` ends in a note, not a summary. The next compaction starts from `real_text` again."""
    real_text: Annotated[str | None, stored_as("solid_text")] = None
    """In a degraded entry: the last real summary."""
    real_through: Annotated[int, stored_as("solid_through")] = 0
    usage: Usage | None = None
    model: str | None = None
    tokens_before: int = 0
    tokens_after: int = 0

    def keeps(self, link: "Link") -> bool:
        """Whether the model still sees that entry."""
        return link.entry.rev > self.covers_through or link.entry.rev in self.pinned


Body = Annotated[UserMessage | ModelReply | ToolResult | Summary, Field(discriminator="kind")]


class Entry(Wire):
    v: int = 1
    parent: str
    rev: int
    body: Body
    turn: str | None = None
    agent: str | None = None
    step: int | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    retries: list[str] | None = None
    """Why earlier tries of the step failed."""
    state: JsonObject | None = None
    """The session's whole state from here on, if this entry changed it."""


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


def rev_of(checkpoint: str | None) -> int:
    return int((checkpoint or "0").partition("-")[0])


class Origin(Wire):
    """Where a fork was made."""

    session: str
    checkpoint: str


class Head(Wire):
    """The end of a chain, and what a turn needs to go on from there."""

    rev: int = 0
    ref: str = ""
    size: int = 0
    agent: str | None = None
    first: int = 1
    """The model's view is made of the entries from this revision on, and the pinned ones."""
    pinned: list[int] = []
    grants: list[Grant] = []
    """Not in any entry, so neither a fork nor an import has them."""
    failures: int = 0
    """Automatic compactions that have failed in a row."""
    reductions: dict[str, Reduction] | None = None
    """By model's name, what made its provider accept the view. If lost, it is found again."""
    state_rev: int | None = None
    """The newest entry that has a state, or 0. None if unknown: release 0.1.0 drops this field."""

    def after(self, link: Link) -> "Head":
        entry, body = link.entry, link.entry.body
        agent = (body.handoff if isinstance(body, ToolResult) else entry.agent) or self.agent
        before = self.state_rev if self.rev else 0
        state_rev = before if entry.state is None else entry.rev
        size = self.size + link.size
        head = self.replace(
            rev=entry.rev, ref=link.ref, size=size, agent=agent, state_rev=state_rev
        )
        if not isinstance(body, Summary):
            return head
        failures = self.failures if body.degraded else 0
        return head.replace(first=body.covers_through + 1, pinned=body.pinned, failures=failures)

    @property
    def checkpoint(self) -> str:
        return checkpoint_id(self.rev, self.ref)


def chain_of(messages: Iterable[Body]) -> list[NewLink]:
    """Messages from outside as a new chain."""
    links: list[NewLink] = []
    for rev, message in enumerate(messages, 1):
        links.append(
            NewLink.of(Entry(parent=links[-1].ref if links else "", rev=rev, body=message))
        )
    return links


def messages_of(links: Iterable[Link]) -> list[Message]:
    return [body for link in links if not isinstance(body := link.entry.body, Summary)]


def last_reply(links: Sequence[Link]) -> tuple[Entry, list[ToolCall], int] | None:
    """The reply that the chain ends on, its calls, and how many of them have results."""
    answered = 0
    for link in reversed(links):
        body = link.entry.body
        if isinstance(body, ModelReply):
            return link.entry, body.calls, answered
        if isinstance(body, UserMessage):
            break
        answered += isinstance(body, ToolResult)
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
    is_flow: bool = False
    """A `model` step that a flow's code took, with no model."""


class Checkpoint(Wire):
    """The session as it stood after a step."""

    id: str
    turn: str | None = None
    step: Step


_UNUSED = Usage()
_REPLY_STATUS = {"cancelled": "cancelled", "length": "error"}


def step_of(link: Link) -> Step | None:
    entry, body = link.entry, link.entry.body
    if isinstance(body, UserMessage):
        return None
    if isinstance(body, ToolResult):
        tool, usage, status = body.tool, None, str(body.status)
    elif isinstance(body, Summary):
        tool, usage, status = None, body.usage, "error" if body.degraded else "ok"
    else:
        tool, usage, status = None, body.usage, _REPLY_STATUS.get(body.finish, "ok")
    return Step(
        index=entry.rev if entry.step is None else entry.step,
        kind=body.kind,
        agent=entry.agent,
        tool=tool,
        status=status,
        started_at=entry.started_at,
        ended_at=entry.ended_at,
        usage=usage or _UNUSED,
        checkpoint=link.checkpoint,
        retries=entry.retries or [],
        is_flow=isinstance(body, ModelReply) and body.flow_start is not None,
    )


def steps_of(links: Iterable[Link]) -> list[Step]:
    return [step for step in map(step_of, links) if step]
