"""Formats timestamps. This module reads no clock."""

from datetime import UTC, datetime
from functools import lru_cache


def timestamp(ms: int) -> str:
    """RFC 3339 in UTC, of fixed width so that the strings sort by time."""
    return f"{to_the_second(ms // 1000)}.{ms % 1000:03d}Z"


@lru_cache(maxsize=16)
def to_the_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19]
