"""The rate limiter alone, with a shortened minute."""

import asyncio

from agentkernel_server.providers.config.resolved import RateLimits
from agentkernel_server.providers.rate_limits import RateLimiter


async def waiting(limiter, tenant="a", priority=0, tokens=0):
    task = asyncio.create_task(limiter.enter(tenant, priority, tokens))
    await asyncio.sleep(0)
    return task


async def test_calls_go_by_priority_and_then_round_robin_between_tenants():
    limiter, order = RateLimiter(RateLimits(max_concurrency=1)), []

    async def call(name, priority):
        permit = await limiter.enter(name[0], priority, 0)
        order.append(name)
        limiter.leave(permit, None)

    first = await limiter.enter("a", 0, 0)
    calls = [("a1", 0), ("a2", 0), ("a3", 0), ("b1", 0), ("b2", 0), ("c1", -1), ("c2", 5)]
    everyone = asyncio.gather(*(call(*each) for each in calls))
    await asyncio.sleep(0)
    limiter.leave(first, None)
    await everyone
    assert order == ["c2", "a1", "b1", "a2", "b2", "a3", "c1"]


async def test_a_tenant_that_gives_all_its_calls_a_high_priority_starves_no_other():
    limiter, order = RateLimiter(RateLimits(max_concurrency=1)), []
    first = await limiter.enter("loud", 0, 0)

    async def call(tenant, priority):
        permit = await limiter.enter(tenant, priority, 0)
        order.append(tenant)
        limiter.leave(permit, None)

    calls = asyncio.gather(call("quiet", 0), *(call("loud", 9) for _ in range(20)))
    await asyncio.sleep(0)
    limiter.leave(first, None)
    await calls
    assert order.index("quiet") == 8


async def test_no_minute_holds_more_requests_than_the_limit():
    limiter = RateLimiter(RateLimits(requests_per_minute=2), minute=0.03)
    times = [permit.at for permit in await asyncio.gather(*(limiter.enter("a", 0, 0) for _ in range(6)))]
    assert all(later >= earlier + 0.03 for earlier, later in zip(times, times[2:], strict=False))


async def test_tokens_are_charged_by_estimate_and_then_by_use():
    limiter = RateLimiter(RateLimits(tokens_per_minute=100))
    first = await limiter.enter("a", 0, 80)
    second = await waiting(limiter, tokens=80)
    assert not second.done()
    limiter.leave(first, 20)
    await second


async def test_a_call_larger_than_the_limit_goes_alone():
    limiter = RateLimiter(RateLimits(tokens_per_minute=100), minute=0.03)
    small, large = await asyncio.gather(limiter.enter("a", 0, 10), limiter.enter("a", 0, 500))
    assert large.at >= small.at + 0.03


async def test_a_cancelled_call_frees_its_place_even_as_it_is_admitted():
    limiter = RateLimiter(RateLimits(max_concurrency=1))
    first = await limiter.enter("a", 0, 0)
    in_line, at_the_door, last = [await waiting(limiter) for _ in range(3)]
    in_line.cancel()
    limiter.leave(first, None)
    at_the_door.cancel()
    limiter.leave(await last, None)
    assert limiter.idle
