"""Feeds scans to `Changes`, and decides which differences are the agent's own.

Files are compared just before and just after each of the agent's writes, so it does not matter when events arrive.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

from agentkernel_cli.clients.tools.workspace.folder import Parts
from agentkernel_cli.clients.tools.workspace.observer import WriteObserver
from agentkernel_cli.clients.watch.changes import Batch, Changes
from agentkernel_cli.clients.watch.tree import MAX_HASHED_BYTES, Scan, Tree, fingerprint


class Tracker(WriteObserver):
    def __init__(self, tree: Tree) -> None:
        self.root = tree.root
        self._tree = tree
        first = tree.scan()
        self._changes = Changes(first.files)
        self._hidden_at_start = Scan(skipped=first.skipped)
        self._running_commands = 0
        # Scans and writes take turns in worker threads. The event loop takes only the second lock, which is brief.
        self._scanning = threading.Lock()
        self._updating = threading.Lock()

    def restore(self, batch: Batch) -> None:
        with self._updating:
            self._changes.restore(batch)
            for path in filter(self._hidden_at_start.hides, batch.files.keys() - self._changes.files.keys()):
                self._changes.forget(path)

    def batch(self) -> Batch:
        with self._updating:
            return self._changes.batch()

    def take(self) -> Batch:
        with self._updating:
            return self._changes.take()

    async def refresh(self) -> Scan:
        return await asyncio.to_thread(self._refresh)

    @contextlib.contextmanager
    def writing(self, path: Path, data: bytes) -> Iterator[None]:
        if not path.is_relative_to(self.root):
            yield
            return
        parts = path.relative_to(self.root).parts
        # New rules may bring other files into view, and those are the agent's doing too.
        only = () if path.name == ".gitignore" else parts

        def is_own(name: str, found: Scan) -> bool:
            if name != "/".join(parts):
                return before.hides(name)
            return len(data) > MAX_HASHED_BYTES or found.files.get(name) == fingerprint(data)

        with self._scanning:
            before = self._scan(only)
            yield
            self._scan(only, is_own)

    @contextlib.asynccontextmanager
    async def running_command(self) -> AsyncIterator[None]:
        await self.refresh()
        with self._updating:
            self._running_commands += 1
        try:
            yield
        finally:
            await asyncio.shield(asyncio.to_thread(self._end_command))

    def _refresh(self) -> Scan:
        with self._scanning:
            return self._scan()

    def _end_command(self) -> None:
        with self._scanning:
            try:
                self._scan()
            finally:
                with self._updating:
                    self._running_commands -= 1

    def _scan(self, only: Parts = (), is_own: Callable[[str, Scan], bool] = lambda *_: False) -> Scan:
        found = self._tree.scan(only)
        with self._updating:
            expected = {"/".join(only)} if only else self._changes.files.keys()
            missing = expected - found.files.keys()
            for path in filter(found.hides, missing):
                self._changes.forget(path)
            self._changes.observe(
                {**dict.fromkeys(missing), **found.files},
                time.time(),
                lambda path: self._running_commands > 0 or is_own(path, found),
            )
        return found
