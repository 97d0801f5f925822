"""Executors on one node, while their session's owner is lost or out of reach."""

import asyncio

from tests.harness import eventually
from tests.harness.services import Redis
from tests.system.durability.checks import calls_then_answers, claim, finish, status


async def running_call(a, b, on, model, **options):
    """The session is on `a`, and the executor of its shared tool is on `b`."""
    calls_then_answers(model, "t")
    sender, executor = await on(a), await on(b)
    await sender.call("session.update", title="Stays on a")
    await executor.client.call("tool.register", tool_name="t", ack=True, **options)
    await sender.begin("Go")
    call = await executor.next_call()
    assert await claim(executor, call, "mine")
    return sender, executor, call


async def test_a_result_that_waited_for_a_failover_is_accepted(cluster, a, b, on, model):
    _, executor, call = await running_call(a, b, on, model, timeout_ms=1500)
    await a.kill()
    accepted = asyncio.ensure_future(finish(executor, call))
    await asyncio.sleep(1.5)
    cluster.expire(a)
    assert await accepted


async def test_without_redis_a_call_outlasts_its_timeout_and_its_executor_later_learns_that_it_was_settled(
    new_cluster, services, on, model
):
    with Redis() as redis:
        cluster = await new_cluster(services=(services[0], redis)).start()
        sender, executor, call = await running_call(*cluster.nodes, on, model, timeout_ms=2500)
        await asyncio.to_thread(redis.crash)
        await eventually(lambda: "cannot reach Redis" in cluster.nodes[0].log)
        await asyncio.sleep(2.5)
        assert (await status(sender, call))["state"] == "claimed"
        assert await finish(sender, call)
        await asyncio.to_thread(redis.start)
        await executor.event("tool.call.cancelled", call_id=call["call_id"])


async def test_an_executor_whose_node_was_stopped_has_time_to_report_on_another(a, b, on, model):
    sender, _, call = await running_call(a, b, on, model, timeout_ms=2500)
    await b.stop()
    await asyncio.sleep(2.5)
    assert await finish(sender, call)
