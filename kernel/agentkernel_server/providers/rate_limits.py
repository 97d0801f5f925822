"""Enforces a profile's rate limits. Waiting calls go in order of priority, then round-robin between tenants."""

import asyncio
import math
from collections import deque
from dataclasses import dataclass

from agentkernel_server.providers.config.resolved import RateLimits

# Clients choose their own priority, so a limit on skips keeps one tenant from starving another.
_MAX_SKIPS = 8


@dataclass(slots=True, eq=False)
class Permit:
    """One attempt's place in a rate limiter."""

    tokens: int
    admitted: asyncio.Future[None]
    at: float = 0.0
    counted: bool = False
    """Whether the attempt counts towards the limits of the current minute."""


class RateLimiter:
    def __init__(self, limits: RateLimits, minute: float = 60.0) -> None:
        self._limits, self._minute = limits, minute
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[str, dict[int, deque[Permit]]] = {}
        """By tenant in round-robin order, then by priority."""
        self._skips = 0
        """How often the next tenant in that order has been skipped for a higher priority."""
        self._recent: deque[Permit] = deque()
        self._recent_tokens = 0
        self._active = 0
        self._paused_until = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def idle(self) -> bool:
        """Whether a new limiter would behave the same."""
        return not (self._active or self._waiting or self._recent or self._paused_until > self._loop.time())

    async def enter(self, tenant: str, priority: int, tokens: int) -> Permit:
        permit = Permit(tokens, self._loop.create_future())
        self._waiting.setdefault(tenant, {}).setdefault(priority, deque()).append(permit)
        self._admit()
        try:
            await permit.admitted
        except asyncio.CancelledError:
            if permit.admitted.cancelled():
                self._admit()  # The cancelled call may have been blocking smaller calls.
            else:
                self.leave(permit, 0)
            raise
        return permit

    def leave(self, permit: Permit, tokens: int | None) -> None:
        """`tokens` is what the call really used, if that is known."""
        self._active -= 1
        if tokens is not None and permit.counted:
            self._recent_tokens += tokens - permit.tokens
            permit.tokens = tokens
        self._admit()

    def pause(self, seconds: float) -> None:
        """The provider has throttled one call, so it would throttle the others too."""
        self._paused_until = max(self._paused_until, self._loop.time() + seconds)

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._waiting:
            tenant = due = next(iter(self._waiting))
            if self._skips < _MAX_SKIPS:
                tenant = max(self._waiting, key=lambda each: max(self._waiting[each]))
            queues = self._waiting[tenant]
            priority = max(queues)
            queue = queues[priority]
            permit = queue[0]
            if not permit.admitted.cancelled():
                if (wait := self._seconds_to_wait(permit)) > 0:
                    self._timer = self._loop.call_later(wait, self._admit) if wait < math.inf else None
                    return
                self._grant(permit)
                self._skips = 0 if tenant == due else self._skips + 1
                self._waiting[tenant] = self._waiting.pop(tenant)
            queue.popleft()
            if not queue:
                del queues[priority]
            if not queues:
                del self._waiting[tenant]

    def _grant(self, permit: Permit) -> None:
        self._active += 1
        if self._limits.requests_per_minute or self._limits.tokens_per_minute:
            permit.at, permit.counted = self._loop.time(), True
            self._recent.append(permit)
            self._recent_tokens += permit.tokens
        permit.admitted.set_result(None)

    def _seconds_to_wait(self, permit: Permit) -> float:
        limits, now = self._limits, self._loop.time()
        if self._active >= (limits.max_concurrency or math.inf):
            return math.inf
        while self._recent and self._recent[0].at + self._minute <= now:
            old = self._recent.popleft()
            old.counted = False
            self._recent_tokens -= old.tokens
        # A call that is larger than the whole limit starts when the minute has no tokens, or it would wait for ever.
        max_tokens = limits.tokens_per_minute or math.inf
        too_large = self._recent_tokens > 0 and self._recent_tokens + permit.tokens > max_tokens
        if too_large or len(self._recent) >= (limits.requests_per_minute or math.inf):
            return max(self._recent[0].at + self._minute, self._paused_until) - now
        return self._paused_until - now
