"""The limit on events that wait for one client."""

_MAX_WINDOW_BYTES = 1 << 20


def window_for(limit: int) -> int:
    """How far a sender that can wait, such as a replay, may get ahead of the client."""
    return min(limit // 4, _MAX_WINDOW_BYTES)


class UnreadLimit:
    """Excuses the largest burst, which is all that came in one round of the event loop: no reader could keep up."""

    __slots__ = ("_burst", "_largest_burst", "_limit", "total")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.total = self._burst = self._largest_burst = 0

    def add(self, size: int) -> bool:
        """Returns whether the limit is exceeded. A negative size stops counting those bytes."""
        self.total += size
        if size <= 0:
            if not self.total:
                self._largest_burst = 0
            return False
        self._burst += size
        return self.total > self._limit and self.total - max(self._burst, self._largest_burst) > self._limit

    def end_burst(self) -> None:
        self._largest_burst = min(max(self._largest_burst, self._burst), self.total)
        self._burst = 0
