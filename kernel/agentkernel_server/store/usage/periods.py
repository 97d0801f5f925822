"""Hours, days and months in UTC, each numbered from 1970."""

from datetime import UTC, datetime
from typing import Literal

Span = Literal["hour", "day", "month", "total"]
"""All of time is the one span `total`, with the number 0."""

MILLISECONDS = {"hour": 3_600_000, "day": 86_400_000}


def number_of(span: Span, ms: int) -> int:
    if span == "month":
        at = datetime.fromtimestamp(ms // 1000, UTC)
        return (at.year - 1970) * 12 + at.month - 1
    return 0 if span == "total" else ms // MILLISECONDS[span]


def start_of(span: Span, number: int) -> int:
    if span == "month":
        return int(datetime(1970 + number // 12, number % 12 + 1, 1, tzinfo=UTC).timestamp()) * 1000
    return 0 if span == "total" else number * MILLISECONDS[span]
