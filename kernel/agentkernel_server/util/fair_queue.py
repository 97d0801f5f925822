"""A queue that serves tenants round-robin, so that a tenant with a long backlog cannot starve the others."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

SHARE_BYTES = 512 << 10
"""A batch takes no more of a tenant's jobs once they have this size, since other tenants wait for the whole batch."""
_MAX_BATCH_BYTES = 4 << 20


class FairQueue(Generic[T]):
    """Each tenant's jobs keep their order. A batch takes one job from each tenant in turn.

    A tenant that had more than its share waiting stays out of the next batch, unless no other tenant has a job.
    """

    def __init__(self, size_of: Callable[[T], int], max_batch_jobs: int = 256) -> None:
        self._max_batch_jobs = max_batch_jobs
        self._size_of = size_of
        self._jobs: dict[str, deque[T]] = {}
        self._over_share: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, tenant: str, job: T) -> None:
        self._jobs.setdefault(tenant, deque()).append(job)

    def next_batch(self) -> list[T]:
        batch: list[T] = []
        sizes: dict[str, int] = {}
        total = 0
        staying_out = self._over_share if len(self._jobs) > len(self._over_share) else []
        for_later = {tenant: self._jobs.pop(tenant) for tenant in staying_out}
        self._over_share = []
        while self._jobs and len(batch) < self._max_batch_jobs and total < _MAX_BATCH_BYTES:
            tenant = next(iter(self._jobs))
            jobs = self._jobs.pop(tenant)
            batch.append(jobs.popleft())
            if jobs or self._jobs:
                size = self._size_of(batch[-1])
                total += size
                sizes[tenant] = sizes.get(tenant, 0) + size
            if jobs and sizes[tenant] < SHARE_BYTES:
                self._jobs[tenant] = jobs
            elif jobs:
                for_later[tenant] = jobs
                self._over_share.append(tenant)
        self._jobs.update(for_later)
        return batch
