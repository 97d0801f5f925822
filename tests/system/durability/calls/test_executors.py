"""Which connection the kernel asks to run a tool call."""

import asyncio
import select

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.gateway.access.guard import bearer, new_token
from tests.harness import eventually
from tests.system.durability.checks import (
    as_logged,
    calls_then_answers,
    claim,
    finish,
    follow,
    requests_of,
    status,
    types,
    until_executors,
    with_flags,
)


@pytest.fixture(autouse=True)
def one_call(model):
    calls_then_answers(model, "t")


@pytest.fixture
def replica(join):
    """Returns a function that opens a connection and registers a shared tool on it."""

    async def replica(name="t", **options):
        executor = await join()
        await executor.client.call("tool.register", tool_name=name, **options)
        return executor

    return replica


async def offered(session):
    return [tool["name"] for tool in (await session.call("tool.list"))["tools"]]


async def until_withdrawn(session):
    async def is_gone():
        return not await offered(session)

    await eventually(is_gone)


async def orphan_tool(join, **options):
    """Registers a session tool on a new connection, then closes the connection."""
    owner = await join()
    await owner.register("t", **options)
    await owner.client.close()
    await until_executors(await join(), 0)


async def test_one_connection_is_asked_and_all_others_and_every_replay_only_observe(session, join):
    executor, watcher = await join(), await join()
    await executor.register("t")
    await session.call("session.update", metadata={"team": "a"})
    await follow(watcher)
    await session.begin("Go", metadata={"user": 7})
    request = await executor.event("tool.call.request")
    assert request["payload"]["run_metadata"] == {"user": 7}
    assert request["payload"]["session_metadata"] == {"team": "a"}
    assert (await session.messages())[-1]["content"][0]["id"] == request["payload"]["call_id"]

    await follow(executor)
    for reader in (session, watcher, executor):
        assert await reader.event("tool.call.observed") == request | {"event_type": "tool.call.observed"}
    assert [len(await requests_of(each)) for each in (session, watcher, executor)] == [0, 0, 1]
    assert request in await session.log()


async def test_an_executor_that_does_not_follow_gets_only_requests_and_cancellations(session, replica):
    executor = await replica()
    await session.begin("Go")
    await executor.next_call()
    await session.call("run.cancel")
    await requests_of(executor)
    assert types(executor.events()) == ["tool.call.request", "tool.call.cancelled"]


async def test_an_executor_that_starts_the_run_and_subscribes_gets_each_event_once(session):
    await follow(session)
    await session.register("t")
    run_id = await session.begin("Go")
    await session.answer()
    await session.end_of(run_id)
    assert as_logged(session.events()) == as_logged(await session.log())


async def test_the_least_busy_executor_gets_each_call(session, model, replica):
    busy = await replica()
    calls_then_answers(model, "t", "t", "t")
    await session.client.session("earlier").begin("Go")
    for _ in range(3):
        await busy.client.event("tool.call.request")
    second, third = await replica(), await replica()
    calls_then_answers(model, *["t"] * 6)
    await session.begin("Go on")
    await session.event("tool.call.observed", input={"n": 5})
    assert [len(await requests_of(each)) for each in (busy, second, third)] == [0, 3, 3]


async def test_a_pool_offers_the_newest_definition_with_the_strictest_options(session, model, replica):
    careful = await replica(description="old", ack=True)
    careless = await replica(description="new", idempotent=True)
    calls_then_answers(model, "t", "t")
    await session.begin("Go")
    calls = [await careful.next_call(), await careful.next_call()]
    assert [call["ack"] for call in calls] == [True, True]
    assert model.requests[0].body["tools"][0]["function"]["description"] == "new"
    assert await requests_of(careless) == []

    await claim(careful, calls[0], "mine")
    await careful.client.drop()
    assert await careless.next_call() == calls[1] | {"ack": False, "attempt": 2}
    assert len(await requests_of(careless)) == 1


