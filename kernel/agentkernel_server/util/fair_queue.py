"""A queue that serves tenants round-robin, so that a tenant with a long backlog cannot starve the others."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_MAX_BATCH_BYTES = 4 << 20


class FairQueue(Generic[T]):
    """Each tenant's jobs keep their order. A batch takes one job from each tenant in turn."""

    def __init__(self, size_of: Callable[[T], int], max_batch_jobs: int = 256) -> None:
        self._max_batch_jobs = max_batch_jobs
        self._size_of = size_of
        self._jobs: dict[str, deque[T]] = {}

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, tenant: str, job: T) -> None:
        self._jobs.setdefault(tenant, deque()).append(job)

    def next_batch(self) -> list[T]:
        batch: list[T] = []
        size = 0
        while self._jobs and len(batch) < self._max_batch_jobs and size < _MAX_BATCH_BYTES:
            tenant = next(iter(self._jobs))
            jobs = self._jobs.pop(tenant)
            batch.append(jobs.popleft())
            if jobs:
                self._jobs[tenant] = jobs
            if self._jobs:
                size += self._size_of(batch[-1])
        return batch
