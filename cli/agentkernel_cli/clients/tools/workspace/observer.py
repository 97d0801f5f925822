"""Lets a command tell the model's changes to files from other changes."""

import contextlib
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path


class WriteObserver:
    """The tools make each change inside one of these blocks. This base class does nothing."""

    def writing(self, path: Path, data: bytes) -> AbstractContextManager[None]:
        """Entered in a worker thread, while a file tool replaces the file at this resolved path."""
        return contextlib.nullcontext()

    def running_command(self) -> AbstractAsyncContextManager[set[Path]]:
        """Entered while a shell command runs that is not read-only. Its value then has the files that changed."""
        return contextlib.nullcontext(set())


NO_OBSERVER = WriteObserver()