async def test_a_pool_is_idempotent_only_if_all_its_members_say_so(session, replica):
    first = await replica(idempotent=True)
    second = await replica()
    await session.begin("Go")
    await first.next_call()
    await first.client.drop()
    await until_executors(session, 1)
    assert await requests_of(second) == []


async def test_a_replica_that_withdraws_finishes_its_call_and_gets_no_more(session, replica):
    old = await replica(ack=True)
    run_id = await session.begin("Go")
    call = await old.next_call()
    new = await replica(ack=True)
    await old.client.call("tool.unregister", tool_name="t")
    [listed] = (await session.call("tool.list"))["tools"]
    assert (listed["shared"], listed["executors"]) == (True, 1)
    assert await claim(old, call, "mine")
    assert await finish(old, call)
    await session.end_of(run_id)
    await session.begin("Again")
    await new.next_call()
    assert [len(await requests_of(each)) for each in (old, new)] == [1, 1]


@pytest.mark.parametrize("absence", ["a deploy", "a restart"])
async def test_a_shared_tool_is_still_offered_and_its_call_waits_for_an_executor(kernel, join, replica, absence):
    await (await replica(description="kept")).client.close()
    if absence == "a restart":
        await kernel.crash_and_restart()
    sender = await join()
    await until_executors(sender, 0)
    assert (await sender.call("tool.get", tool_name="t"))["tool"]["description"] == "kept"
    run_id = await sender.begin("Go")
    call = (await sender.event("tool.call.observed"))["payload"]
    assert (await status(sender, call))["state"] == "pending"
    assert (await (await replica(description="kept")).answer())["call_id"] == call["call_id"]
    assert (await sender.end_of(run_id))["content"] == "done"
    assert await requests_of(sender) == []


@with_flags("--shared-tool-seconds", 0.2)
async def test_a_shared_tool_expires_only_after_its_last_executor_leaves(kernel, session, join, replica):
    first, second = await replica(), await replica()
    await first.client.call("tool.register", tool_name="only_on_first")
    await first.client.close()

    async def other_tool_has_expired():
        return "only_on_first" not in await offered(session)

    await eventually(other_tool_has_expired)
    assert await offered(session) == ["t"]
    await second.client.close()
    await until_withdrawn(session)

    await replica()
    await kernel.crash_and_restart()
    await until_withdrawn(await join())


async def test_a_restart_resets_the_expiry_of_a_shared_tool(kernel, join, replica):
    await replica()
    await kernel.kill()
    for node in getattr(kernel, "nodes", [kernel]):
        node.flags += ["--shared-tool-seconds", "2"]
    await asyncio.sleep(2)  # The outage must outlast the expiry time.
    await kernel.start()
    assert await offered(await join()) == ["t"]


async def test_an_executor_that_registers_while_a_call_is_being_stored_gets_it(client, model, join):
    # The two commits must overlap, so the test tries many different delays between them.
    await client.call("tool.register", tool_name="t")
    executor = await join()
    for attempt in range(60):
        await client.call("tool.unregister", tool_name="t")
        await executor.client.call("tool.unregister", tool_name="t")
        model.script(Reply([gate := Gate(), "Calling"], calls=[Call("t")]))
        await client.session(f"s{attempt}").begin(f"Go {attempt}")
        await gate.reached()
        gate.open()
        for _ in range(attempt % 6):
            await asyncio.sleep(0)
        await executor.client.call("tool.register", tool_name="t")
        await executor.client.event("tool.call.request", f"s{attempt}")


async def test_a_sessions_own_tool_wins_a_name_clash(session, model, replica):
    shared = await replica(description="shared")
    await session.register("t", description="own")
    await session.begin("Go")
    await session.next_call()
    assert [tool["function"]["description"] for tool in model.requests[0].body["tools"]] == ["own"]
    assert await requests_of(shared) == []
    await session.call("tool.unregister", tool_name="t")
    assert (await session.call("tool.get", tool_name="t"))["tool"]["description"] == "shared"


