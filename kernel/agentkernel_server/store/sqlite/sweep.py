"""Zeroes the unused space in the database file's pages, a slice at a time, while the database is in use.

When a row moves to another page, SQLite leaves a copy in the old page's unused space, even with `secure_delete`. Only
VACUUM clears that space, and VACUUM blocks commits for a time that grows with the database. So the file is
written directly, which is safe for these reasons:

- A slice holds the write lock and has seen that the WAL is empty. The file is then the whole database, and no commit
  or checkpoint can change it.
- Only bytes that SQLite never reads change. A reader, a crash or a torn write finds the same rows in any mix of a
  page's old and new bytes.
"""

import io
import os
import sqlite3
import time
from pathlib import Path

from agentkernel_server.store.sqlite.pages import zero_unused
from agentkernel_server.store.sqlite.wal import WalReader, pragma

# Commits wait for a slice, so both its time and the writes that it must sync are limited.
_SLICE_SECONDS = 0.015
_MAX_WRITES_PER_SLICE = 256
_READ_BYTES = 1 << 20
_RESERVED_BYTES_OFFSET = 20
_LOCK_BYTE_OFFSET = 1 << 30

# Never closed: closing any descriptor of a file drops the POSIX locks of all the process's connections to it.
_open_files: dict[tuple[int, int], io.FileIO] = {}


def _open_permanently(path: Path) -> io.FileIO:
    status = path.stat()
    if (key := (status.st_dev, status.st_ino)) not in _open_files:
        _open_files[key] = io.FileIO(os.open(path, os.O_RDWR | getattr(os, "O_BINARY", 0)), "r+", closefd=False)
    return _open_files[key]


class Sweeper:
    """The first sweep reads every page. From then on, only pages that have been written since are read again.

    Pages written during a sweep are read again too, because SQLite renumbers pages when it balances a b-tree, which can
    move a page that has not been swept to a place that has.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._file = _open_permanently(path)
        self._wal = WalReader(connection, path.resolve())
        self._page_size = pragma(connection, "page_size")
        self._file.seek(_RESERVED_BYTES_OFFSET)
        self._usable_size = self._page_size - self._file.read(1)[0]
        self._pending = bytearray()
        """A byte for each page, from 0, which is 1 if the page must be read. Pages beyond the end must be read too."""
        self._cursor = 0
        self._data_version = 0

    def close(self) -> None:
        self._wal.close()

    def after_commit(self, *, failed: bool = False) -> None:
        """Call this after each write transaction on the connection, since the next one may overwrite the WAL."""
        if failed:
            self._wal.rewind()
        self.note_written_pages(only_if_full=True)

    def note_written_pages(self, *, only_if_full: bool = False) -> None:
        """Marks the pages that are in the WAL as pending. Call this before each checkpoint."""
        try:
            if self._pending and (not only_if_full or self._wal.may_restart()):
                for number in self._wal.new_pages():
                    if 0 < number <= len(self._pending):
                        self._pending[number - 1] = 1
        except OSError:
            self._pending.clear()

    def sweep_slice(self) -> bool:
        """The caller holds the write lock, and has just emptied the WAL. Returns whether every page is now clean."""
        if not self._wal.is_empty():
            return False
        if (version := pragma(self._connection, "data_version")) != self._data_version:
            # Another connection has written or checkpointed, so the WAL may not have shown every written page.
            self._data_version = version
            self._pending.clear()
        count = pragma(self._connection, "page_count")
        self._pending[count:] = b"\1" * (count - len(self._pending))
        for unswept in (0, _LOCK_BYTE_OFFSET // self._page_size):
            if unswept < count:
                self._pending[unswept] = 0
        try:
            if self._sweep_until(time.monotonic() + _SLICE_SECONDS):
                os.fsync(self._file.fileno())
        except OSError:
            self._pending.clear()
            raise
        finally:
            # A page in the connection's cache still has the old bytes, and a commit would write them back.
            self._connection.execute("PRAGMA shrink_memory")
        return 1 not in self._pending

    def _sweep_until(self, deadline: float) -> int:
        """Returns the number of pages written. The cursor wraps around, so that busy pages cannot starve the rest."""
        size, writes = self._page_size, 0
        while (first := self._pending.find(1, self._cursor)) >= 0 or (first := self._pending.find(1)) >= 0:
            limit = min(first + _READ_BYTES // size, len(self._pending))
            end = limit if (clean := self._pending.find(0, first, limit)) < 0 else clean
            self._file.seek(first * size)
            pages = self._file.read((end - first) * size)
            if len(pages) != (end - first) * size:
                raise OSError("the database file is shorter than its header says")
            for index in range(first, end):
                start = (index - first) * size
                if zeroed := zero_unused(pages[start : start + self._usable_size]):
                    self._file.seek(index * size)
                    if self._file.write(zeroed) != len(zeroed):
                        raise OSError("a page was written only in part")
                    writes += 1
                self._pending[index], self._cursor = 0, index + 1
                if writes == _MAX_WRITES_PER_SLICE or time.monotonic() > deadline:
                    return writes
        return writes
