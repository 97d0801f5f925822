"""A session's sequence numbers, and its deltas, which are sent at once and stored later."""

from collections.abc import Callable

from orjson import dumps

from agentkernel_server.runtime.events.bus import EventBus
from agentkernel_server.store.event_codec import DeltaBatch, DeltaTemplate
from agentkernel_server.store.rows import EventRow, SessionRef
from agentkernel_server.util.clock import timestamp_now

RESERVED_AHEAD = 16_384
"""How many deltas may be sent between two commits. A crash skips that many numbers, so it reuses none."""
_FLUSH_MS, _FLUSH_ROUNDING_MS = 1000, 250


def next_flush_ms(now: int) -> int:
    """Returns when to store deltas next. The time is rounded, so that many streams share one commit."""
    return (now + _FLUSH_MS + _FLUSH_ROUNDING_MS // 2) // _FLUSH_ROUNDING_MS * _FLUSH_ROUNDING_MS


class DeltaBuffer:
    def __init__(self, address: SessionRef, bus: EventBus, need_numbers: Callable[[], None]) -> None:
        self._address = address
        self._bus = bus
        self._need_numbers = need_numbers
        self.seq = 0
        """The last number that was sent."""
        self.ceiling = 0
        """The highest number that has been reserved in the database."""
        self._limit = 0
        self.waiting: list[tuple[DeltaTemplate, str, bool]] = []
        self._batches: list[DeltaBatch] = []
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
        batch = self._open
        if batch is None or batch.kind is not kind:
            batch = self._open = DeltaBatch(kind, seq, time)
            self._batches.append(batch)
        batch.deltas.append(delta)
        if is_text:
            self._text.append(delta)
        self._bus.publish(self._address, kind.template % (time, seq, seq, dumps(delta)))

    @property
    def text(self) -> str:
        """The model call's text that has been sent so far."""
        self._text = ["".join(self._text)]
        return self._text[0]

    def unsaved(self) -> list[EventRow]:
        """Returns the batches that no commit has stored yet. Later deltas begin a new batch."""
        self._open = None
        return [batch.row() for batch in self._batches]

    def hold(self) -> None:
        """Makes new deltas wait while events with lower numbers are being committed."""
        self._limit = 0

    def release(self) -> None:
        """Sends the waiting deltas that have reserved numbers. The others wait until a commit reserves more."""
        self._limit = self.ceiling
        room = max(self.ceiling - self.seq, 0)
        ready, self.waiting = self.waiting[:room], self.waiting[room:]
        for delta in ready:
            self.add(*delta)

    def committed(self, batches: int, seq: int, ceiling: int) -> None:
        del self._batches[:batches]
        self.seq, self.ceiling = max(self.seq, seq), ceiling

    def discard(self) -> None:
        """Drops the waiting deltas and the text, when the model call ends or starts again."""
        self.waiting, self._text = [], []
