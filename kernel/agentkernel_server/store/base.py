"""What the runtime asks of a database, be it SQLite or Postgres."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from agentkernel_server.store.backlog import reading_tenant
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.store.vault import Vault

_OUTCOMES_A_ROUND = 4


class Store(ABC):
    data_dir: Path | None = None
    """Where the session folders are. A cluster has none."""

    def __init__(self, reads_for_a_tenant: int) -> None:
        self.vault = Vault()
        self._resolve = Outcomes().resolve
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


class Outcomes:
    """Ends the waits for commits in order, a few in each round of the loop.

    Each one sets off a session's next step. Those of a large batch, all in one round, would hold up every stream.
    """

    def __init__(self) -> None:
        self._waiting: deque[tuple[asyncio.Future[Any], object, Exception | None]] = deque()

    def resolve(self, futures: Iterable[asyncio.Future[Any]], result: object, failure: Exception | None) -> None:
        is_idle = not self._waiting
        self._waiting.extend((future, result, failure) for future in futures)
        if is_idle:
            self._resolve_some()

    def _resolve_some(self) -> None:
        for _ in range(min(len(self._waiting), _OUTCOMES_A_ROUND)):
            future, result, failure = self._waiting.popleft()
            if future.done():
                continue
            if failure is None:
                future.set_result(result)
            else:
                future.set_exception(failure)
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._resolve_some)
