"""What the runtime asks of a database, be it SQLite or Postgres."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from agentkernel_server.store.encryption.vault import Vault
from agentkernel_server.store.transaction import Transaction


class Store(ABC):
    data_dir: Path | None = None
    """Where the session folders are. A cluster has none."""

    def __init__(self, reads_for_a_tenant: int) -> None:
        self.vault = Vault()
        self.has_format_1_nodes = False
        """True during a rolling upgrade from format 1. Rows are then written in a form that those nodes can read."""
        self.healthy = True
        """Whether the last commit succeeded."""
        self.commit_ended: Callable[[float | None], None] = lambda seconds: None
        """Told, on any thread, how long each commit took, or `None` if it failed."""
        self._reads: dict[tuple[str, bool], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(reads_for_a_tenant)
        )

    def _turn_to_read(self, scan: bool) -> asyncio.Semaphore:
        """So that one tenant's many reads do not all come before another's one."""
        return self._reads[reading_tenant.get(), scan]

    @abstractmethod
    async def fetch(self, sql: str, *values: Any, scan: bool = False) -> list[Any]:
        """`scan` marks a read that may be long, and that short ones must not wait for."""

    @abstractmethod
    def commit(self, transaction: Transaction) -> asyncio.Future[None]:
        """Resolves once the transaction is on disk. If it fails, nothing has changed."""


def resolve(futures: Iterable[asyncio.Future[Any]], result: object, failure: Exception | None) -> None:
    for future in futures:
        if future.done():
            continue
        if failure is None:
            future.set_result(result)
        else:
            future.set_exception(failure)


reading_tenant: ContextVar[str] = ContextVar("reading_tenant", default="")
"""Whose reads a task makes. A connection sets it, and the tasks that come of its commands inherit it."""
