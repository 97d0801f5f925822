"""Periodic work keeps one beat, so that an idle kernel wakes once for all of it."""

import asyncio


def seconds_to_beat(period: float) -> float:
    """Until a whole multiple of `period` on the loop's clock, at least half a period away."""
    return 1.5 * period - (asyncio.get_running_loop().time() + period / 2) % period
