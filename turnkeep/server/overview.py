"""The overview's figures, from the rows of reports and the open turns."""

import math
import statistics
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from turnkeep.client import Client, backend_of
from turnkeep.clock import now
from turnkeep.core.ids import is_within
from turnkeep.core.messages import Usage
from turnkeep.core.reports.queries import Period
from turnkeep.core.wire import Wire
from turnkeep.service import reports

_IN_MEMORY = 5000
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
    """Seconds that the asks waited that were decided or expired in the period."""

    p50: float | None
    p95: float | None
    histogram: list[Bar]


class Spend(Wire):
    """By the agent that made each request."""

    agent: str
    cost: float
    tokens: int
    turns: int
    unpriced_requests: int
    """Those that `cost` leaves out."""


class Overview(Wire):
    since: datetime
    truncated: bool
    """The app has no database, and more turns than the figures then count."""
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
    unpriced_requests: int
    """Those with no known price, which every `cost` leaves out."""
    workers: int


async def overview_of(tk: Client, prefix: str, hours: int) -> Overview:
    backend, end, span = backend_of(tk), now(), timedelta(hours=hours)
    starts = [end - span + span * n / _BUCKETS for n in range(_BUCKETS)]
    since, statuses = starts[0], [Counter[str]() for _ in starts]
    async with reports.rows(backend, Period(since), prefix, most_in_memory=_IN_MEMORY) as rows:
        totals = rows.sql.totals
        for bucket, status, count in await totals.ended_turns(starts, prefix):
            statuses[bucket][status] += count
        used = await totals.usage_by_period(starts, prefix)
        spends = [
            Spend(
                agent=agent,
                cost=usage.cost,
                tokens=usage.total_tokens,
                turns=turns,
                unpriced_requests=usage.unpriced_requests,
            )
            for agent, usage, turns in await totals.usage_by_agent(since, prefix)
        ]
        waits = await totals.waits(since, prefix)
    # Only Redis knows what an open turn waits for.
    live = await backend.store.turns.states(
        [
            record
            for record in await backend.store.turns.all_open()
            if not record.state.parent and is_within(record.state.session, prefix)
        ]
    )
    recent = [turn for turn in live if turn.created_at >= since]
    for turn in recent:
        statuses[bisect_right(starts, turn.created_at) - 1][turn.status] += 1
    opened = [ask.opened_at for turn in live for ask in turn.asks if not ask.expired_by(end)]
    return Overview(
        since=since,
        truncated=rows.is_cut,
        turns_by_status=dict(sum(statuses, Counter())),
        sleeping_turns=sum(turn.status == "running" and bool(turn.waits) for turn in recent),
        delayed_turns=sum(turn.status == "queued" and bool(turn.waiting_for) for turn in recent),
        buckets=[
            Bucket(
                start=start,
                turns=dict(statuses[n]),
                cost=used.get(n, Usage()).cost,
                tokens=used.get(n, Usage()).total_tokens,
            )
            for n, start in enumerate(starts)
        ],
        open_asks=len(opened),
        oldest_ask_seconds=(end - min(opened)).total_seconds() if opened else None,
        waits=_waits(waits),
        spend_by_agent=sorted(spends, key=lambda spend: (-spend.cost, -spend.tokens)),
        unpriced_requests=sum(spend.unpriced_requests for spend in spends),
        workers=len(await backend.store.workers.alive()),
    )


def _waits(ordered: Sequence[float]) -> Waits:
    counts = Counter(bisect_right(_WAIT_EDGES, wait) for wait in ordered)
    return Waits(
        p50=statistics.median(ordered) if ordered else None,
        p95=ordered[math.ceil(len(ordered) * 95 / 100) - 1] if ordered else None,
        histogram=[Bar(label=label, count=counts[n]) for n, label in enumerate(_WAIT_LABELS)],
    )
