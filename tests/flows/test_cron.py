from datetime import UTC, datetime

import pytest

from turnkeep import InvalidInput
from turnkeep.core.cron import parse_cron


def test_a_line_is_read_as_cron_reads_it():
    cron = parse_cron(" 5/20,1  9-17/4 * jan,12 fri-sun", "UTC")
    assert (cron.minutes, cron.hours) == ({1, 5, 25, 45}, {9, 13, 17})
    assert (len(cron.days), cron.months, cron.weekdays) == (31, {1, 12}, {5, 6, 0})
    assert parse_cron("0 0 * * 1/2", "UTC").weekdays == {1, 3, 5}
    assert parse_cron("@weekly", "UTC") == parse_cron("0 0 * * 7", "UTC")
    assert parse_cron("0 0 29 2 *", "UTC").days == {29}


@pytest.mark.parametrize(
    ("line", "zone", "said"),
    [
        ("0 0 30 2 *", "UTC", "never fire"),
        ("0 0 1 * MON", "UTC", "two schedules"),
        ("*/90 * * * *", "UTC", "from 1 to 59"),
        ("*/0 * * * *", "UTC", "from 1 to 59"),
        ("0 0 9 * * *", "UTC", "five fields"),
        ("@every 5m", "UTC", "five fields"),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "UTC", "`timezone`"),
        ("0 22-2 * * *", "UTC", "22-23,0-2"),
        ("0 24 * * *", "UTC", "no hour 24"),
        ("0 9 * * 1#2", "UTC", "cannot read"),
        (None, "UTC", "text is expected"),
        ("@daily", "Local", "not known"),
        ("@daily", "../etc/passwd", "not known"),
        ("@daily", None, "not known"),
        ("@daily", "EST", "daylight saving"),
        ("@daily", "Etc/GMT+2", "opposite offset"),
    ],
)
def test_what_would_fire_never_or_at_other_times_is_refused(line, zone, said):
    with pytest.raises(InvalidInput, match=said):
        parse_cron(line, zone)


def test_an_hour_that_the_clocks_repeat_counts_once_unless_every_hour_fires():
    moments = [datetime(2021, 11, 7, hour, 30, tzinfo=UTC) for hour in (5, 6)]
    for line, firings in ("30 1 * * *", 1), ("30 * * * *", 2):
        assert len(set(map(parse_cron(line, "America/New_York").occasion, moments))) == firings
