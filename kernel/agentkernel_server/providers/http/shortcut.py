"""A way past aiohttp's buffer and the waking of a task, which cost more than all else that a lone delta needs."""

import asyncio
from collections.abc import Callable
from typing import cast


class Shortcut(asyncio.Protocol):
    """Stands before the HTTP client's protocol while a body streams, and takes the reads that are one whole chunk.

    Between two chunks, a whole chunk leaves the client's parser as it found it, so the parser need not see it. The
    parser is known to be there once it has decoded such a read to the same bytes. A body that is compressed, or not
    chunked, never passes that test, and all of it goes the usual way.
    """

    def __init__(self, transport: asyncio.BaseTransport | None, take: Callable[[bytes], bool]) -> None:
        """`take` is given a chunk's data. If it answers false, the read goes to the HTTP client as well."""
        self._transport, self._take = transport, take
        self._is_open = False
        self._passed_on: bytes | None = None
        if transport is not None:
            self._client = cast(asyncio.Protocol, transport.get_protocol())
            transport.set_protocol(self)

    def caught_up(self, data: bytes) -> None:
        """The task has handled `data`, which was all that the HTTP client held, and now waits for more."""
        self._is_open = data == self._passed_on

    def remove(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None and not transport.is_closing():
            transport.set_protocol(self._client)

    def data_received(self, data: bytes) -> None:
        size, _, rest = data.partition(b"\r\n")
        chunk = rest[:-2]
        length = b"%x" % len(chunk)
        is_whole = chunk and rest[-2:] == b"\r\n" and (size == length or size.lstrip(b"0").lower() == length)
        if not (is_whole and self._is_open and self._take(chunk)):
            self._is_open, self._passed_on = False, chunk if is_whole else None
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
