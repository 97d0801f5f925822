"""The interface that the SQLite and Postgres stores implement, and the code that they share."""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import structlog

from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.store.vault import Vault

log = structlog.get_logger()


class StaleSessionError(Exception):
    """Another process has taken over the session since the session was read."""


class Store(ABC):
    data_dir: Path | None = None
    """Where the session folders are. A cluster has none."""

    def __init__(self, max_reads_per_tenant: int) -> None:
        self.vault = Vault()
        self.has_format_1_nodes = False
        """True during a rolling upgrade from format 1. Rows are then written in a form that those nodes can read."""
        self.healthy = True
        """Whether the last commit succeeded."""
        self.commit_ended: Callable[[float | None], None] = lambda seconds: None
        """Called, on any thread, with each commit's duration, or with `None` if the commit failed."""
        self._read_limits: dict[tuple[str, bool], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(max_reads_per_tenant)
        )

    @abstractmethod
    async def fetch(self, sql: str, *values: Any, scan: bool = False) -> list[Any]:
        """`scan` marks a read that may be slow. Scans use their own connections, so they delay no short read."""

    @abstractmethod
    def commit(self, transaction: Transaction) -> asyncio.Future[None]:
        """Resolves once the transaction is on disk. If the commit fails, nothing has changed."""

    def _read_slot(self, scan: bool) -> asyncio.Semaphore:
        """Limits each tenant's concurrent reads, so that a busy tenant cannot starve the others."""
        return self._read_limits[reading_tenant.get(), scan]

    def _record_success(self, started: float) -> None:
        if not self.healthy:
            log.info("commits succeed again")
        self.healthy = True
        self.commit_ended(time.monotonic() - started)

    def _record_failure(self, error: Exception, cause: str) -> None:
        if self.healthy:
            log.error("commit failed", error=cause)
        self.healthy = isinstance(error, StaleSessionError)
        self.commit_ended(None)


def retryable_error(message: str) -> KernelError:
    return KernelError("storage_error", message, retryable=True, source="storage")


@contextlib.contextmanager
def as_setup_error(prefix: str = "") -> Iterator[None]:
    """Reports a storage failure to the operator, during a start or a CLI command."""
    try:
        yield
    except KernelError as error:
        raise SetupError(prefix + error.message) from None


def resolve(futures: Iterable[asyncio.Future[Any]], result: object, failure: Exception | None) -> None:
    for future in futures:
        if future.done():
            continue
        if failure is None:
            future.set_result(result)
        else:
            future.set_exception(failure)


reading_tenant: ContextVar[str] = ContextVar("reading_tenant", default="")
"""The tenant that the current task reads for. A connection sets it, and the tasks of its commands inherit it."""
