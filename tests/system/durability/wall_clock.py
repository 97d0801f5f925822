"""A fault for a forked kernel: its wall clock is wrong, and its monotonic clock is right."""

import time


def shift_wall_clock(seconds):
    """`seconds` is a shared value, which the test may change at any moment."""
    time_ns = time.time_ns
    time.time_ns = lambda: time_ns() + seconds.value * 10**9
    time.time = lambda: time.time_ns() / 10**9
