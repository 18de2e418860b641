"""Turns and asks as rows. Making them again gives the same rows, so they may be stored twice."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from turnkeep.core.asks.audit import AuditRecord, records_of
from turnkeep.core.asks.models import Ask
from turnkeep.core.ids import session_hash, sort_key, tenant_of
from turnkeep.core.messages import Charge, ModelReply, UserMessage
from turnkeep.core.session.chain import Link, Step, Summary, step_of
from turnkeep.core.turn.state import TurnRecord, TurnState
from turnkeep.core.wire import Wire, canonical

SEARCHED_CHARS = 10_000


class TurnSpend(Wire):
    """What outlives a deleted turn."""

    turn_key: str
    tenant: str
    labels: dict[str, str]
    charges: list[Charge]


@dataclass(frozen=True)
class TurnRows:
    key: str
    state: TurnState
    last_rev: int
    steps: dict[int, Step]
    """By revision."""
    spend: TurnSpend
    text: str
    """What a search looks in: the start of the message and of the answer."""


class DecisionRow(Wire):
    record: AuditRecord
    waited: float | None = None
    """On the last record of an ask that was decided or expired: the seconds that it was open."""


class Deletion(Wire):
    """Left in Redis by a deleted or expired session, until the database has deleted it too."""

    spend: list[TurnSpend]
    """The usage that the database may not have yet."""
    keep_audit_until: datetime | None = None
    decisions: list[DecisionRow] = []
    """The audit records that the database may not have yet, if the audit is kept."""


def key_of(state: TurnState) -> str:
    return sort_key(state.created_at, session_hash(state.session), state.id)


def rows_of(record: TurnRecord, links: Sequence[Link], todo_passes: Sequence[Charge]) -> TurnRows:
    """`links` are the turn's own entries: all of them, or its newest."""
    state, key = record.state, key_of(record.state)
    charges = [*filter(None, map(_charge_of, links)), *(record.charges or ()), *todo_passes]
    tenant = tenant_of(state.session)
    return TurnRows(
        key=key,
        state=state,
        last_rev=record.last_rev,
        steps={link.entry.rev: step for link in links if (step := step_of(link))},
        spend=TurnSpend(turn_key=key, tenant=tenant, labels=state.labels, charges=charges),
        text=_text_of(record, links) if state.kind == "message" else "",
    )


def _charge_of(link: Link) -> Charge | None:
    entry, body = link.entry, link.entry.body
    if not (isinstance(body, ModelReply | Summary) and body.usage and entry.ended_at):
        return None
    return Charge(
        id=link.checkpoint,
        kind=body.kind,
        agent=entry.agent or "",
        model=body.model or "",
        at=entry.ended_at,
        usage=body.usage,
    )


def _text_of(record: TurnRecord, links: Sequence[Link]) -> str:
    message, output = record.state.text or "", record.state.output
    # The state has only the start of a long message.
    for link in links:
        if isinstance(body := link.entry.body, UserMessage) and body.text[:100] == message[:100]:
            message = body.text
            break
    answer = output if isinstance(output, str) else "" if output is None else canonical(output)
    # A character that nobody types keeps a match from spanning the two.
    return folded(f"{message[:SEARCHED_CHARS]}\x1f{answer[:SEARCHED_CHARS]}")


def folded(text: str) -> str:
    """Equal for texts that differ only in case or in how Unicode writes them."""
    return unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")


def decisions_of(ask: Ask) -> list[DecisionRow]:
    rows = [DecisionRow(record=record) for record in records_of(ask)]
    if rows and ask.closed_at and ask.status != "withdrawn":
        rows[-1] = rows[-1].replace(waited=(ask.closed_at - ask.opened_at).total_seconds())
    return rows
