"""The wall clock, and timestamps."""

import math
import time

from agentkernel_server.util.timestamps import to_the_second

_second, _second_format = 0, b""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def wall_ms(monotonic_time: float | None) -> int:
    """Returns a `time.monotonic()` reading as the wall clock would show it now, or 0 for None."""
    if monotonic_time is None:
        return 0
    # Rounded up, so that it is not before an earlier `now_ms()`, but never into the future.
    return min(math.ceil((time.time() - time.monotonic() + monotonic_time) * 1000), now_ms())


def timestamp_now() -> bytes:
    """Returns `timestamp(now_ms())` as bytes. Every delta needs one, so the text for the second is cached."""
    global _second, _second_format
    second, ms = divmod(time.time_ns() // 1_000_000, 1000)
    if second != _second:
        _second, _second_format = second, f"{to_the_second(second)}.%03dZ".encode()
    return _second_format % ms
