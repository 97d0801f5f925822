"""Makes requests wait, or fail, when an account or a tenant is near its cap."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from agentkernel_server.errors import KernelError
from agentkernel_server.model.usage import format_dollars
from agentkernel_server.store.base import Store
from agentkernel_server.store.usage import budgets
from agentkernel_server.store.usage.statements import DEFAULT_ACCOUNT, Cap
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.tasks import Signals, wait_at_most

# Other nodes release reservations too, and budgets change.
_POLL_SECONDS = 0.2

_Spender = tuple[str, str | None]
"""A tenant and one of its accounts, or None for the whole tenant."""


class Caps:
    def __init__(self, database: Store, *, is_only_node: bool) -> None:
        self._database, self._is_only_node = database, is_only_node
        self._uncapped_until: dict[str, float] = {}
        self._changes = 0
        self._queues: WeakValueDictionary[_Spender, asyncio.Lock] = WeakValueDictionary()
        self._releases: Signals[str] = Signals()

    async def of(self, tenant: str, account: str) -> list[Cap]:
        if self._is_only_node:
            now, changes = time.monotonic(), self._changes
            if now < self._uncapped_until.get(tenant, 0):
                return []
            if not await budgets.has_any(self._database, tenant):
                if changes == self._changes:
                    self._uncapped_until[tenant] = now + budgets.CACHE_SECONDS
                return []
        return await budgets.of_account(self._database, tenant, account)

    async def put(self, tenant: str, cap: Cap) -> None:
        await budgets.put(self._database, tenant, cap)
        self._changes += 1
        self._uncapped_until.pop(tenant, None)

    def released(self, tenant: str) -> None:
        self._releases.signal(tenant)

    def next_release(self, tenant: str) -> Callable[[], Awaitable[None]]:
        """Returns a function that waits for a release from now on, or for a short time."""
        event = self._releases.next(tenant)
        return lambda: wait_at_most(_POLL_SECONDS, event.wait())

    async def reserve(
        self,
        tenant: str,
        account: str,
        caps: list[Cap],
        try_to_reserve: Callable[[list[Cap]], Awaitable[bool]],
        before_waiting: Callable[[], Awaitable[None]],
    ) -> None:
        """Calls `try_to_reserve` until it succeeds. Raises if spending alone has reached a cap.

        Requests that wait for the same cap form a queue, in which only the first reads the database.
        """
        spenders = (_spender(tenant, account, cap) for cap in caps)
        full = next((each for each in spenders if each in self._queues), None)
        while full is None:
            if await try_to_reserve(caps):
                return
            caps, full = await self._first_full(tenant, account)
        await before_waiting()
        while True:
            async with self._queues.setdefault(queued_for := full, asyncio.Lock()):
                while full in (None, queued_for):
                    wait = self.next_release(tenant)
                    caps, full = await self._first_full(tenant, account)
                    if full is None and await try_to_reserve(caps):
                        return
                    if full == queued_for:
                        await wait()
            assert full is not None

    async def check(self, tenant: str, account: str) -> None:
        """Raises if spending has reached a cap."""
        await self._first_full(tenant, account)

    async def _first_full(self, tenant: str, account: str) -> tuple[list[Cap], _Spender | None]:
        """Returns the caps as they are now, and the first that reservations have filled."""
        caps, full, now = await self.of(tenant, account), None, now_ms()
        for cap in caps:
            spender = _spender(tenant, account, cap)
            spent, reserved = await budgets.balance(self._database, *spender, cap.period, now)
            for limit, used, held, show in (
                (cap.max_tokens, spent.tokens, reserved.tokens, _format_tokens),
                (cap.max_cost, spent.cost, reserved.cost, format_dollars),
            ):
                if limit is not None and used >= limit:
                    raise _exceeded(account, cap, show(limit), now)
                if limit is not None and used + held >= limit:
                    full = full or spender
        return caps, full


def _spender(tenant: str, account: str, cap: Cap) -> _Spender:
    return tenant, None if cap.account is None else account


def _format_tokens(count: int) -> str:
    return "1 token" if count == 1 else f"{count:,} tokens"


def _exceeded(account: str, cap: Cap, limit: str, now: int) -> KernelError:
    who = "This tenant" if cap.account is None else f"The account {account!r}" if account else "Usage with no account"
    budget = "the default budget" if cap.account == DEFAULT_ACCOUNT else "its budget"
    fix = "ask the operator to raise it" if cap.account is None else "raise it with budget.set"
    if resets_at := budgets.resets_at(cap.period, now):
        limit, fix = f"{limit} a {cap.period}", f"{fix} or wait until {resets_at[:10]} (UTC)"
    message = f"{who} has reached {budget} of {limit}; {fix}, and session.retry continues from here."
    return KernelError("budget_exceeded", message, stage="budget")
