"""Processes that serve the tools and the hook. A tool's side effect is a line in a file, so it survives a kill."""

import asyncio
import contextlib
import os
import random
from types import SimpleNamespace

from tests.harness import eventually
from tests.harness.forks import Forked
from tests.system.durability.backend import DETACH, Backend
from tests.system.durability.screening import MARK, Masker

TOOLS = {"charge": {"ack": True}, "notify": {}, "look": {"idempotent": True}, "ask": {"ack": True}}
_COUNT = 3


class _Worker(Masker):
    async def _resume(self, client):
        await Masker._resume(self, client)
        await Backend._resume(self, client)


def _serve(url, ledger_path):
    async def run(call):
        await asyncio.sleep(random.uniform(0, 0.05))
        ledger.write(f"{call['call_id']} {call['tool_name']} {call['input']['for']} {os.getpid()}\n".encode())
        # A kill here is the worst case: the effect has happened, but the kernel has no result.
        await asyncio.sleep(random.uniform(0.05, 0.2))
        if call["tool_name"] == "ask":
            return DETACH
        return f"done {MARK}" if call["session_metadata"]["screened"] else "done"

    async def serve():
        async with _Worker(SimpleNamespace(url=url), TOOLS, run):
            await asyncio.Future()

    with open(ledger_path, "ab", buffering=0) as ledger:
        asyncio.run(serve())


class Workers:
    def __init__(self, deployment, ledger_path, rng):
        self._deployment = deployment
        self._ledger_path = ledger_path
        self._chance = rng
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
        """Kills an executor that has charged but not yet reported. If none does within 2 s, kills a random one."""
        position = self._chance.randrange(_COUNT)
        with self._ledger_path.open() as ledger, contextlib.suppress(TimeoutError):
            ledger.seek(0, os.SEEK_END)
            charges = await eventually(lambda: [line for line in ledger if " charge " in line], timeout=2)
            position = [process.pid for process in self._processes].index(int(charges[-1].split()[-1]))
        await self._kill(position)
        self._processes.append(self._start())

    def effects(self):
        """Returns the call id, tool name and input of each effect."""
        return [line.split()[:3] for line in self._ledger_path.read_text().splitlines()]

    def _start(self):
        return Forked(_serve, self._deployment.url, self._ledger_path)

    async def _kill(self, position):
        process = self._processes.pop(position)
        process.kill()
        assert await asyncio.to_thread(process.wait, 60) == -9, "An executor had died by itself."
