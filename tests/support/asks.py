"""A large inbox, written as a worker would publish it but with no turns behind it."""

from datetime import UTC, datetime, timedelta

from turnkeep.core.asks.models import Ask, Policy
from turnkeep.core.turn.requests import Request
from turnkeep.store.script import Script

SCHEMA = {
    "type": "object",
    "properties": {"invoice": {"type": "string"}, "cents": {"type": "integer"}},
}


async def add_open_asks(store, count):
    """Even ones have deadlines, the later the nearer. Every fifth needs the role `finance`."""
    now = datetime.now(UTC)
    asks = [
        Ask(
            id=f"a{n:023x}",
            kind="approval",
            session=f"tenant{n % 2}/s{n}",
            turn=f"t{n:023x}",
            agent="billing",
            tool="pay" if n % 2 else "refund",
            args={"invoice": f"INV-{n:04}", "cents": 100 * n},
            parameters=SCHEMA,
            policy=Policy(roles=[] if n % 5 else ["finance"]),
            labels={"region": ("north", "south", "east")[n % 3]},
            requested_by=f"user{n}@example.com",
            status="open",
            version=1,
            opened_at=now - timedelta(seconds=count - n),
            expires_at=None if n % 2 else now + timedelta(hours=count - n),
        )
        for n in range(count)
    ]
    await store._index.add_asks(asks)
    for ask in asks:
        store.inbox.put(script := Script(), ask, Request(session=ask.session, text="Pay"))
        await store._db.run(script)
    return asks
