"""Forks that go with their source."""

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import eventually


@pytest.fixture
async def client(new_kernel, connect):
    """The tests read a whole tenant's lists, so they do not share a kernel."""
    return await connect(await new_kernel())


async def fork(client, source, name, **fields):
    await client.call("session.fork", source_session_id=source, new_session_id=name, **fields)
    return client.session(name)


async def test_deleting_a_session_deletes_its_temporary_forks_and_theirs(client):
    await client.session("source").insert("user", "Hello")
    await fork(client, "source", "temporary", temporary=True)
    await fork(client, "temporary", "nested", temporary=True)
    await fork(client, "temporary", "kept")
    await fork(client, "source", "reused", temporary=True)
    await client.call("session.delete", "reused", permanent=True)
    await client.session("reused").insert("user", "Another session")

    await client.call("session.delete", "source", permanent=True)

    async def only_independent_sessions_remain():
        return {each["session_id"] for each in (await client.call("session.list"))["sessions"]} == {"kept", "reused"}

    await eventually(only_independent_sessions_remain)


async def test_calls_and_approvals_of_a_temporary_fork_are_listed_only_by_its_id(client, model):
    source = await client.session("source").use(model)
    for name in ("temporary", "ordinary"):
        session = await fork(client, source.id, name, temporary=name == "temporary")
        await session.register("pay", approval="blocking")
        model.script(Reply(calls=[Call("pay")]))
        await session.begin("Pay")
        await session.event("approval.updated")

    for command, items in (("tool.call.list", "calls"), ("approval.list", "approvals")):
        assert [each["session_id"] for each in (await client.call(command))[items]] == ["ordinary"]
        assert [each["session_id"] for each in (await client.call(command, "temporary"))[items]] == ["temporary"]
