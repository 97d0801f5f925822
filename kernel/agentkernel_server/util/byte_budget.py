"""Limits the bytes that tenants hold at once. No single tenant can make another wait."""

import asyncio
from collections import Counter, deque


class Reservation:
    def __init__(self, budget: "ByteBudget", tenant: str, size: int) -> None:
        self._budget, self.tenant, self.size = budget, tenant, size
        self.granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.is_held = False

    def release(self) -> None:
        """Also ends a wait. It may be called more than once."""
        self._budget.release(self)


class ByteBudget:
    """Each tenant may hold one share, or one reservation of any size.

    Nothing is granted while the tenants other than the largest holder together hold a share. So the total stays under
    three shares, where a share counts as no less than the largest reservation.
    """

    def __init__(self, share: int) -> None:
        self.share = share
        self._bytes_by_tenant: Counter[str] = Counter()
        self._waiting: dict[str, deque[Reservation]] = {}
        """In the order in which the tenants take turns."""
        self._delayed: dict[str, set[Reservation]] = {}

    @property
    def has_waiters(self) -> bool:
        return bool(self._waiting)

    def has_delayed(self, tenant: str) -> bool:
        """Returns whether a reservation of the tenant has had to wait, and is not released yet."""
        return tenant in self._delayed

    def reserve(self, tenant: str, size: int) -> Reservation:
        reservation = Reservation(self, tenant, size)
        self._waiting.setdefault(tenant, deque()).append(reservation)
        self._grant()
        if not reservation.granted.done():
            self._delayed.setdefault(tenant, set()).add(reservation)
        return reservation

    def release(self, reservation: Reservation) -> None:
        tenant = reservation.tenant
        if reservation.is_held:
            reservation.is_held = False
            self._bytes_by_tenant -= Counter({tenant: reservation.size})
        elif reservation in self._waiting.get(tenant, ()):
            reservation.granted.cancel()
            self._waiting[tenant].remove(reservation)
            if not self._waiting[tenant]:
                del self._waiting[tenant]
        if tenant in self._delayed:
            self._delayed[tenant].discard(reservation)
            if not self._delayed[tenant]:
                del self._delayed[tenant]
        self._grant()

    def _grant(self) -> None:
        while (tenant := self._next_tenant()) is not None:
            queue = self._waiting.pop(tenant)
            reservation = queue.popleft()
            if queue:
                self._waiting[tenant] = queue
            reservation.is_held = True
            self._bytes_by_tenant[tenant] += reservation.size
            if not reservation.granted.done():  # Its task may have been cancelled, and will release it.
                reservation.granted.set_result(None)

    def _next_tenant(self) -> str | None:
        held = self._bytes_by_tenant
        if held.total() - max(held.values(), default=0) >= self.share:
            return None
        fitting = (
            each for each, queue in self._waiting.items() if not held[each] or held[each] + queue[0].size <= self.share
        )
        return next(fitting, None)
