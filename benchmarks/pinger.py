"""Finds stalls of the kernel's loop from outside: only the loop answers a WebSocket ping.

The pinger is a separate process, so that the client under load cannot delay it. It answers each input line with the
longest wait since the last one.
"""

import asyncio
import sys
import time

import orjson
import uvloop
from websockets.asyncio.client import connect

_PAUSE_SECONDS = 0.002


async def _watch(url: str) -> None:
    longest = 0.0

    async def ping() -> None:
        nonlocal longest
        started = time.monotonic()
        await (await socket.ping())
        longest = max(longest, time.monotonic() - started)

    async def keep_pinging() -> None:
        while True:
            await ping()
            await asyncio.sleep(_PAUSE_SECONDS)

    async with connect(url, proxy=None, ping_interval=None) as socket, asyncio.TaskGroup() as tasks:
        pinging = tasks.create_task(keep_pinging())
        print("ready", flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            await ping()  # A stall that is under way counts.
            print(orjson.dumps([{"seconds": longest}]).decode(), flush=True)
            longest = 0.0
        pinging.cancel()


if __name__ == "__main__":
    uvloop.run(_watch(sys.argv[1]))
