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
        self._first = tree.scan()
        self._changes = Changes(self._first.files)
        self._skipped = self._first.skipped
        self._running_commands: dict[object, set[Path]] = {}
        """The files that have changed during each command."""
        # Scans and writes take turns in worker threads. The event loop takes only the second lock, which is brief.
        self._scanning = threading.Lock()
        self._updating = threading.Lock()

    def catch_up(self, last: Scan) -> None:
        """Adds what changed between the last process's scan and this one's first. Both must have seen the path."""
        first = self._first
        earlier = {
            path: last.files.get(path)
            for path in last.files.keys() | first.files.keys()
            if last.files.get(path) != first.files.get(path) and not (last.hides(path) or first.hides(path))
        }
        with self._updating:
            self._changes.catch_up(earlier, time.time())

    def checkpoint(self) -> tuple[Batch, Scan]:
        """Returns the unsent changes, and the files as they were at the same moment."""
        with self._updating:
            return self._changes.batch(), Scan(dict(self._changes.files), skipped=self._skipped)

    def restore(self, batch: Batch) -> None:
        with self._updating:
            self._changes.restore(batch)
            for path in filter(self._first.hides, batch.files.keys() - self._changes.files.keys()):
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
    async def running_command(self) -> AsyncIterator[set[Path]]:
        await self.refresh()
        command = object()
        with self._updating:
            changed = self._running_commands[command] = set()
        try:
            yield changed
        finally:
            await asyncio.shield(asyncio.to_thread(self._end_command, command))

    def _refresh(self) -> Scan:
        with self._scanning:
            return self._scan()

    def _end_command(self, command: object) -> None:
        with self._scanning:
            try:
                self._scan()
            finally:
                with self._updating:
                    del self._running_commands[command]

    def _scan(self, only: Parts = (), is_own: Callable[[str, Scan], bool] = lambda *_: False) -> Scan:
        def is_known_to_the_agent(path: str) -> bool:
            if is_own(path, found):
                return True
            # No file says who wrote it, so each command's result names all that changed meanwhile.
            for changed in self._running_commands.values():
                changed.add(self.root / path)
            return bool(self._running_commands)

        found = self._tree.scan(only)
        with self._updating:
            if not only:
                self._skipped = found.skipped
            expected = {"/".join(only)} if only else self._changes.files.keys()
            missing = expected - found.files.keys()
            for path in filter(found.hides, missing):
                self._changes.forget(path)
            self._changes.observe({**dict.fromkeys(missing), **found.files}, time.time(), is_known_to_the_agent)
        return found
