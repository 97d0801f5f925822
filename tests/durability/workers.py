"""Executors as processes of their own. A tool's effect is a line in a file, which outlives them."""

import asyncio
import random
from types import SimpleNamespace

from tests.durability.backend import Backend
from tests.durability.processes import Forked
from tests.harness import eventually

TOOLS = {"charge": {"ack": True}, "notify": {}, "look": {"idempotent": True}}
_COUNT = 3


def _serve(url, ledger_path):
    async def run(call):
        await asyncio.sleep(random.uniform(0, 0.05))
        ledger.write(f"{call['call_id']} {call['tool_name']} {call['input']['for']}\n".encode())
        # To die now is the worst case: the effect is there, and nobody knows.
        await asyncio.sleep(random.uniform(0.05, 0.2))
        return "done"

    async def serve():
        async with Backend(SimpleNamespace(url=url), TOOLS, run):
            await asyncio.Future()

    with open(ledger_path, "ab", buffering=0) as ledger:
        asyncio.run(serve())


class Workers:
    def __init__(self, deployment, ledger_path, chance):
        self._deployment = deployment
        self._ledger_path = ledger_path
        self._chance = chance
        self._processes = []

    async def __aenter__(self):
        self._processes = [self._start() for _ in range(_COUNT)]
        return self

    async def __aexit__(self, *error):
        while self._processes:
            await self._kill(0)

    async def ready(self, backend):
        async def are_all_offered():
            return (await backend.call("tool.list"))["count"] == len(TOOLS)

        await eventually(are_all_offered)

    async def kill_one(self):
        await self._kill(self._chance.randrange(_COUNT))
        self._processes.append(self._start())

    def effects(self):
        """Call id, tool and input of each."""
        return [line.split() for line in self._ledger_path.read_text().splitlines()]

    def _start(self):
        return Forked(_serve, self._deployment.url, self._ledger_path)

    async def _kill(self, position):
        process = self._processes.pop(position)
        process.kill()
        assert await asyncio.to_thread(process.wait, 60) == -9, "An executor had died by itself."
