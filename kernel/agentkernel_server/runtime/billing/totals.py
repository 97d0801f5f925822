"""Adds new usage records to the totals, in the background."""

import asyncio
import contextlib

from agentkernel_server.errors import KernelError
from agentkernel_server.store.base import Store
from agentkernel_server.store.usage import totals

_BATCH = 256


class TotalsWriter:
    def __init__(self, database: Store) -> None:
        self._database = database
        self._new_records: dict[str, int] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def note(self, tenant: str, count: int) -> None:
        # A tenant's first record also starts a look, or a kernel that restarts often would never reach a batch.
        self._new_records[tenant] = self._new_records.get(tenant, _BATCH) + count
        if self._new_records[tenant] >= _BATCH and tenant not in self._tasks:
            self._new_records[tenant] = 0
            self._tasks[tenant] = asyncio.create_task(self._add(tenant))

    async def _add(self, tenant: str) -> None:
        try:
            with contextlib.suppress(KernelError):  # The next batch will include these records.
                while await totals.add_new_records(self._database, tenant, at_least=_BATCH // 2):
                    pass
        finally:
            del self._tasks[tenant]

    async def aclose(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
