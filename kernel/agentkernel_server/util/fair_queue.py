"""The order in which tenants reach the database, so that one with much waiting holds up no other for long."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


_BATCH_BYTES = 4 << 20


class FairQueue(Generic[T]):
    """Jobs that wait. Each tenant's keep their order, and a batch takes from the tenants in turn."""

    def __init__(self, size_of: Callable[[T], int], largest_batch: int = 256) -> None:
        self._largest_batch = largest_batch
        self._size_of = size_of
        self._jobs: dict[str, deque[T]] = {}

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, tenant: str, job: T) -> None:
        self._jobs.setdefault(tenant, deque()).append(job)

    def next_batch(self) -> list[T]:
        batch: list[T] = []
        size = 0
        while self._jobs and len(batch) < self._largest_batch and size < _BATCH_BYTES:
            tenant = next(iter(self._jobs))
            jobs = self._jobs.pop(tenant)
            batch.append(jobs.popleft())
            if jobs:
                self._jobs[tenant] = jobs
            if self._jobs:
                size += self._size_of(batch[-1])
        return batch
