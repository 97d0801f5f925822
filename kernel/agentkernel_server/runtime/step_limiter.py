"""Limits how many sessions do their work in each iteration of the event loop.

Hundreds may become ready together, after a large commit or at a timer. If all of them ran in one iteration, they
would delay every stream and every ping.
"""

import asyncio

from agentkernel_server.util.fair_queue import FairQueue

_MAX_STEPS_PER_ITERATION = 4


class StepLimiter:
    def __init__(self) -> None:
        self._waiting: FairQueue[asyncio.Future[None]] = FairQueue(lambda _: 0, _MAX_STEPS_PER_ITERATION)
        self._taken = 0

    async def step(self, tenant: str) -> None:
        """Returns at once if this iteration has room. Otherwise the waiting tenants are served in rotation."""
        if self._taken >= _MAX_STEPS_PER_ITERATION:
            waiter = asyncio.get_running_loop().create_future()
            self._waiting.add(tenant, waiter)
            await waiter
            return
        if not self._taken:
            asyncio.get_running_loop().call_soon(self._begin_iteration)
        self._taken += 1

    def _begin_iteration(self) -> None:
        self._taken = 0
        if self._waiting:
            for waiter in self._waiting.next_batch():
                self._taken += 1
                if not waiter.done():
                    waiter.set_result(None)
            asyncio.get_running_loop().call_soon(self._begin_iteration)
