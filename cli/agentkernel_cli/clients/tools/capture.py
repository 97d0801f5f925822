"""Captures a child process's output in bounded memory."""

import asyncio
import os
from typing import Self

_CHUNK = 1 << 16
_LAST_CHUNKS = 16


class Capture:
    """A pipe that keeps only the start and the end of its output. Pass `writer` to the child process.

    With asyncio's own pipes, waiting for a child also waits for every descendant that has inherited them.
    """

    def __init__(self, head: int, tail: int) -> None:
        self._head = head
        self._tail = tail
        self._kept = bytearray()
        self._dropped = 0

    def __enter__(self) -> Self:
        self._reader, writer = os.pipe()
        self.writer = os.fdopen(writer, "w")
        os.set_blocking(self._reader, False)
        asyncio.get_running_loop().add_reader(self._reader, self._read)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.get_running_loop().remove_reader(self._reader)
        for _chunk in range(_LAST_CHUNKS):
            self._read()
        self.writer.close()
        os.close(self._reader)

    def _read(self) -> None:
        try:
            self._kept += os.read(self._reader, _CHUNK)
        except BlockingIOError:
            return
        if (excess := len(self._kept) - self._head - self._tail) > 0:
            del self._kept[self._head : self._head + excess]
            self._dropped += excess

    @property
    def text(self) -> str:
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[: self._head] + gap + self._kept[self._head :]).decode(errors="replace")
