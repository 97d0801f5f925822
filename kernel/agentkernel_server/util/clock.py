"""The wall clock, and timestamps."""

import math
import time
from datetime import UTC, datetime
from functools import lru_cache

_second, _second_format = 0, b""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def wall_ms(monotonic_time: float | None) -> int:
    """Returns a `time.monotonic()` reading as the wall clock would show it now, or 0 for None."""
    return 0 if monotonic_time is None else math.ceil((time.time() - time.monotonic() + monotonic_time) * 1000)


def timestamp(ms: int) -> str:
    """RFC 3339 in UTC, of fixed width so that the strings sort by time."""
    return f"{_to_the_second(ms // 1000)}.{ms % 1000:03d}Z"


def timestamp_now() -> bytes:
    """The same, for the path of a delta."""
    global _second, _second_format
    second, ms = divmod(time.time_ns() // 1_000_000, 1000)
    if second != _second:
        _second, _second_format = second, f"{_to_the_second(second)}.%03dZ".encode()
    return _second_format % ms


@lru_cache(maxsize=16)
def _to_the_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19]
