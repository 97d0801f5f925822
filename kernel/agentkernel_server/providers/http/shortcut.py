"""Bypasses aiohttp's buffer and the wake-up of a task, which saves about 20% of the CPU of a delta that comes alone."""

import asyncio
from collections.abc import Callable
from typing import cast


class Shortcut(asyncio.Protocol):
    """Wraps aiohttp's protocol while a body streams, and handles the reads that are exactly one HTTP chunk.

    Between two chunks, a whole chunk does not change the state of aiohttp's parser, so the parser can be skipped. The
    parser is known to be between chunks once it has decoded such a read to the same bytes. A compressed or unchunked
    body never passes that test, so aiohttp reads all of it.
    """

    def __init__(self, transport: asyncio.BaseTransport | None, on_chunk: Callable[[bytes], bool]) -> None:
        """`on_chunk` receives a chunk's data. If it returns False, the read also goes to aiohttp."""
        self._transport, self._on_chunk = transport, on_chunk
        self._is_active = False
        self._forwarded: bytes | None = None
        if transport is not None:
            self._client = cast(asyncio.Protocol, transport.get_protocol())
            transport.set_protocol(self)

    def caught_up(self, data: bytes) -> None:
        """The task has handled `data`, which was all that aiohttp had buffered, and now waits for more."""
        self._is_active = data == self._forwarded

    def remove(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None and not transport.is_closing():
            transport.set_protocol(self._client)

    def data_received(self, data: bytes) -> None:
        size, _, rest = data.partition(b"\r\n")
        chunk = rest[:-2]
        length = b"%x" % len(chunk)
        is_whole = chunk and rest[-2:] == b"\r\n" and (size == length or size.lstrip(b"0").lower() == length)
        if not (is_whole and self._is_active and self._on_chunk(chunk)):
            self._is_active, self._forwarded = False, chunk if is_whole else None
            self._client.data_received(data)

    def eof_received(self) -> bool | None:
        return self._client.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self._client.connection_lost(exc)

    def pause_writing(self) -> None:
        self._client.pause_writing()

    def resume_writing(self) -> None:
        self._client.resume_writing()
