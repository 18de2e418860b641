"""Renders sessions: the list, and the facts of one."""

from collections.abc import Sequence

from rich.text import Text

from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.tables import Column, Table
from turnkeep.cli.render.text import fields, line, relative, short, status
from turnkeep.core.turn.state import SessionInfo, TurnState


def table(sessions: Sequence[SessionInfo]) -> Table:
    rows = Table(
        Column("session", style="cyan"),
        Column("status"),
        Column("used", style="dim", optional=True),
        Column("turns", optional=True),
        Column("agent", min_width=10, optional=True),
        Column("open turn", optional=True),
    )
    for each in sessions:
        rows.add(
            each.id,
            status("open" if each.open_turn else "archived" if each.archived else "idle"),
            relative(each.used_at),
            str(each.turns),
            each.agent or "",
            short(each.open_turn or ""),
        )
    return rows


def card(session: SessionInfo, turn: TurnState | None) -> Text:
    """`turn` is its open turn, or else its newest."""
    return fields(
        ("Session", line((name(session.id), "cyan"))),
        ("Agent", name(session.agent or "")),
        ("Turns", str(session.turns)),
        ("Used", relative(session.used_at)),
        (
            "Open turn" if session.open_turn else "Last turn",
            line((name(short(turn.id)), "cyan"), "  ", status(turn.status)) if turn else None,
        ),
        ("Blocked", line((turn.blocked.detail, "yellow")) if turn and turn.blocked else None),
        ("Error", line((turn.error, "red")) if turn and turn.error else None),
    )
