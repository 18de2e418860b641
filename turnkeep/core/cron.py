"""Reads a cron line and a time zone.

Temporal is given the values, never the line: it accepts lines that never fire, and reads others
differently from cron.
"""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from turnkeep.core.errors import InvalidInput

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ITEM = re.compile(r"(?:\*|(\w{1,9})(?:-(\w{1,9}))?)(?:/(\d{1,9}))?", re.ASCII)
_LEAP_YEAR = 2000


@dataclass(frozen=True)
class _Field:
    title: str
    low: int
    high: int
    names: str = ""

    def values(self, text: str) -> set[int]:
        return {value for item in text.split(",") for value in self._range(item)}

    def _range(self, item: str) -> range:
        if not (match := _ITEM.fullmatch(item)):
            raise ValueError(
                f"cannot read the {self.title} {item!r}. Write *, 5, 1-5, */2 or a list like 1,3"
            )
        start, end, step = match.groups()
        first = self._value(start) if start else self.low
        last = self._value(end) if end else first if start and not step else self.high
        if self is _WEEKDAY and end and first and not last:
            last = 7  # As in FRI-SUN.
        elif self is _WEEKDAY and step and not end:
            last = max(first, 6)  # 1/2 must not reach Sunday.
        if first > last:
            raise ValueError(
                f"the range {item} runs backwards. Write {first}-{self.high},{self.low}-{last}"
            )
        if step and not 0 < int(step) <= self.high - self.low:
            raise ValueError(
                f"a step counts within its field, so the {self.title}'s is from 1 to "
                f"{self.high - self.low}. For a longer interval, use a larger unit's field"
            )
        return range(first, last + 1, int(step or 1))

    def _value(self, word: str) -> int:
        if word in (names := self.names.split()):
            return self.low + names.index(word)
        if word.isdecimal() and self.low <= int(word) <= self.high:
            return int(word)
        also = f", or a name like {names[1]}" if names else ""
        raise ValueError(f"there is no {self.title} {word}. Give {self.low} to {self.high}{also}")


_WEEKDAY = _Field("day of the week", 0, 7, "SUN MON TUE WED THU FRI SAT")
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"),
    _WEEKDAY,
)


@dataclass(frozen=True)
class Cron:
    minutes: set[int]
    hours: set[int]
    days: set[int]
    months: set[int]
    weekdays: set[int]
    """Sunday is 0."""
    timezone: str

    def occasion(self, moment: datetime) -> datetime:
        """The time that a firing counts as: the first, if the clocks repeat an hour that is set."""
        zone = UTC if len(self.hours) == 24 else ZoneInfo(self.timezone)
        return moment.astimezone(zone).replace(fold=0).astimezone(UTC)


def parse_cron(line: object, timezone: object) -> Cron:
    zone = _check_timezone(timezone)
    try:
        return _parse(line, zone)
    except ValueError as error:
        raise InvalidInput(f"In the cron line {line!r:.100}, {error}.") from None


def _parse(line: object, timezone: str) -> Cron:
    if not isinstance(line, str):
        raise ValueError('text is expected, like "0 9 * * MON-FRI"')
    if "TZ=" in line.upper():
        raise ValueError("a time zone has no place. Give it as `timezone`")
    words = _SHORTHANDS.get(line.strip().lower(), line).upper().split()
    if len(words) != len(_FIELDS):
        raise ValueError(
            "five fields are expected: minute, hour, day of the month, month and day of the week. "
            'Write one like "0 9 * * MON-FRI", or @hourly, @daily, @weekly, @monthly or @yearly'
        )
    minutes, hours, days, months, weekdays = map(_Field.values, _FIELDS, words)
    if "*" not in (words[2], words[4]):
        raise ValueError(
            "both the day of the month and the day of the week are set, which cron reads as either "
            "and Temporal as both. Make one of them *; for either, put two schedules"
        )
    if min(days) > max(monthrange(_LEAP_YEAR, month)[1] for month in months):
        raise ValueError(
            f"no month named has a day {min(days)}, so it would never fire. Give an earlier day"
        )
    return Cron(minutes, hours, days, months, {day % 7 for day in weekdays}, timezone)


def _check_timezone(name: object) -> str:
    if name in ("UTC", "GMT"):
        return str(name)
    if not isinstance(name, str) or name not in _zones():
        cause = "is not known"
    elif "/" not in name:
        cause = "is not an area and a city, so it may ignore daylight saving"
    elif re.match(r"Etc/GMT[+-][1-9]", name):
        cause = "has the opposite offset to the one that it seems to name"
    else:
        return name
    raise InvalidInput(
        f"The time zone {name!r:.100} {cause}. Give UTC, or an IANA name like Europe/Berlin."
    )


_zones = cache(available_timezones)
