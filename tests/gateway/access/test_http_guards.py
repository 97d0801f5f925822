"""The rules for `Host`, `Origin`, tokens and sizes, over plain HTTP."""

import asyncio
import contextlib
import socket
import sys

from tests.gateway.access.guard import bearer, handshake, new_token
from tests.harness import eventually
from tests.harness.http import Http

STATS = "/v1/commands/system.stats"
HEAD = f"POST {STATS} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n".encode()
IMPATIENT = """
import runpy
from agentkernel_server.gateway import server
server.REQUEST_SECONDS = 0.5
runpy.run_module("agentkernel_cli", run_name="__main__")
"""


@contextlib.asynccontextmanager
async def raw(kernel, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", kernel.port)
    try:
        writer.write(data)
        yield reader, writer
    finally:
        writer.transport.abort()


async def rest_of(reader):
    with contextlib.suppress(ConnectionResetError):
        return await reader.read()
    return b""


async def test_host_origin_and_tokens_guard_commands(new_kernel, connect):
    kernel = await new_kernel("--allow-origin", "https://app.test")

    async def outcome(token=None, method="POST", **headers):
        async with Http(kernel, token) as http:
            response = await http.request(
                method, STATS.replace("system.stats", "session.list"), json={}, headers=headers
            )
        return response.status_code, response.headers.get("access-control-allow-origin")

    assert await outcome(Host="kernel.test") == (403, None)
    assert await outcome(Origin="https://other.test") == (403, None)
    assert await outcome("aku_made-up", Origin="https://other.test") == (403, None)
    assert await outcome(method="OPTIONS", Origin="https://other.test") == (405, None)
    assert await outcome(method="OPTIONS", Origin="https://app.test") == (204, "https://app.test")
    assert await outcome(Origin="https://app.test") == (200, "https://app.test")

    token = new_token(kernel)
    backend = await connect(kernel, **bearer(token))
    await backend.call("agent.put", name="a")
    user = (await backend.call("token.issue", session_id="s", agent="a", account="a"))["token"]
    assert await outcome() == await outcome("wrong") == (401, None)
    assert await outcome(token, Host="kernel.test") == (200, None)
    assert [(await outcome(each, Origin="https://other.test"))[0] for each in (token, user, "aku_old")] == [
        403,
        200,
        401,
    ]
    assert await outcome(method="OPTIONS", Origin="https://other.test") == (204, "https://other.test")
    async with Http(kernel, user) as http:
        assert (await http.get("/metrics")).status_code == 403
    async with Http(kernel, new_token(kernel, role="observer")) as http:
        assert (await http.command("session.send", "s", message="Hi")).status_code == 403


async def test_a_body_or_a_header_past_its_limit_is_refused_before_it_ends(new_kernel):
    kernel = await new_kernel("--max-frame-bytes", 4096)
    async with raw(kernel, HEAD + b"Content-Length: 1000000000\r\n\r\n") as (reader, _):
        assert b" 413 " in await reader.readline()
    async with raw(kernel, HEAD + b"Transfer-Encoding: chunked\r\n\r\n2000\r\n" + b" " * 0x2000) as (reader, _):
        assert b" 413 " in await reader.readline()
    async with raw(kernel, HEAD + b"X-Long: " + b"a" * 70_000) as (reader, _):
        assert b" 400 " in await reader.readline()


async def test_a_connection_that_sends_no_whole_request_is_dropped(new_kernel, connect):
    kernel = await new_kernel("--ping-seconds", 5, command=(sys.executable, "-c", IMPATIENT))
    upgraded = await connect(kernel)
    whole = HEAD + b"Content-Length: 2\r\n\r\n{}"
    refused = HEAD.replace(b"json", b"xml") + b"Content-Length: 100\r\n\r\n"
    for first, then in ((b"", b""), (HEAD, b""), (whole, HEAD), (refused, b"{")):
        async with raw(kernel, first) as (reader, writer):
            if then:
                await reader.readuntil(b"}}")
                writer.write(then)
            assert await asyncio.wait_for(rest_of(reader), 30) == b""
    await upgraded.call("system.stats")


async def test_a_body_that_stops_arriving_is_refused(new_kernel):
    async with raw(await new_kernel("--ping-seconds", 0.2), HEAD + b"Content-Length: 9\r\n\r\n{") as (reader, _):
        assert b" 408 " in await reader.readline()


async def test_a_connection_can_upgrade_after_plain_requests(kernel, connect):
    own_port = socket.create_connection(("127.0.0.1", kernel.port), timeout=60)
    own_port.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
    received = b""
    while not received.endswith(b"}"):
        received += own_port.recv(4096)
    await (await connect(kernel, sock=own_port)).call("system.stats")
    assert (await handshake(kernel.url.replace("/ws", "/health")))[0] == 404
    async with Http(kernel) as http:
        assert (await http.get("/ws")).status_code == 426


async def test_requests_share_their_tokens_rate_and_the_kernels_connections(new_kernel):
    kernel = await new_kernel("--max-commands-per-second", 1, "--max-connections", 1)
    tokens = [new_token(kernel) for _ in range(3)]
    async with Http(kernel, tokens[0]) as first, Http(kernel, tokens[0]) as second:

        async def is_limited():
            await first.command("system.stats")
            return (await second.command("system.stats")).status_code == 429

        await eventually(is_limited)
    async with Http(kernel, tokens[1]) as http, http.follow("s"), Http(kernel, tokens[2]) as other:
        assert (await other.command("system.stats")).status_code == 503
        assert (await other.get("/health")).status_code == 200


async def test_a_stream_that_is_not_read_is_closed(new_kernel, connect, model):
    kernel = await new_kernel("--max-outbox-bytes", 100_000, "--context-window-tokens", 10**8, model=model)
    session = (await connect(kernel)).session("s")
    await session.insert("user", "Hello")
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", kernel.port))
        stalled.sendall(b"GET /v1/sessions/s/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b" 200 " in stalled.recv(100)
        for _ in range(200):
            await session.insert("user", "a" * 60_000)
        async with Http(kernel) as http:

            async def is_closed():
                return "agentkernel_connections 1.0" in (await http.get("/metrics")).text

            await eventually(is_closed)
