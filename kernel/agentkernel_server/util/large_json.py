"""Encodes JSON that may be megabytes long, or that is kept for a while."""

import orjson

LARGE_BYTES = 1 << 18
"""A frame, row or history above this size counts as large."""


def dumps(value: object, option: int | None = None) -> bytes:
    """The result of orjson keeps its whole buffer: 4 KiB at least, and about ten times the length. A copy does not."""
    return bytes(memoryview(orjson.dumps(value, option=option)))
