"""SQLite's write-ahead log: emptying it, and reading which pages have been written to it."""

import io
import os
import sqlite3
import struct
from pathlib import Path

_HEADER_BYTES = 32
_SALT_OFFSET = 16
# The page's number, a non-zero value if the frame ends a commit, the salt, and a checksum.
_FRAME_HEADER = struct.Struct(">II8s8x")
_READ_BYTES = 1 << 20


def empty_wal(connection: sqlite3.Connection, reader_timeout_ms: int = 250) -> bool:
    """Returns whether it succeeded. Commits wait meanwhile, so it waits only briefly for a reader such as a backup."""
    timeout = pragma(connection, "busy_timeout")
    connection.execute(f"PRAGMA busy_timeout = {reader_timeout_ms}")
    try:
        return not pragma(connection, "wal_checkpoint(TRUNCATE)")
    finally:
        connection.execute(f"PRAGMA busy_timeout = {timeout}")


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])


class WalReader:
    """After a checkpoint, the next commit starts the WAL again with a new salt, and overwrites the old frames."""

    def __init__(self, connection: sqlite3.Connection, database: Path) -> None:
        # SQLite takes no lock on this file, so it is safe to close.
        self._file = io.FileIO(f"{database}-wal")
        self._frame_bytes = _FRAME_HEADER.size + pragma(connection, "page_size")
        self._checkpoint_frame = _HEADER_BYTES + (pragma(connection, "wal_autocheckpoint") - 1) * self._frame_bytes
        self._salt = self._old_salt = b""
        self._offset = _HEADER_BYTES

    def close(self) -> None:
        self._file.close()

    def is_empty(self) -> bool:
        return os.fstat(self._file.fileno()).st_size == 0

    def may_restart(self) -> bool:
        """Returns whether the WAL is long enough for the last commit to have run SQLite's automatic checkpoint."""
        salt = self._read(self._checkpoint_frame + 8, 8)
        if salt == self._old_salt:
            return False
        if salt == self._read(_SALT_OFFSET, 8):
            return True
        self._old_salt = salt
        return False

    def rewind(self) -> None:
        """Call this after a failed commit, whose frames may look complete but will be overwritten."""
        self._offset = _HEADER_BYTES

    def new_pages(self) -> set[int]:
        """Returns the numbers of the pages written since the last call, or since the WAL last started again."""
        if (salt := self._read(_SALT_OFFSET, 8)) != self._salt:
            self._salt, self._offset = salt, _HEADER_BYTES
        numbers: set[int] = set()
        offset = self._offset
        while frames := self._read(offset, _READ_BYTES // self._frame_bytes * self._frame_bytes):
            for start in range(0, len(frames) - self._frame_bytes + 1, self._frame_bytes):
                number, ends_commit, frame_salt = _FRAME_HEADER.unpack_from(frames, start)
                if frame_salt != salt:
                    return numbers
                numbers.add(number)
                if ends_commit:
                    self._offset = offset + start + self._frame_bytes
            offset += len(frames)
            if len(frames) % self._frame_bytes:
                break
        return numbers

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)
