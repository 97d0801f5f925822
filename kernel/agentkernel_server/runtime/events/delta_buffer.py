"""A session's sequence numbers, and its deltas, which are sent at once and stored behind."""

from collections.abc import Callable

from orjson import dumps

from agentkernel_server.runtime.events.bus import EventBus
from agentkernel_server.store.event_codec import DeltaBatch, DeltaTemplate
from agentkernel_server.store.rows import EventRow, SessionRef
from agentkernel_server.util.clock import timestamp_now

RESERVED_AHEAD = 16_384
"""How many deltas may be sent between two commits. A crash skips that many numbers, so it reuses none."""


class DeltaBuffer:
    __slots__ = ("_address", "_bus", "_limit", "_need_numbers", "_open", "_spans", "_text", "ceiling", "seq", "waiting")

    def __init__(self, address: SessionRef, bus: EventBus, need_numbers: Callable[[], None]) -> None:
        self._address = address
        self._bus = bus
        self._need_numbers = need_numbers
        self.seq = 0
        """The last number that was sent."""
        self.ceiling = 0
        """The highest number that the database allows for."""
        self._limit = 0
        self.waiting: list[tuple[DeltaTemplate, str, bool]] = []
        self._spans: list[DeltaBatch] = []
        self._open: DeltaBatch | None = None
        self._text: list[str] = []

    def add(self, kind: DeltaTemplate, delta: str, is_text: bool) -> None:
        if self.seq >= self._limit:
            if not self.waiting and self.seq >= self.ceiling:
                self._need_numbers()
            self.waiting.append((kind, delta, is_text))
            return
        self.seq = seq = self.seq + 1
        time = timestamp_now()
        span = self._open
        if span is None or span.kind is not kind:
            span = self._open = DeltaBatch(kind, seq, time)
            self._spans.append(span)
        span.deltas.append(delta)
        if is_text:
            self._text.append(delta)
        self._bus.publish(self._address, kind.template % (time, seq, seq, dumps(delta)))

    @property
    def text(self) -> str:
        """What has been sent of the model call's text."""
        self._text = ["".join(self._text)]
        return self._text[0]

    def unsaved(self) -> list[EventRow]:
        """The spans that no commit has stored yet. Later deltas begin a new one."""
        self._open = None
        return [span.row() for span in self._spans]

    def hold(self) -> None:
        """Deltas wait while events that were numbered before them are being committed."""
        self._limit = 0

    def release(self) -> None:
        """Those that there are no numbers for go on waiting, until a commit reserves more."""
        self._limit = self.ceiling
        room = max(self.ceiling - self.seq, 0)
        ready, self.waiting = self.waiting[:room], self.waiting[room:]
        for delta in ready:
            self.add(*delta)

    def committed(self, spans: int, seq: int, ceiling: int) -> None:
        del self._spans[:spans]
        self.seq, self.ceiling = max(self.seq, seq), ceiling

    def void(self) -> None:
        """The model call is over, or starts again."""
        self.waiting, self._text = [], []
