"""Identifiers."""

import os
import time


def new_id(prefix: str) -> str:
    """Unguessable, and led by the time so that an index of them grows at its end."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{os.urandom(10).hex()}"


def new_ordered_id(prefix: str) -> str:
    """For things that are listed by id, and of which several may be made within a millisecond."""
    ms, microseconds = divmod(time.time_ns() // 1000, 1000)
    return f"{prefix}_{ms:011x}{microseconds:03x}{os.urandom(10).hex()}"


def new_call_id() -> str:
    return new_id("call")
