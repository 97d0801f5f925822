"""Writes log lines to stderr without blocking the kernel. If the reader stalls, lines are dropped."""

import atexit
import contextlib
import os
import select
import sys
import threading
from collections import deque

import structlog

_STDERR = 2
_MAX_WAITING_LINES = 10_000
_EXIT_SECONDS = 1


class LogOutput:
    """Writes a line at once if that cannot block, so that a crash does not lose it. Otherwise a thread writes it."""

    def __init__(self) -> None:
        self._may_block = sys.platform != "win32" and not os.path.isfile(_STDERR)
        # A finalizer may log in the middle of a line.
        self._lock = threading.RLock()
        self._waiting: deque[bytes] = deque()
        self._dropped = 0
        self._writer: threading.Thread | None = None
        atexit.register(self._finish)

    def msg(self, line: str) -> None:
        data = f"{line}\n".encode(errors="replace")
        with self._lock:
            if not self._may_block or (self._writer is None and _has_room_for(data)):
                _write(data)
            elif len(self._waiting) >= _MAX_WAITING_LINES:
                self._dropped += 1
            else:
                self._waiting.append(data)
                if self._writer is None:
                    self._writer = threading.Thread(target=self._catch_up, name="log", daemon=True)
                    self._writer.start()

    debug = info = warning = error = critical = msg

    def _catch_up(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._writer, dropped, self._dropped = None, self._dropped, 0
                    break
                data = self._waiting.popleft()
            _write(data)
        if dropped:
            structlog.get_logger().warning("the log was not being read, so lines were left out", dropped=dropped)

    def _finish(self) -> None:
        if writer := self._writer:
            writer.join(_EXIT_SECONDS)


def _has_room_for(data: bytes) -> bool:
    """A writable pipe is only guaranteed to accept PIPE_BUF bytes without blocking."""
    with contextlib.suppress(OSError):
        return len(data) <= select.PIPE_BUF and bool(select.select([], [_STDERR], [], 0)[1])
    return False


def _write(data: bytes) -> None:
    # A full disk or a closed pipe must not fail the work that was being logged.
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(_STDERR, data) :]
