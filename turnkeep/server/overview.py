"""The overview's figures, worked out from the newest turns and asks."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from turnkeep.client import Client, backend_of
from turnkeep.clock import now
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import Wire

_MAX_ITEMS = 5000
_PAGE = 200
_BUCKETS = 24
_WAIT_EDGES = [10, 60, 600, 3600, 8 * 3600, 86400]
_WAIT_LABELS = ["< 10 s", "< 1 min", "< 10 min", "< 1 h", "< 8 h", "< 1 day", "longer"]


class Bucket(Wire):
    start: datetime
    turns: dict[str, int]
    cost: float
    tokens: int


class Bar(Wire):
    label: str
    count: int


class Waits(Wire):
    """Seconds that closed asks waited."""

    p50: float | None
    p95: float | None
    histogram: list[Bar]


class Spend(Wire):
    """By the agent that ended each turn. A sub-agent counts toward its parent."""

    agent: str
    cost: float
    tokens: int
    turns: int


class Overview(Wire):
    since: datetime
    truncated: bool
    """There were more turns or asks than the figures count."""
    turns_by_status: dict[str, int]
    sleeping_turns: int
    """Running turns that wait for a time or an event."""
    delayed_turns: int
    """Queued turns that are not due yet."""
    buckets: list[Bucket]
    open_asks: int
    oldest_ask_seconds: float | None
    waits: Waits
    spend_by_agent: list[Spend]
    workers: int


async def overview_of(tk: Client, prefix: str, hours: int) -> Overview:
    store, end, span = backend_of(tk).store, now(), timedelta(hours=hours)
    since, width = end - span, span / _BUCKETS
    found = await _turns_since(tk, prefix, since)
    turns = [turn for turn in found if not turn.parent]
    waiting = await tk.inbox.list(limit=_MAX_ITEMS, session_prefix=prefix, verify=False)
    waits: list[float] = []
    async for ask in store.inbox.every(reverse=True):
        if ask.opened_at < since or len(waits) >= _MAX_ITEMS:
            break
        if ask.closed_at and ask.status != "withdrawn" and ask.session.startswith(prefix):
            waits.append((ask.closed_at - ask.opened_at).total_seconds())
    by_time: list[list[TurnState]] = [[] for _ in range(_BUCKETS)]
    by_agent: dict[str, list[TurnState]] = {}
    for turn in turns:
        by_time[min((turn.created_at - since) // width, _BUCKETS - 1)].append(turn)
        if turn.agent:
            by_agent.setdefault(turn.agent, []).append(turn)
    spends = [
        Spend(agent=agent, cost=_cost(each), tokens=_tokens(each), turns=len(each))
        for agent, each in by_agent.items()
    ]
    return Overview(
        since=since,
        truncated=max(len(found), len(waiting), len(waits)) >= _MAX_ITEMS,
        turns_by_status=_statuses(turns),
        sleeping_turns=sum(turn.status == "running" and bool(turn.waits) for turn in turns),
        delayed_turns=sum(turn.status == "queued" and bool(turn.waiting_for) for turn in turns),
        buckets=[
            Bucket(
                start=since + n * width,
                turns=_statuses(each),
                cost=_cost(each),
                tokens=_tokens(each),
            )
            for n, each in enumerate(by_time)
        ],
        open_asks=len(waiting),
        oldest_ask_seconds=(end - waiting[0].opened_at).total_seconds() if waiting else None,
        waits=_waits(sorted(waits)),
        spend_by_agent=sorted(spends, key=lambda spend: (-spend.cost, -spend.tokens)),
        workers=len(await store.workers.alive()),
    )


async def _turns_since(tk: Client, prefix: str, since: datetime) -> list[TurnState]:
    turns: list[TurnState] = []
    while len(turns) < _MAX_ITEMS:
        after = turns[-1].id if turns else None
        page = await tk.turns.list(
            None, None, _PAGE, after, newest_first=True, session_prefix=prefix
        )
        turns += [turn for turn in page if turn.created_at >= since]
        if len(page) < _PAGE or page[-1].created_at < since:
            break
    return turns


def _statuses(turns: Sequence[TurnState]) -> dict[str, int]:
    return dict(Counter[str](turn.status for turn in turns))


def _cost(turns: Sequence[TurnState]) -> float:
    return sum(turn.usage.cost for turn in turns)


def _tokens(turns: Sequence[TurnState]) -> int:
    return sum(turn.usage.total_tokens for turn in turns)


def _waits(ordered: Sequence[float]) -> Waits:
    counts = Counter(bisect_right(_WAIT_EDGES, wait) for wait in ordered)
    return Waits(
        p50=ordered[len(ordered) // 2] if ordered else None,
        p95=ordered[len(ordered) * 95 // 100] if ordered else None,
        histogram=[Bar(label=label, count=counts[n]) for n, label in enumerate(_WAIT_LABELS)],
    )
