"""Encodes JSON that may be megabytes long, and that is kept for a while."""

import orjson

LARGE_BYTES = 1 << 18
"""A frame, row or history above this size counts as large."""


def dumps(value: object) -> bytes:
    """The result of orjson keeps its whole buffer, which reserves over ten times the length. A copy does not."""
    data = orjson.dumps(value)
    return bytes(memoryview(data)) if len(data) > LARGE_BYTES else data
