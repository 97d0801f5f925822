"""The baseline: forwards an HTTP stream as WebSocket frames with the kernel's libraries. Parses and stores nothing.

A frame from the client is a 32-character id and a request body. A frame to it is that id and whatever bytes have
arrived, or the id alone at the end.
"""

import asyncio
import sys

import aiohttp
import uvloop
from websockets.asyncio.server import ServerConnection, serve

ID_LENGTH = 32


async def _serve(model_url: str) -> None:
    async def forward(client: ServerConnection, frame: bytes) -> None:
        stream_id = frame[:ID_LENGTH]
        async with http.post(f"{model_url}/chat/completions", data=frame[ID_LENGTH:]) as response:
            while data := await response.content.readany():
                await client.send(stream_id + data)
        await client.send(stream_id)

    async def talk(client: ServerConnection) -> None:
        async with asyncio.TaskGroup() as streams:
            async for frame in client:
                assert isinstance(frame, bytes)
                streams.create_task(forward(client, frame))

    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
        serve(talk, "127.0.0.1", 0, compression=None, max_size=None) as server,
    ):
        print(f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}/", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1]))
