from datetime import datetime

import pytest

from agentkernel_server.errors import KernelError
from agentkernel_server.model.timing import first_time, next_time


def ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2026-03-28T02:30+01:00", "2026-03-29T03:00+02:00"),
        ("30 2 * * *", "2026-03-29T03:00+02:00", "2026-03-30T02:30+02:00"),
        ("30 2 * * *", "2026-10-24T02:30+02:00", "2026-10-25T02:30+02:00"),
        ("30 2 * * *", "2026-10-25T02:30+02:00", "2026-10-26T02:30+01:00"),
        # The first 02:30 was fired late, when the clocks had already gone back.
        ("30 2 * * *", "2026-10-25T02:10+01:00", "2026-10-26T02:30+01:00"),
        # An expression for every hour follows elapsed time, so it has no gap of two hours.
        ("30 * * * *", "2026-10-25T02:30+02:00", "2026-10-25T02:30+01:00"),
        ("15 30 2 * * *", "2026-03-28T02:30:15+01:00", "2026-03-29T03:00:15+02:00"),
        ("15 30 2 * * *", "2026-10-25T02:30:15+02:00", "2026-10-26T02:30:15+01:00"),
        ("*/20 * * * * *", "2026-01-01T00:00:20Z", "2026-01-01T00:00:40Z"),
        ("0 9 * * MON-FRI", "2026-01-02T09:00:00.001+01:00", "2026-01-05T09:00+01:00"),
    ],
)
def test_the_next_time_in_paris(cron, after, expected):
    assert next_time(cron, "Europe/Paris", ms(after)) == ms(expected)


def test_a_time_with_no_offset_is_in_the_given_zone():
    assert first_time("2026-07-01T09:00", None, "Asia/Tokyo", 0) == ms("2026-07-01T00:00Z")


@pytest.mark.parametrize(
    ("at", "cron", "zone", "words"),
    [
        (None, None, None, "either at or cron"),
        ("2026-01-01T00:00Z", "* * * * *", None, "either at or cron"),
        ("2026-01-01T09:00", None, None, "no offset"),
        ("tomorrow", None, None, "at 'tomorrow' is not a time"),
        ("9999-12-31T23:59:59.9999Z", None, None, "give an earlier time"),
        (None, "* * *", None, "cron '* * *' is not valid"),
        (None, "0 0 30 2 *", None, "day-of-month"),
        (None, "*/0 * * * *", None, "bad minute"),
        (None, "² * * * *", None, "cron"),
        *((None, "* * * * *", zone, "timezone") for zone in ("Paris", "Europe", "../etc/passwd", "a\0", "zone.tab")),
    ],
)
def test_a_wrong_timing_is_refused_by_name(at, cron, zone, words):
    with pytest.raises(KernelError) as caught:
        first_time(at, cron, zone, 0)
    assert words in caught.value.message
