"""Payloads of the commands of a session's private key-value store."""

from typing import Annotated, Any

from pydantic import Field

from agentkernel_protocol.base import Positive, Result, Shape, StrictParams

_KeyText = Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]


class StoreKey(StrictParams):
    key: Annotated[_KeyText, Field(min_length=1)]


class StoreDelete(StoreKey):
    expected_version: Annotated[str, Field(max_length=64)] | None = None
    """The command fails with `conflict` unless the key has this version, or this is an empty string and there is no
    such key. If absent, the version is not checked."""


class StoreSet(StoreDelete):
    value: Any
    """Any JSON value but null, of up to 64 KiB."""


class StoreWritten(Result):
    key: str
    version: str
    """New with each write."""


class StoreEntry(Shape):
    key: str
    value: Any
    """Null if there is no such key."""
    version: str
    """Empty if there is no such key."""


class StoreValue(StoreEntry, Result):
    pass


class StoreQuery(StrictParams):
    prefix: _KeyText = ""
    """Returns only keys that start with this text. If absent, returns all keys."""
    cursor: _KeyText | None = None
    """The `next_cursor` of the previous page. If absent, the list starts from the first key."""
    limit: Positive = 1000
    """The maximum number of entries, capped at 1,000. If absent, the limit is 1,000."""


class StoreList(Result):
    entries: list[StoreEntry]
    """Sorted by key."""
    next_cursor: str | None
    """Null on the last page."""
    has_more: bool


class StoreDeleted(Result):
    key: str
    deleted: bool
    """False if there was no such key."""
