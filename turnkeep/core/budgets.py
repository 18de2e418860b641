"""A tenant's budget, and the periods that it is counted over."""

import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal, get_args

from turnkeep.core.errors import InvalidInput, OverBudget
from turnkeep.core.ids import check_id
from turnkeep.core.wire import Wire

Per = Literal["day", "week", "month"]


class Budget(Wire):
    tenant: str
    cost: float | None = None
    """US dollars."""
    tokens: int | None = None
    per: Per = "month"
    spent_cost: float = 0.0
    """In the current period, as is `spent_tokens`."""
    spent_tokens: int = 0
    spent_is_partial: bool = False
    """The database was down when it was set, and workers have yet to add the earlier spend."""
    resets_at: datetime | None = None

    def check(self) -> None:
        if self.cost is not None and self.spent_cost >= self.cost:
            amount = f"${self.cost:,g}"
        elif self.tokens is not None and self.spent_tokens >= self.tokens:
            amount = f"{self.tokens:,} tokens"
        else:
            return
        raise OverBudget(
            f"The tenant {self.tenant!r} has spent its budget of {amount} a {self.per}. Raise it "
            f"or wait until {self.resets_at:%Y-%m-%d} UTC. Then retry the turn."
        )


def check_tenant(tenant: str) -> None:
    if tenant != "" and "/" in check_id(tenant, "tenant"):
        raise InvalidInput(
            f"{tenant!r} is not a tenant. Give the part of its session ids before the first '/'."
        )


def budget_of(tenant: str, cost: float | None, tokens: int | None, per: Per) -> Budget:
    check_tenant(tenant)
    if per not in get_args(Per):
        raise InvalidInput(f"A budget cannot be per {per!r}. Use: {', '.join(get_args(Per))}.")
    if cost is None and tokens is None:
        raise InvalidInput("Give a budget `cost`, `tokens` or both. To lift one, delete it.")
    is_number = isinstance(cost, int | float | Decimal) and not isinstance(cost, bool)
    if cost is not None and not (is_number and math.isfinite(cost) and cost >= 0):
        raise InvalidInput(f"`cost` is {cost!r}. Give US dollars, as a number from 0 up.")
    if tokens is not None and not (type(tokens) is int and 0 <= tokens <= 10**15):
        raise InvalidInput(f"`tokens` is {tokens!r}. Give a whole number from 0 up to 10**15.")
    return Budget(tenant=tenant, cost=cost, tokens=tokens, per=per)


def period_of(per: Per, at: datetime) -> tuple[datetime, datetime]:
    """In UTC. A week starts on Monday."""
    day = at.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if per == "month":
        first = day.replace(day=1)
        return first, (first + timedelta(days=32)).replace(day=1)
    first = day - timedelta(days=day.weekday() if per == "week" else 0)
    return first, first + timedelta(days=7 if per == "week" else 1)
