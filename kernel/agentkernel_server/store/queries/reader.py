"""What all queries share: the database, and the limits on a batch of rows."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import accumulate
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.store.base import Store
from agentkernel_server.util.large_json import LARGE_BYTES

# A row may be megabytes, so a batch is limited by size as well as by count.
BATCH_ROWS = 500
BATCH_BYTES = 1 << 20
SIZE_AND_SMALL_BODY = f"length(body), CASE WHEN length(body) <= {LARGE_BYTES} THEN body END"


class Reader:
    def __init__(
        self, database: Store, large_read: Callable[[int], AbstractAsyncContextManager[object]] = nullcontext
    ) -> None:
        """`large_read` wraps each read of large messages, events or calls, and is given their size."""
        self._fetch = database.fetch
        self._database = database
        self._large_read = large_read

    def _reading(self, size: int) -> AbstractAsyncContextManager[object]:
        return self._large_read(size) if size > LARGE_BYTES else nullcontext()

    async def _body(self, query: str, *values: Any) -> Json | None:
        rows = await self._fetch(query, *values)
        return orjson.loads(rows[0][0]) if rows else None


def not_in_temporary_fork(table: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM temporary_forks WHERE temporary_forks.session_key = {table}.session_key)"


def batch_length(sizes: Sequence[int]) -> int:
    """Returns how many of the first rows fit in one batch. A single oversized row makes a batch of its own."""
    return max(bisect_right(list(accumulate(sizes)), BATCH_BYTES), 1)
