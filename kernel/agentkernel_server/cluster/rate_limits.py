"""A provider profile's rate limits, counted in Redis for all nodes. If Redis is down, each node applies them alone."""

import asyncio
import os
from collections.abc import Callable

from redis import RedisError
from redis.asyncio import Redis

from agentkernel_server.cluster.redis_pool import reconnect
from agentkernel_server.providers.config.resolved import RateLimits
from agentkernel_server.providers.rate_limits import Permit, RateLimiter
from agentkernel_server.util.tasks import Tasks

_MAX_CONNECTIONS = 4
_MAX_WAIT_MS = 250
"""The polling interval. Another node's call may end, or use fewer tokens than it reserved, at any moment."""

# Keys: calls in progress by expiry, the last minute's calls by time, their tokens, the pause. Returns the ms to wait.
_ENTER = """
local id, tokens, lease_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local max_calls, max_requests, max_tokens = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local paused = redis.call('PTTL', KEYS[4])
if paused > 0 then return paused end
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now)
if max_calls > 0 and redis.call('ZCARD', KEYS[1]) >= max_calls then return 25 end
for _, old in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], 0, now - 60000)) do
    redis.call('HINCRBY', KEYS[3], 'sum', 0 - (redis.call('HGET', KEYS[3], old) or 0))
    redis.call('HDEL', KEYS[3], old)
    redis.call('ZREM', KEYS[2], old)
end
local used = tonumber(redis.call('HGET', KEYS[3], 'sum') or 0)
if max_requests > 0 and redis.call('ZCARD', KEYS[2]) >= max_requests then return 60000 end
if max_tokens > 0 and used > 0 and used + tokens > max_tokens then return 60000 end
redis.call('ZADD', KEYS[1], now + lease_ms, id)
redis.call('ZADD', KEYS[2], now, id)
redis.call('HSET', KEYS[3], id, tokens)
redis.call('HINCRBY', KEYS[3], 'sum', tokens)
for index = 1, 3 do redis.call('PEXPIRE', KEYS[index], 60000 + lease_ms) end
return 0"""
_LEAVE = """
redis.call('ZREM', KEYS[1], ARGV[1])
local counted = redis.call('HGET', KEYS[3], ARGV[1])
if counted and ARGV[2] ~= '' then
    redis.call('HINCRBY', KEYS[3], 'sum', ARGV[2] - counted)
    redis.call('HSET', KEYS[3], ARGV[1], ARGV[2])
end"""
_RENEW = """
local time = redis.call('TIME')
for index = 2, #ARGV do redis.call('ZADD', KEYS[1], time[1] * 1000 + ARGV[1], ARGV[index]) end
redis.call('PEXPIRE', KEYS[1], 60000 + ARGV[1])"""
_PAUSE = "if redis.call('PTTL', KEYS[4]) < tonumber(ARGV[1]) then redis.call('SET', KEYS[4], 1, 'PX', ARGV[1]) end"


class SharedRateLimiter(RateLimiter):
    def __init__(
        self, limits: RateLimits, redis: Redis, cluster_id: str, lease_seconds: float, redis_works: Callable[[], bool]
    ) -> None:
        super().__init__(limits)
        self._redis = redis
        self._redis_works = redis_works
        prefix = f"agentkernel:limits:{cluster_id}:{limits.owner}"
        self._keys = [f"{prefix}:{name}" for name in ("calls", "requests", "tokens", "pause")]
        self._lease_ms = round(lease_seconds * 1000)
        self._maximums = [
            each or 0 for each in (limits.max_concurrency, limits.requests_per_minute, limits.tokens_per_minute)
        ]
        self._queue = RateLimiter(RateLimits(max_concurrency=1))
        """Only the first call in the queue asks Redis, so calls keep their order."""
        self._connections = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._ids: dict[Permit, str] = {}
        self._renewal: asyncio.TimerHandle | None = None
        self._tasks = Tasks()

    async def enter(self, tenant: str, priority: int, tokens: int) -> Permit:
        permit = await super().enter(tenant, priority, tokens)
        try:
            place = await self._queue.enter(tenant, priority, 0)
            try:
                await self._enter_in_redis(permit)
            finally:
                self._queue.leave(place, None)
        except asyncio.CancelledError:
            self.leave(permit, 0)
            raise
        return permit

    async def _enter_in_redis(self, permit: Permit) -> None:
        call_id = os.urandom(8).hex()
        while wait_ms := await self._run(_ENTER, call_id, permit.tokens, self._lease_ms, *self._maximums):  # noqa: ASYNC110
            await asyncio.sleep(min(wait_ms, _MAX_WAIT_MS) / 1000)
        self._ids[permit] = call_id
        if self._renewal is None:
            self._renewal = self._loop.call_later(self._lease_ms / 4000, self._renew)

    def leave(self, permit: Permit, tokens: int | None) -> None:
        super().leave(permit, tokens)
        if call_id := self._ids.pop(permit, None):
            self._tasks.spawn(self._run(_LEAVE, call_id, "" if tokens is None else tokens))

    def pause(self, seconds: float) -> None:
        super().pause(seconds)
        self._tasks.spawn(self._run(_PAUSE, max(round(seconds * 1000), 1)))

    def _renew(self) -> None:
        """A dead node's calls are not renewed, so their slots expire."""
        self._renewal = None
        if self._ids:
            self._tasks.spawn(self._run(_RENEW, self._lease_ms, *self._ids.values()))
            self._renewal = self._loop.call_later(self._lease_ms / 4000, self._renew)

    async def _run(self, script: str, *arguments: str | int) -> int | None:
        async with self._connections:
            # Calls ask one at a time, so each would otherwise wait out a timeout on an unresponsive Redis.
            if not self._redis_works():
                return None
            try:
                answer: int | None = await self._redis.eval(script, len(self._keys), *self._keys, *arguments)
            except RedisError:
                reconnect(self._redis)
                return None
        return answer
