"""Sessions take their steps a few in each round of the loop.

Hundreds may become ready together, after a large commit or at a timer. All in one round, they would hold up every
stream and every ping until the last had finished.
"""

import asyncio

from agentkernel_server.util.fair_queue import FairQueue

_STEPS_A_ROUND = 4


class StepLimiter:
    def __init__(self) -> None:
        self._waiting: FairQueue[asyncio.Future[None]] = FairQueue(lambda _: 0, _STEPS_A_ROUND)
        self._taken = 0

    async def step(self, tenant: str) -> None:
        """Returns at once while this round has room. Else the tenants take turns."""
        if self._taken >= _STEPS_A_ROUND:
            place = asyncio.get_running_loop().create_future()
            self._waiting.add(tenant, place)
            await place
            return
        if not self._taken:
            asyncio.get_running_loop().call_soon(self._begin_round)
        self._taken += 1

    def _begin_round(self) -> None:
        self._taken = 0
        if self._waiting:
            for place in self._waiting.next_batch():
                self._taken += 1
                if not place.done():
                    place.set_result(None)
            asyncio.get_running_loop().call_soon(self._begin_round)
