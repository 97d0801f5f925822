"""A profile's limits. Calls wait at its gate by priority, then by turns between tenants."""

import asyncio
import math
from collections import deque
from dataclasses import dataclass

from agentkernel_server.providers.config.resolved import RateLimits

# Clients choose their own priority, so it must not let one tenant shut another out.
_MAX_TURNS_LOST = 8


@dataclass(slots=True, eq=False)
class Permit:
    """One attempt's claim on a gate."""

    tokens: int
    admitted: asyncio.Future[None]
    at: float = 0.0
    counted: bool = False
    """Whether it is within the last minute."""


class RateLimiter:
    def __init__(self, limits: RateLimits, minute: float = 60.0) -> None:
        self._limits, self._minute = limits, minute
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[str, dict[int, deque[Permit]]] = {}
        """By tenant in the order of their turns, then by priority."""
        self._turns_lost = 0
        """How often the tenant whose turn it is has been passed over."""
        self._recent: deque[Permit] = deque()
        self._recent_tokens = 0
        self._active = 0
        self._paused_until = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def idle(self) -> bool:
        """Whether a new gate would behave the same."""
        return not (self._active or self._waiting or self._recent or self._paused_until > self._loop.time())

    async def enter(self, tenant: str, priority: int, tokens: int) -> Permit:
        ticket = Permit(tokens, self._loop.create_future())
        self._waiting.setdefault(tenant, {}).setdefault(priority, deque()).append(ticket)
        self._admit()
        try:
            await ticket.admitted
        except asyncio.CancelledError:
            if ticket.admitted.cancelled():
                self._admit()  # It may have been holding up smaller calls.
            else:
                self.leave(ticket, 0)
            raise
        return ticket

    def leave(self, ticket: Permit, tokens: int | None) -> None:
        """`tokens` is what the call really used, if that is known."""
        self._active -= 1
        if tokens is not None and ticket.counted:
            self._recent_tokens += tokens - ticket.tokens
            ticket.tokens = tokens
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
            if self._turns_lost < _MAX_TURNS_LOST:
                tenant = max(self._waiting, key=lambda each: max(self._waiting[each]))
            queues = self._waiting[tenant]
            priority = max(queues)
            queue = queues[priority]
            ticket = queue[0]
            if not ticket.admitted.cancelled():
                if (wait := self._wait_for(ticket)) > 0:
                    self._timer = self._loop.call_later(wait, self._admit) if wait < math.inf else None
                    return
                self._let_in(ticket)
                self._turns_lost = 0 if tenant == due else self._turns_lost + 1
                self._waiting[tenant] = self._waiting.pop(tenant)
            queue.popleft()
            if not queue:
                del queues[priority]
            if not queues:
                del self._waiting[tenant]

    def _let_in(self, ticket: Permit) -> None:
        self._active += 1
        if self._limits.requests_per_minute or self._limits.tokens_per_minute:
            ticket.at, ticket.counted = self._loop.time(), True
            self._recent.append(ticket)
            self._recent_tokens += ticket.tokens
        ticket.admitted.set_result(None)

    def _wait_for(self, ticket: Permit) -> float:
        limits, now = self._limits, self._loop.time()
        if self._active >= (limits.max_concurrency or math.inf):
            return math.inf
        while self._recent and self._recent[0].at + self._minute <= now:
            old = self._recent.popleft()
            old.counted = False
            self._recent_tokens -= old.tokens
        # A call that is larger than the whole limit goes when the minute is clear, or it would wait for ever.
        too_large = self._recent_tokens > 0 and self._recent_tokens + ticket.tokens > (
            limits.tokens_per_minute or math.inf
        )
        if too_large or len(self._recent) >= (limits.requests_per_minute or math.inf):
            return max(self._recent[0].at + self._minute, self._paused_until) - now
        return self._paused_until - now
