"""A profile's gate by itself, with a minute short enough to wait for."""

import asyncio

from agentkernel_server.providers.config.resolved import RateLimits
from agentkernel_server.providers.rate_limits import RateLimiter


async def waiting(gate, tenant="a", priority=0, tokens=0):
    task = asyncio.create_task(gate.enter(tenant, priority, tokens))
    await asyncio.sleep(0)
    return task


async def test_calls_go_by_priority_and_then_by_turns_between_tenants():
    gate, order = RateLimiter(RateLimits(max_concurrency=1)), []

    async def call(name, priority):
        ticket = await gate.enter(name[0], priority, 0)
        order.append(name)
        gate.leave(ticket, None)

    first = await gate.enter("a", 0, 0)
    calls = [("a1", 0), ("a2", 0), ("a3", 0), ("b1", 0), ("b2", 0), ("c1", -1), ("c2", 5)]
    everyone = asyncio.gather(*(call(*each) for each in calls))
    await asyncio.sleep(0)
    gate.leave(first, None)
    await everyone
    assert order == ["c2", "a1", "b1", "a2", "b2", "a3", "c1"]


async def test_a_tenant_that_gives_all_its_calls_a_high_priority_shuts_no_other_out():
    gate, order = RateLimiter(RateLimits(max_concurrency=1)), []
    first = await gate.enter("loud", 0, 0)

    async def call(tenant, priority):
        ticket = await gate.enter(tenant, priority, 0)
        order.append(tenant)
        gate.leave(ticket, None)

    calls = asyncio.gather(call("quiet", 0), *(call("loud", 9) for _ in range(20)))
    await asyncio.sleep(0)
    gate.leave(first, None)
    await calls
    assert order.index("quiet") == 8


async def test_no_minute_holds_more_requests_than_the_limit():
    gate = RateLimiter(RateLimits(requests_per_minute=2), minute=0.03)
    times = [ticket.at for ticket in await asyncio.gather(*(gate.enter("a", 0, 0) for _ in range(6)))]
    assert all(later >= earlier + 0.03 for earlier, later in zip(times, times[2:], strict=False))


async def test_tokens_are_charged_by_estimate_and_then_by_use():
    gate = RateLimiter(RateLimits(tokens_per_minute=100))
    first = await gate.enter("a", 0, 80)
    second = await waiting(gate, tokens=80)
    assert not second.done()
    gate.leave(first, 20)
    await second


async def test_a_call_larger_than_the_limit_goes_alone():
    gate = RateLimiter(RateLimits(tokens_per_minute=100), minute=0.03)
    small, large = await asyncio.gather(gate.enter("a", 0, 10), gate.enter("a", 0, 500))
    assert large.at >= small.at + 0.03


async def test_a_cancelled_call_gives_up_its_place_also_as_it_is_let_in():
    gate = RateLimiter(RateLimits(max_concurrency=1))
    first = await gate.enter("a", 0, 0)
    in_line, at_the_door, last = [await waiting(gate) for _ in range(3)]
    in_line.cancel()
    gate.leave(first, None)
    at_the_door.cancel()
    gate.leave(await last, None)
    assert gate.idle
