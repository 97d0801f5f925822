"""A fault for a forked kernel: its wall clock is wrong, and its monotonic clock is right."""

import math
import time


def shift_wall_clock(seconds):
    """`seconds` is a shared value, which the test may change at any moment."""
    time_ns = time.time_ns
    time.time_ns = lambda: time_ns() + seconds.value * 10**9
    time.time = lambda: time.time_ns() / 10**9


def set_wall_clock(seconds, moment):
    """Runs in the test. Sets the shared value so that the kernel's clock is at most a second past `moment`."""
    seconds.value = math.ceil(moment.timestamp() - time.time())
