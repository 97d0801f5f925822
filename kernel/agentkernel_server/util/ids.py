"""Identifiers."""

import os
import time


def new_id(prefix: str, *, ordered: bool = False) -> str:
    """Returns an unguessable id. It starts with the time, so that an index of ids grows at its end.

    Use `ordered` for things that are listed by id, and of which several may be made within a millisecond.
    """
    ms, microseconds = divmod(time.time_ns() // 1000, 1000)
    return f"{prefix}_{ms:011x}{f'{microseconds:03x}' if ordered else ''}{os.urandom(10).hex()}"


def new_session_key() -> int:
    return time.time_ns() // 1000 * 1024 + int.from_bytes(os.urandom(2)) % 1024
