"""Every way to start or continue a run passes the same checks."""

import asyncio
import contextlib

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.gateway.access.guard import bearer, new_token
from tests.runtime.agents.test_approvals import asked
from tests.runtime.agents.test_child_agents import spawn

pytestmark = pytest.mark.edits_history

PAY = Reply(calls=[Call("pay")])


async def open_deferred_approval(session, model):
    await session.register("pay", approval="deferred")
    model.script(PAY, "I must wait.")
    await session.send("Pay")
    return (await asked(session, "pending"))["approval_id"]


async def statuses(session):
    return [each["status"] for each in (await session.call("approval.list"))["approvals"]]


class CountingProxy:
    """Counts connections, because the scripted model does not record requests for its list of models."""

    def __init__(self, model):
        self.connections, self._port = 0, int(model.url.rpartition(":")[2])

    async def serve(self, reader, writer):
        self.connections += 1
        model_reader, model_writer = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(self._copy(reader, model_writer), self._copy(model_reader, writer))

    @staticmethod
    async def _copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)


@pytest.mark.parametrize("tenant", ["acme", "default"])
async def test_nothing_reaches_a_profile_after_its_grant_is_withdrawn(new_kernel, connect, model, tenant):
    proxy = CountingProxy(model)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    profile = f'[profiles.paid]\nbase_url = "{url}"\nmodel = "paid"\napi_key = "key-of-paid"\n'
    kernel = await new_kernel(model=model)
    token = bearer(new_token(kernel, tenant, "client"))

    async def restart_with(config):
        for node in getattr(kernel, "nodes", [kernel]):
            node.data_dir.mkdir(exist_ok=True)
            (node.data_dir / "config.toml").write_text(config)
        await kernel.crash_and_restart()

    await restart_with(profile + f'tenants = ["{tenant}"]')
    client = await connect(kernel, **token)
    names = ("deferred", "waiting", "streaming", "paused")
    deferred, waiting, streaming, paused = map(client.session, names)
    for name in names:
        await client.call("provider.update", name, profile="paid")
    approval_id = await open_deferred_approval(deferred, model)
    await waiting.register("pay", approval="blocking")
    gate = Gate()
    model.script(Reply(calls=[Call("pay")]), Reply([gate, "never"]))
    runs = [await waiting.begin("Pay")]
    blocking_id = (await asked(waiting))["approval_id"]
    runs += [await streaming.begin("Talk"), await streaming.begin("Talk more", if_busy="queue")]
    await gate.reached()
    await paused.call("provider.update", context_window_tokens=1000)
    await paused.call("context.configure", pause_at=1)
    runs.append(await paused.begin("Many words. " * 20))
    await paused.event("run.paused")
    connections = proxy.connections
    await restart_with(profile)

    client = await connect(kernel, **token)
    deferred, waiting, streaming, paused = map(client.session, names)
    failure = await client.refused("approval.decide", approval_id=approval_id, approve=True)
    assert (failure["code"], "stays undecided" in failure["error"]) == ("forbidden", True)
    assert await statuses(deferred) == ["pending"]
    assert (await waiting.refused("session.send", message="Also", if_busy="steer"))["code"] == "forbidden"
    await client.call("approval.decide", approval_id=blocking_id, approve=False)
    await paused.call("run.resume")
    for run_id in runs:
        assert (await client.call("run.get", run_id=run_id, wait=True)).get("code") == "forbidden"
    listing = await deferred.call("provider.models")
    assert (listing["models"], "no longer allowed" in listing["models_error"]) == ([], True)
    for command in ("provider.get", "session.info", "context.preview"):
        await deferred.call(command)
    assert proxy.connections == connections

    await deferred.call("provider.update", reset=True)
    assert (await client.call("approval.decide", approval_id=approval_id, approve=True))["accepted"]
    await waiting.call("provider.update", reset=True)
    assert (await waiting.call("session.retry"))["status"] == "completed"
    if tenant == "default":
        operator = await connect(kernel, **bearer(new_token(kernel)))
        await operator.call("provider.update", "streaming", profile="paid")
        assert (await streaming.call("session.retry"))["status"] == "completed"
    await kernel.kill()
    server.close()


@pytest.mark.single_node
async def test_a_decision_and_a_spawn_wait_for_room_under_max_active_runs(new_kernel, connect, model):
    client = await connect(await new_kernel("--max-active-runs", 1, model=model))
    deferred, busy = client.session(), client.session()
    approval_id = await open_deferred_approval(deferred, model)
    await busy.call("session.update", toolsets=["agents"])
    gate = Gate()
    model.script(Reply(calls=[spawn("child")]), Reply([gate, "done"]))
    run_id = await busy.begin("Work")
    await gate.reached()
    assert "max_active_runs" in model.requests[-1].turns[-1].text

    failure = await client.refused("approval.decide", approval_id=approval_id, approve=True)
    assert (failure["code"], failure["retryable"], await statuses(deferred)) == ("overloaded", True, ["pending"])
    gate.open()
    await busy.end_of(run_id)
    assert (await client.call("approval.decide", approval_id=approval_id, approve=True))["accepted"]


async def test_a_decision_is_refused_while_the_session_has_no_provider(session, model):
    approval_id = await open_deferred_approval(session, model)
    await session.call("provider.update", reset=True)
    failure = await session.refused("approval.decide", approval_id=approval_id, approve=False)
    assert (failure["code"], await statuses(session)) == ("provider_not_configured", ["pending"])
