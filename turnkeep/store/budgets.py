"""Tenants' budgets, and what each has spent. Only a tenant that has a budget is counted."""

import secrets
from datetime import datetime
from typing import get_args

from turnkeep.core.budgets import Budget, Per, period_of
from turnkeep.core.messages import Usage
from turnkeep.core.wire import digest
from turnkeep.store.database import Database
from turnkeep.store.script import Script, below, equals

# Long enough for a write that is repeated after an outage to count once.
_OP_SECONDS = 600


class Budgets:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._key = db.keys.budgets

    def _counters(self, tenant: str) -> str:
        """Hash: for each kind of period, its start, cost and tokens."""
        return f"{self._db.keys.shared}spent:{digest(tenant)}"

    async def put(self, budget: Budget) -> None:
        script = Script()
        script.do("HSET", self._key, digest(budget.tenant), self._db.pack(budget))
        script.do("HSET", self._counters(budget.tenant), "partial", 1)
        await self._db.run(script)

    async def remove(self, tenant: str) -> bool:
        existed, script = await self._db.read("HEXISTS", self._key, digest(tenant)), Script()
        script.do("HDEL", self._key, digest(tenant))
        script.do("DEL", self._counters(tenant))
        await self._db.run(script)
        return bool(existed)

    async def get(self, tenant: str, at: datetime) -> Budget | None:
        stored, counters = await self._db.read_many(
            [("HGET", self._key, digest(tenant)), ("HGETALL", self._counters(tenant))]
        )
        return _with_spend(self._db.unpack(Budget, stored), counters, at) if stored else None

    async def all(self, at: datetime) -> list[Budget]:
        budgets = [self._db.unpack(Budget, v) for v in await self._db.read("HVALS", self._key)]
        counters = await self._db.read_many(
            [("HGETALL", self._counters(b.tenant)) for b in budgets]
        )
        return [_with_spend(b, c, at) for b, c in zip(budgets, counters, strict=True)]

    async def count(self, tenant: str, usage: Usage, at: datetime) -> None:
        key, script = self._counters(tenant), Script()
        op = f"{self._db.keys.shared}counted:{secrets.token_hex(8)}"
        with (
            script.when(equals(1, "HEXISTS", self._key, digest(tenant))),
            script.when(equals(0, "EXISTS", op)),
        ):
            script.do("HSET", op, "", "")
            script.do("EXPIRE", op, _OP_SECONDS)
            for per in get_args(Per):
                _start_period(script, key, per, at)
                script.do("HINCRBYFLOAT", key, f"{per}:cost", f"{usage.cost:.12f}")
                script.do("HINCRBYFLOAT", key, f"{per}:tokens", usage.total_tokens)
        await self._db.run(script, retry_forever=True)

    async def count_at_least(self, budget: Budget, usage: Usage, at: datetime) -> None:
        """For what was spent before the budget was set."""
        key, script = self._counters(budget.tenant), Script()
        script.do("HDEL", key, "partial")
        _start_period(script, key, budget.per, at)
        for name, amount in ("cost", usage.cost), ("tokens", usage.total_tokens):
            with script.when(below(amount, "HGET", key, f"{budget.per}:{name}")):
                script.do("HSET", key, f"{budget.per}:{name}", f"{amount:.12f}")
        await self._db.run(script)


def _start_period(script: Script, key: str, per: Per, at: datetime) -> None:
    """Only forward, so that a worker whose clock is behind resets nothing."""
    start = int(period_of(per, at)[0].timestamp())
    with script.when(below(start, "HGET", key, per)):
        script.do("HSET", key, per, start, f"{per}:cost", 0, f"{per}:tokens", 0)


def _with_spend(budget: Budget, counters: dict[bytes, bytes], at: datetime) -> Budget:
    per, (start, end) = budget.per.encode(), period_of(budget.per, at)
    budget = budget.replace(spent_is_partial=b"partial" in counters)
    if float(counters.get(per, 0)) < start.timestamp():
        return budget.replace(resets_at=end)
    cost, tokens = float(counters[per + b":cost"]), int(float(counters[per + b":tokens"]))
    return budget.replace(spent_cost=cost, spent_tokens=tokens, resets_at=end)
