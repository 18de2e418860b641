"""What a report can be asked for."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time

from turnkeep.core.asks.audit import AuditRecord
from turnkeep.core.errors import InvalidInput
from turnkeep.core.ids import EPOCH, is_within, root_of
from turnkeep.core.messages import Usage
from turnkeep.core.wire import Wire

LABEL = "label:"
GROUPS = "tenant", "agent", "model", "day"
_MOST_CHARS = 1024
_END = datetime(5000, 1, 1, tzinfo=UTC)


class UsageRow(Wire):
    key: str
    """A tenant, an agent, a model, a day in UTC or a label's value. Empty where there is none."""
    usage: Usage


@dataclass(frozen=True)
class Period:
    """It includes `since`, and leaves out `until`."""

    since: datetime = EPOCH
    until: datetime = _END

    @classmethod
    def of(cls, since: date | None, until: date | None) -> "Period":
        period = cls(_moment(since, "since", EPOCH), _moment(until, "until", _END))
        if period.since > period.until:
            raise InvalidInput(f"`since` ({since}) is after `until` ({until}). Swap them.")
        return period

    def __contains__(self, at: datetime) -> bool:
        return self.since <= at < self.until


def _moment(given: date | None, name: str, default: datetime) -> datetime:
    if given is None:
        return default
    if type(given) is date:
        given = datetime.combine(given, time(), UTC)
    if not isinstance(given, datetime) or given.utcoffset() is None:
        raise InvalidInput(
            f"`{name}` is {given!r}. Give a date, or a datetime with a time zone such as tzinfo=UTC."
        )
    return min(max(given, EPOCH), _END).astimezone(UTC)


def parse_moment(text: str) -> date:
    with suppress(ValueError):
        return date.fromisoformat(text)
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment
    raise InvalidInput(
        f"{text!r:.60} is not a date or a time with an offset. "
        "Write one like 2030-01-31 or 2030-01-31T09:00Z."
    )


def check_group(group_by: object) -> None:
    is_label = isinstance(group_by, str) and group_by.startswith(LABEL) and group_by != LABEL
    if not (is_label or group_by in GROUPS):
        raise InvalidInput(
            f"Usage cannot be grouped by {group_by!r}. Use {', '.join(GROUPS)} or {LABEL}NAME."
        )


def check_texts(**given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, str | None):
            raise InvalidInput(f"`{name}` is {value!r:.60}. Give text, such as a name.")
        if value and len(value) > _MOST_CHARS:
            raise InvalidInput(f"`{name}` is over {_MOST_CHARS:,} characters. Give less of it.")


@dataclass(frozen=True, kw_only=True)
class TurnQuery:
    status: str | None = None
    session: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    prefix: str = ""
    period: Period = Period()
    agent: str | None = None
    tool: str | None = None
    search: str | None = None
    newest_first: bool = False

    @property
    def needs_rows(self) -> bool:
        """Whether Redis's indexes cannot answer it."""
        return self.period != Period() or (self.agent, self.tool, self.search) != (None,) * 3


@dataclass(frozen=True, kw_only=True)
class AuditQuery:
    session: str | None = None
    prefix: str = ""
    period: Period = Period()
    by: str | None = None
    tool: str | None = None
    newest_first: bool = False

    @property
    def needs_rows(self) -> bool:
        return self.period != Period() or (self.by, self.tool) != (None, None)

    def matches(self, record: AuditRecord) -> bool:
        return (
            self.session in (None, record.session, root_of(record.session))
            and is_within(record.session, self.prefix)
            and (record.at or record.opened_at) in self.period
            and self.by in (None, record.by)
            and self.tool in (None, record.tool)
        )
