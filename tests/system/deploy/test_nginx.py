import contextlib
import json
import socket
from types import SimpleNamespace

import httpx

from agentkernel_server.testing import Call, Gate, Reply
from tests.gateway.access.guard import bearer, handshake, new_token
from tests.harness.monitoring import get
from tests.harness.nginx import SERVER_NAME, Nginx


def http_client(proxy):
    headers = {"Authorization": "Bearer token", "Content-Type": "application/json"}
    return httpx.AsyncClient(base_url=proxy.http_url, headers=headers, verify=proxy.trust, trust_env=False, timeout=60)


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


async def read_until(lines, **fields):
    """Returns the next SSE `data` that has these fields, at its top level or in its payload."""
    async for line in lines:
        if line.startswith("data: {"):
            data = json.loads(line.removeprefix("data: "))
            if fields.items() <= (data | data.get("payload", {})).items():
                return data
    raise AssertionError(f"The stream ended without {fields}.")


async def test_server_sent_events_pass_through_nginx_before_the_run_ends(new_kernel, model, tmp_path):
    kernel = await new_kernel(model=model, env={"AGENTKERNEL_TOKEN": "token"})
    model.script(Reply(["Before ", gate := Gate(), "and after"]))
    send = {"session_id": "s", "payload": {"message": "Hello"}}
    with Nginx(tmp_path / "nginx", [kernel]) as proxy:
        async with http_client(proxy) as http, contextlib.AsyncExitStack() as stack:

            async def lines_of(method, path, **options):
                request = http.stream(method, path, headers={"Accept": "text/event-stream"}, **options)
                return (await stack.enter_async_context(request)).raise_for_status().aiter_lines()

            sent = await lines_of("POST", "/v1/commands/session.send", json=send)
            await read_until(sent, delta="Before ")
            followers = [await lines_of("GET", path) for path in ("/v1/sessions/s/events", "/v1/ui/ai-sdk/s/stream")]
            for lines in followers:
                await read_until(lines, delta="Before ")

            gate.open()
            for lines in followers:
                await read_until(lines, delta="and after")
            assert (await read_until(sent, type="response"))["payload"]["content"] == "Before and after"


async def test_nginx_passes_on_a_body_as_large_as_the_kernel_accepts_and_an_early_refusal(
    new_kernel, connect, tmp_path
):
    kernel = await new_kernel(env={"AGENTKERNEL_TOKEN": "token"})
    limit = (await connect(kernel, **bearer("token"))).hello["limits"]["max_frame_bytes"]
    with Nginx(tmp_path / "nginx", [kernel]) as proxy:
        async with http_client(proxy) as http:
            body = b'{"request_id": "large"}'.rjust(limit)
            answer = await http.post("/v1/commands/session.list", content=body)
            # The kernel answers these while nginx is still sending their bodies.
            stranger = {"content": body[-200_000:], "headers": {"Authorization": "Bearer wrong"}}
            refusals = [await http.post("/v1/commands/session.list", **stranger) for _ in range(30)]
    assert (answer.status_code, answer.json()["request_id"]) == (200, "large")
    assert {refusal.status_code for refusal in refusals} == {401}


async def test_nginx_passes_over_an_upstream_that_is_down(new_kernel, connect, tmp_path):
    kernel = await new_kernel(env={"AGENTKERNEL_TOKEN": "token"})
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        with Nginx(tmp_path / "nginx", [SimpleNamespace(port=down.getsockname()[1]), kernel]) as proxy:
            for _ in range(2):
                client = await connect(proxy, ssl=proxy.trust, **bearer("token"))
                assert (await client.call("session.list"))["total"] == 0
    assert "Connection refused" in proxy.log