async def test_a_session_picks_shared_tools_by_name_or_glob_and_cannot_call_the_others(session, model, replica):
    executor = await replica()
    for name in ("fs.read", "fs.write", "web[1]"):
        await executor.client.call("tool.register", tool_name=name)
    assert await offered(session) == ["fs.read", "fs.write", "t", "web[1]"]
    await session.call("session.update", shared_tools=["fs.*", "web[1]"])
    assert await offered(session) == ["fs.read", "fs.write", "web[1]"]
    await session.send("Go")
    assert (await session.event("tool.call.result"))["payload"]["code"] == "not_run"
    assert await requests_of(executor) == []
    await session.call("session.update", shared_tools=[])
    assert await offered(session) == []


async def test_a_sessions_tools_are_stored_with_it(kernel, session, join):
    await session.register("t", ack=True, timeout_ms=5000, tags=["x"], schema={"type": "object", "required": ["n"]})
    stored = await session.call("tool.get", tool_name="t")
    await kernel.crash_and_restart()
    assert await (await join()).call("tool.get", tool_name="t") == stored


async def test_with_no_registered_executor_the_connection_that_started_the_run_is_the_fallback(session, join):
    await orphan_tool(join)
    subscriber = await join()
    await follow(subscriber)
    await session.begin("Go")
    await session.next_call()
    assert await requests_of(subscriber) == []


async def test_if_the_sender_is_gone_a_subscriber_is_the_fallback_unless_it_only_observes(session, model, join):
    await orphan_tool(join)
    model.script(Reply([gate := Gate(), "Calling"], calls=[Call("t")]))
    observer, steerer = await join(), await join()
    await follow(observer, observe=True)
    await session.begin("Go")
    await steerer.begin("Also", if_busy="steer")
    await session.client.close()
    gate.open()
    call = (await observer.event("tool.call.observed"))["payload"]
    assert (await status(observer, call))["state"] == "pending"

    subscriber = await join()
    await follow(subscriber)
    assert await subscriber.next_call() == call | {"attempt": 2}
    assert types(subscriber.events())[-2:] == ["tool.call.observed", "tool.call.request"]
    assert await requests_of(observer) == await requests_of(steerer) == []


async def test_a_sender_that_subscribed_to_observe_is_not_a_fallback_executor(session, join):
    await orphan_tool(join)
    await follow(session, observe=True)
    await session.begin("Go")
    await session.event("tool.call.observed")
    assert await requests_of(session) == []


async def test_a_connection_with_the_role_observer_is_not_a_fallback_executor(kernel, connect):
    async def join(role="admin"):
        return (await connect(kernel, **bearer(new_token(kernel, "default", role)))).session("s")

    await orphan_tool(join)
    observer, sender = await join("observer"), await join()
    await follow(observer)
    await follow(sender, observe=True)
    await sender.begin("Go")
    call = (await observer.event("tool.call.observed"))["payload"]
    assert (await status(sender, call))["state"] == "pending"


async def test_a_tool_with_ack_has_no_fallback_executor(session, join):
    await orphan_tool(join, ack=True)
    await follow(session)
    await session.begin("Go")
    await session.event("tool.call.observed")
    assert await requests_of(session) == []


@pytest.mark.parametrize("role", ["registered", "started the run"])
async def test_a_connection_that_has_begun_to_close_is_given_no_call(session, model, join, role):
    model.script(Reply([gate := Gate(), "Calling"], calls=[Call("t")]))
    leaving = await join()
    if role == "registered":
        await leaving.register("t")
        await session.register("t")
        await session.begin("Go")
    else:
        await orphan_tool(join)
        await follow(session)
        await leaving.begin("Go")
        await leaving.event("tool_chain.diagnosed")
    # The client sends its close frame, but does not read the kernel's reply or close the socket.
    socket = leaving.client.socket
    socket.transport.pause_reading()
    socket.protocol.send_close(1000)
    socket.send_data()
    await eventually(lambda: select.select([socket.transport.get_extra_info("socket")], [], [], 0)[0])
    gate.open()
    await session.next_call(attempt=1)
