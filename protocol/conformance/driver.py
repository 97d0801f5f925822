"""The process that holds one client of the SDK under test."""

import asyncio
import contextlib
import json
from asyncio.subprocess import PIPE

from protocol.conformance.matching import WatchedList
from tests.harness import clean_environment


class Driver:
    def __init__(self, command):
        self.lines = WatchedList()
        self._command = command

    async def __aenter__(self):
        self._process = await asyncio.create_subprocess_exec(
            *self._command, stdin=PIPE, stdout=PIPE, env=clean_environment(), limit=2**24
        )
        self._reader = asyncio.create_task(self._read())
        return self

    async def __aexit__(self, *_):
        self._process.stdin.close()
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 5)
        finally:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
            self._reader.cancel()

    def send(self, order):
        self._process.stdin.write(json.dumps(order).encode() + b"\n")

    async def _read(self):
        async for line in self._process.stdout:
            try:
                self.lines.add(dict(json.loads(line)))
            except (ValueError, TypeError):
                self.lines.end(f"The driver printed {line[:200]!r}, which is not a JSON object; log to stderr.")
                return
        self.lines.end(f"The driver exited with status {await self._process.wait()}.")
