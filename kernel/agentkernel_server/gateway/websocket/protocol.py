"""The WebSocket parser, extended to tell the size of a message before the message has arrived."""

from collections.abc import Generator

from websockets.server import ServerProtocol
from websockets.streams import StreamReader

_FIN = 0x80


class _Reader(StreamReader):
    """The parser calls `at_eof` before each frame, and then `read_exact` for each field, the payload last."""

    wanted = 0
    is_last_fragment = True

    def at_eof(self) -> Generator[None, None, bool]:
        self.wanted = 0
        return StreamReader.at_eof(self)

    def read_exact(self, n: int) -> Generator[None, None, bytearray]:
        if not self.wanted and self.buffer:
            self.is_last_fragment = self.buffer[0] >= _FIN
        self.wanted = n
        return StreamReader.read_exact(self, n)


class SizingProtocol(ServerProtocol):
    reader: _Reader

    def parse(self) -> Generator[None]:
        self.reader = _Reader()
        return super().parse()

    @property
    def known_size(self) -> int:
        """The least size that the message which is arriving will have."""
        return (self.current_size or 0) + self.reader.wanted

    @property
    def largest_size(self) -> int:
        """No header gives the size of a message that is sent in fragments."""
        assert self.max_message_size is not None
        is_whole = self.current_size is None and self.reader.is_last_fragment
        return self.reader.wanted if is_whole else self.max_message_size
