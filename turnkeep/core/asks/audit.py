"""The audit record: a row for each accepted decision, and for each ask that closed without one."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from turnkeep.core.asks.models import Ask, AskKind
from turnkeep.core.ids import EPOCH, ticks
from turnkeep.core.wire import JsonObject, Wire, canonical


class AuditRecord(Wire):
    id: str
    """Also the cursor to go on from. It still works once its session is deleted."""
    at: datetime | None = None
    verdict: str
    """The decision's, `expired`, `withdrawn`, or `edit` for an edit that was no vote."""
    by: str | None = None
    roles: list[str] = []
    door: str | None = None
    closed_ask: bool = True
    ask: str
    kind: AskKind
    session: str
    turn: str
    agent: str
    tool: str | None = None
    requested_by: str | None = None
    opened_at: datetime
    asked_args: JsonObject
    """What the model asked for."""
    args: JsonObject
    """What the decision was about, after any edit."""
    comment: str | None = None
    """Its note, reason or answer."""
    outcome: str | None = None
    result: Any = None
    remember: bool = False
    preview: str | None = None
    """What the ask showed when the decision was made. For an edit, that is from before the edit."""
    edit_preview: str | None = None
    """The preview of the decision's edit. It was made afterwards, so its author had not seen it."""


def records_of(ask: Ask) -> list[AuditRecord]:
    asked = ask.args if ask.original_args is None else ask.original_args
    about = {"kind", "session", "turn", "agent", "tool", "requested_by", "opened_at"}
    shared = {**ask.model_dump(include=about), "ask": ask.id, "asked_args": asked}
    records, args = [], ask.first_args
    for n, decision in enumerate(ask.decisions):
        edited = args if decision.args is None else decision.args
        args = ask.args if n >= ask.counted_from else ask.validated_edits.get(n, edited)
        records.append(
            AuditRecord(
                **shared,
                **decision.model_dump(include={"at", "by", "roles", "door"}),
                **decision.model_dump(include={"outcome", "result", "remember"}),
                id=_id(ask, n, decision.at),
                verdict="edit" if n in ask.unconfirmed else decision.verdict,
                args=args,
                preview=ask.preview_after(n),
                edit_preview=ask.preview_after(n + 1) if n in ask.replaced_previews else None,
                comment=decision.text or decision.reason or decision.note,
                closed_ask=ask.status == "decided" and decision is ask.decisions[-1],
            )
        )
    if ask.status in ("expired", "withdrawn"):
        ending: JsonObject = {
            "at": ask.closed_at,
            "verdict": ask.status,
            "args": ask.args,
            "by": ask.withdrawn_by,
            "preview": ask.preview,
        }
        records.append(AuditRecord(**shared, **ending, id=_id(ask, len(records), ask.closed_at)))
    return records


def _id(ask: Ask, n: int, decided_at: datetime | None) -> str:
    # Release 0.1.0 did not note when a record was stored.
    at = ask.recorded_at[n] if n < len(ask.recorded_at) else decided_at or ask.opened_at
    return f"{ask.id}.{n}.{ticks(at)}"


def position_of(record_id: str) -> str | None:
    """Sorts records in the order stored. None for an id of 0.1.0, which holds no time."""
    found = re.fullmatch(r"(\w+\.[0-9]+)\.([0-9]{17})", record_id, re.ASCII)
    return f"{found[2]}.{found[1]}" if found else None


def time_of(position: str) -> datetime:
    return EPOCH + timedelta(microseconds=int(position.partition(".")[0]))


def with_new_records_timed(ask: Ask, now: datetime) -> Ask:
    """Note the time at which each new record is stored.

    Records are ordered by this time, and not by the decision's own. A decision can wait long for a
    worker, and a reader's cursor would have moved past the earlier time by then.
    """
    new = len(records_of(ask)) - len(ask.recorded_at)
    times = [now + timedelta(microseconds=n) for n in range(new)]
    return ask.replace(recorded_at=[*ask.recorded_at, *times])


def as_lines(records: Iterable[AuditRecord]) -> str:
    return "".join(record.model_dump_json() + "\n" for record in records)


def as_csv(records: Iterable[AuditRecord]) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(AuditRecord.model_fields)
    writer.writerows(map(_cell, r.model_dump(mode="json").values()) for r in records)
    return out.getvalue()


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else canonical(value)
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
