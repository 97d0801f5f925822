"""One tenant's flood, and another tenant beside it. These compare the order of things, and never their speed."""

import asyncio

import pytest
import websockets

from agentkernel_server.testing import Gate, Reply
from agentkernel_server.util.fair_queue import SHARE_BYTES, FairQueue
from tests.gateway.access.guard import bearer, capped, handshake, new_token
from tests.providers.sessions import configured_kernel

TOKEN = {"AGENTKERNEL_TOKEN": "the-operators-own-token"}


async def test_a_tenant_is_served_long_before_anothers_flood_of_commands_is(new_kernel, join, model):
    kernel = await new_kernel(model=model, env=TOKEN, command=capped(mebibytes=512, cpu_seconds=60))
    quiet = (await join(kernel, "quiet")).session()
    await quiet.send("Warm up")
    token, each, answered = bearer(new_token(kernel, "loud")), 1000, 0
    sockets = [await websockets.connect(kernel.url, proxy=None, **token) for _ in range(8)]
    under_way = asyncio.Event()

    async def flood(socket):
        # Suggesting a similar command name takes CPU time, and never yields to the event loop.
        for _ in range(each):
            socket.protocol.send_text(b'{"command":"session.messages.insert"}')
        socket.transport.write(b"".join(socket.protocol.data_to_send()))
        nonlocal answered
        async for _ in socket:
            answered += 1
            if answered > 100:
                under_way.set()

    floods = [asyncio.create_task(flood(socket)) for socket in sockets]
    try:
        await under_way.wait()
        await quiet.send("Still there?")
        assert answered < len(sockets) * each / 2
    finally:
        for socket in sockets:
            socket.transport.abort()
        await asyncio.gather(*floods, return_exceptions=True)


def test_a_tenants_write_joins_the_next_commit_however_many_another_has_waiting():
    backlog = FairQueue(lambda job: 1)
    for number in range(10_000):
        backlog.add("loud", number)
    backlog.add("quiet", "quiet")
    assert backlog.next_batch()[:4] == [0, "quiet", 1, 2]


def test_a_batch_takes_only_a_share_of_a_tenants_large_writes_and_the_next_is_for_the_others():
    backlog = FairQueue(lambda job: 1 if job == "quiet" else SHARE_BYTES // 2)
    for number in range(5):
        backlog.add("loud", number)
    assert backlog.next_batch() == [0, 1]
    for _ in range(3):
        backlog.add("quiet", "quiet")
    assert backlog.next_batch() == ["quiet"] * 3
    backlog.add("quiet", "quiet")
    assert backlog.next_batch() == [2, "quiet", 3]
    assert (backlog.next_batch(), bool(backlog)) == ([4], False)


async def test_a_tenants_priority_costs_another_at_most_eight_turns_at_a_limit(new_kernel, join, model, tmp_path):
    config = f'profile = "p"\n[profiles.p]\nbase_url = "{model.url}"\nmodel = "scripted"\nmax_concurrency = 1\n'
    kernel = await configured_kernel(new_kernel, tmp_path / "k", config, env=TOKEN)
    loud, quiet, gate = await join(kernel, "loud"), (await join(kernel, "quiet")).session(), Gate()
    model.script(Reply([gate, "First"]))
    await loud.session().begin("loud")
    await gate.reached()
    for _ in range(20):
        await loud.session().begin("loud", priority=1000)
    run_id = await quiet.begin("quiet")
    # The call reads its tenant's budgets before it queues. Reads are answered in order, so this one ends after that.
    for _ in range(2):
        await quiet.call("budget.get", account="any")
    gate.open()
    await quiet.end_of(run_id)
    assert [request.turns[0].text for request in model.requests[:11]] == ["loud"] * 10 + ["quiet"]


async def test_a_tenant_cannot_take_the_last_connections_from_another(new_kernel, connect):
    kernel = await new_kernel("--max-connections", 12, env=TOKEN)
    loud, quiet = bearer(new_token(kernel, "loud")), bearer(new_token(kernel, "quiet"))
    with pytest.raises(websockets.InvalidStatus, match="503"):
        for _ in range(12):
            await connect(kernel, **loud)
    await connect(kernel, **quiet)
    assert (await handshake(kernel.url, **bearer(TOKEN["AGENTKERNEL_TOKEN"])))[0] == 101
