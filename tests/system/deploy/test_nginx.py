import socket
from types import SimpleNamespace

from agentkernel_server.testing import Call, Gate, Reply
from tests.gateway.access.guard import bearer, handshake, new_token
from tests.harness.monitoring import get
from tests.harness.nginx import SERVER_NAME, Nginx


async def test_behind_nginx_a_run_streams_over_tls_and_outlasts_a_restart(new_kernel, connect, model, tmp_path):
    kernel = await new_kernel("--drain-seconds", 0, model=model)
    with Nginx(tmp_path / "nginx", [kernel]) as proxy:
        # Until there is a token, the proxy's clients must not pass for local ones.
        assert (await handshake(proxy.url, ssl=proxy.trust))[0] == 403
        assert (await get(proxy, "/metrics", Host="localhost")).status_code == 403

        token = new_token(kernel)
        assert [(await get(proxy, path)).status_code for path in ("/health", "/ready", "/metrics")] == [200, 200, 401]
        assert (await handshake(proxy.url, ssl=proxy.trust))[0] == 401
        browser = {"ssl": proxy.trust, "subprotocols": ["agentkernel", f"bearer.{token}"]}
        assert (await handshake(proxy.url, origin=f"https://{SERVER_NAME}:{proxy.port}", **browser))[0] == 101
        assert (await handshake(proxy.url, origin="https://other.test", **browser))[0] == 403

        session = (await connect(proxy, ssl=proxy.trust, **bearer(token))).session("s")
        await session.register("read")
        await session.call("provider.update", context_window_tokens=10**7)
        model.script(Reply(["Reading ", gate := Gate(), "it"], calls=[Call("read")]), "Read.")
        run_id = await session.begin("Read it")
        await session.event("model.delta", delta="Reading ")
        gate.open()
        call = await session.next_call()
        assert await kernel.stop() == 0
        assert await session.client.closed() == 1001

        await kernel.start()
        session = (await connect(proxy, ssl=proxy.trust, **bearer(token))).session("s")
        result = "Above nginx's limit for a request's body. " * 50_000
        await session.call("tool.execute.result", call_id=call["call_id"], result=result)
        assert (await session.end_of(run_id))["content"] == "Read."
        assert (await session.call("tool.call.status", call_id=call["call_id"]))["result"] == result
    assert "GET /ws" in proxy.log and token not in proxy.log


async def test_nginx_passes_over_an_upstream_that_is_down(new_kernel, connect, tmp_path):
    kernel = await new_kernel(env={"AGENTKERNEL_TOKEN": "token"})
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        with Nginx(tmp_path / "nginx", [SimpleNamespace(port=down.getsockname()[1]), kernel]) as proxy:
            for _ in range(2):
                client = await connect(proxy, ssl=proxy.trust, **bearer("token"))
                assert (await client.call("session.list"))["total"] == 0
    assert "Connection refused" in proxy.log
