import asyncio
import json

from websockets.asyncio.server import serve

from agentkernel_client._commands import PROTOCOL_VERSION
from agentkernel_client._transport import socket as transport


async def test_a_kernel_that_reads_no_ping_stays_connected_while_it_sends_and_is_dropped_when_silent(monkeypatch):
    monkeypatch.setattr(transport, "_PING_SECONDS", 0.1)
    given_up = asyncio.Event()

    async def busy_kernel(socket):
        socket.transport.pause_reading()
        await socket.send(json.dumps({"payload": {"protocol_version": PROTOCOL_VERSION}}))
        for _ in range(30):
            await asyncio.sleep(0.02)
            await socket.pong()
        await socket.send("still here")
        await given_up.wait()
        socket.transport.abort()

    async with serve(busy_kernel, "127.0.0.1", 0) as server:
        try:
            socket, _ = await transport.open_socket(
                transport.Address.of(f"127.0.0.1:{server.sockets[0].getsockname()[1]}", "", None)
            )
            assert await socket.recv() == "still here"
            await asyncio.wait_for(socket.wait_closed(), 10)
        finally:
            given_up.set()
