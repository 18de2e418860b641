"""Searches all the open asks that a caller can reach, and gives them as rows of a list."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from turnkeep.client import Client, backend_of
from turnkeep.clock import now
from turnkeep.core.asks.models import Ask, AskKind
from turnkeep.core.asks.standing import Sent, is_escalated, status_of
from turnkeep.core.text import clip
from turnkeep.core.wire import JsonObject, Wire, canonical
from turnkeep.server.background import why_not_allowed
from turnkeep.server.identity import Identity

_GIST_CHARS = 140
_MOST_CHOICES = 200
_ACCENTS = re.compile("[\u0300-\u036f]")
_NEVER = datetime.max.replace(tzinfo=UTC)


class AskRow(Wire):
    id: str
    kind: AskKind
    session: str
    agent: str
    tool: str | None
    gist: str
    """The start of its preview, its question or its arguments."""
    labels: dict[str, str]
    opened_at: datetime
    expires_at: datetime | None
    may_decide: bool
    """The caller's decision is wanted: they are allowed, and have not voted."""
    pending: Sent | None
    """The decision that closes it, if that still waits for a worker."""
    was_refused: bool
    """A worker refused one of the decisions on it."""
    votes: int
    quorum: int
    escalated: bool
    has_later_messages: bool
    has_late_result: bool
    preview_changed: bool
    preview_failed: bool
    secret: bool
    answer_schema: JsonObject | None


class Choices(Wire):
    """What each filter can be set to, up to 200 values."""

    tools: list[str]
    agents: list[str]
    labels: list[str]


class Found(Wire):
    total: int
    """How many asks wait for a decision, whatever the filters."""
    pending: int
    """How many more are decided, and wait for a worker."""
    matched: int
    """How many of both pass the filters."""
    rows: list[AskRow]
    choices: Choices
    changes_in: float | None
    """Seconds until the next deadline or escalation, which no event may announce."""


@dataclass(frozen=True, slots=True)
class Filters:
    text: str
    kind: AskKind | None
    tool: str | None
    agent: str | None
    labels: dict[str, str]
    mine: bool

    def passes(self, ask: Ask) -> bool:
        exact = (self.kind, ask.kind), (self.tool, ask.tool), (self.agent, ask.agent)
        if any(wanted and wanted != value for wanted, value in exact):
            return False
        if not self.labels.items() <= ask.labels.items():
            return False
        words = _folded(self.text).split()
        text = _folded("\n".join(_searched(ask))) if words else ""
        # A short number occurs by chance inside many ids.
        return all(word in text or ask.id.startswith(word) for word in words)


async def search(tk: Client, who: Identity, filters: Filters, limit: int, offset: int) -> Found:
    inbox, at = backend_of(tk).store.inbox, now()
    reached = [ask for ask in await inbox.all_open() if who.can_access(ask.session)]
    statuses = {ask.id: status_of(ask, at) for ask in reached}
    asks = [ask for ask in reached if statuses[ask.id] != "expired"]
    pending = {ask.id for ask in asks if statuses[ask.id] == "pending"}

    def may_decide(ask: Ask) -> bool:
        has_voted = any(vote.by == who.name for vote in (*ask.votes, *ask.pending_decisions))
        return ask.id not in pending and not has_voted and not why_not_allowed(who, ask)

    matched = [ask for ask in asks if filters.passes(ask) and (not filters.mine or may_decide(ask))]
    matched.sort(key=lambda ask: ask.expires_at or _NEVER)
    page = await inbox.with_updates(matched[offset : offset + limit])
    ahead = [t for ask in asks for t in (ask.expires_at, ask.escalates_at) if t and t > at]
    return Found(
        total=len(asks) - len(pending),
        pending=len(pending),
        matched=len(matched),
        rows=[_row(ask, at, may_decide(ask), ask.id in pending) for ask in page],
        choices=_choices(asks),
        changes_in=(min(ahead) - at).total_seconds() if ahead else None,
    )


def _folded(text: str) -> str:
    """Without case or accents."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold()


def _searched(ask: Ask) -> Iterator[str]:
    people = ask.requested_by, *ask.requesters
    yield from filter(None, (ask.tool, ask.agent, ask.session, *people))
    yield from filter(None, (ask.preview, ask.detail))
    yield from (f"{name}={value}" for name, value in ask.labels.items())
    yield from _texts_in(ask.args)


def _texts_in(value: object) -> Iterator[str]:
    """Not as JSON, whose escapes would hide a quote or a backslash from a search."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    else:
        yield _plain(value)


def _plain(value: object) -> str:
    return value if isinstance(value, str) else canonical(value)


def _choices(asks: Sequence[Ask]) -> Choices:
    def commonest(values: Iterator[str]) -> list[str]:
        return sorted(value for value, _ in Counter(values).most_common(_MOST_CHOICES))

    return Choices(
        tools=commonest(ask.tool for ask in asks if ask.tool),
        agents=commonest(ask.agent for ask in asks),
        labels=commonest(f"{name}={value}" for ask in asks for name, value in ask.labels.items()),
    )


def _gist(ask: Ask, is_pending: bool) -> str:
    edits = [made.args for made in ask.pending_decisions if made.args is not None]
    if edits and is_pending:
        return _inline(edits[-1])  # The preview is of the arguments before them.
    if ask.preview_kind == "text" and (sentence := (ask.preview or "").strip()):
        return sentence.splitlines()[0]
    if ask.kind == "question" or not ask.tool:
        return ask.detail or ""
    return _inline(ask.args)


def _inline(args: JsonObject) -> str:
    return " · ".join(f"{name}: {_plain(value)}" for name, value in args.items())


def _row(ask: Ask, at: datetime, may_decide: bool, is_pending: bool) -> AskRow:
    closing = ask.pending_decisions[-1:] if is_pending else []
    return AskRow(
        id=ask.id,
        kind=ask.kind,
        session=ask.session,
        agent=ask.agent,
        tool=ask.tool,
        gist=clip(_gist(ask, is_pending), _GIST_CHARS),
        labels=ask.labels,
        opened_at=ask.opened_at,
        expires_at=ask.expires_at,
        may_decide=may_decide,
        pending=next(map(Sent.of, closing), None),
        was_refused=any(ask.judged.values()),
        votes=len({vote.by for vote in ask.votes}),
        quorum=ask.policy.quorum,
        escalated=is_escalated(ask, at),
        has_later_messages=bool(ask.later_messages),
        has_late_result=ask.late_result is not None,
        preview_changed=ask.preview_changed,
        preview_failed=ask.preview_kind == "failed",
        secret=ask.secret,
        answer_schema=ask.answer_schema,
    )
