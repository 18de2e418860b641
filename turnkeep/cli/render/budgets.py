"""Renders tenants' budgets."""

from collections.abc import Sequence

from turnkeep.cli.render.tables import Column, Table
from turnkeep.cli.render.text import relative
from turnkeep.core.budgets import Budget


def table(budgets: Sequence[Budget]) -> Table:
    columns = map(Column, ("per", "cost", "tokens", "resets"))
    rows = Table(Column("tenant", min_width=10, style="bold"), *columns)
    for each in budgets:
        cost = "" if each.cost is None else f" of ${each.cost:,g}"
        tokens = "" if each.tokens is None else f" of {each.tokens:,}"
        rows.add(
            each.tenant or "(none)",
            each.per,
            f"${each.spent_cost:,.4f}{cost}",
            f"{each.spent_tokens:,}{tokens}",
            relative(each.resets_at) if each.resets_at else "",
        )
    return rows
