"""A rolling log of every frame, for debugging a client. The loop only queues; a thread masks and writes."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import orjson
import structlog

from agentkernel_server.errors import SetupError
from agentkernel_server.gateway.frame_log.redaction import Masker, mask_unscreened
from agentkernel_server.store.event_codec import HOOK_REQUEST
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.timestamps import timestamp

log = structlog.get_logger()

_MAX_QUEUED_BYTES = 64 << 20
_ENTRY_OVERHEAD_BYTES = 200
_PAUSE_SECONDS = 0.05
_CLOSING_SECONDS = 3


class FrameLog:
    def __init__(self, folder: Path, max_bytes: int, keep_files: int, secrets: Iterable[str]) -> None:
        self._files = _RollingFiles(folder, max_bytes, keep_files)
        try:
            self._files.append([])
        except OSError as error:
            raise SetupError(
                f"Cannot use {folder} ({error.strerror}); give --comm-log-dir a folder that can be written."
            ) from None
        self._masker = Masker(secrets)
        self._queue: deque[tuple[int, str, str, Sequence[bytes], int, bool]] = deque()
        # Each of these counts is written by one thread only, so they need no lock.
        self._bytes_queued = self._bytes_taken = self._dropped = self._drops_reported = 0
        self._is_failing = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="frame log", daemon=True)
        self._thread.start()

    def record(self, connection_id: str, direction: str, frames: Sequence[bytes], *, has_hooks: bool = False) -> None:
        size = sum(map(len, frames)) + _ENTRY_OVERHEAD_BYTES
        if self._bytes_queued - self._bytes_taken > _MAX_QUEUED_BYTES:
            self._dropped += len(frames)
        else:
            self._bytes_queued += size
            self._queue.append((now_ms(), connection_id, direction, frames, size, has_hooks))

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSING_SECONDS)

    # The rest runs on the log's thread.

    def _work(self) -> None:
        while not self._closing.wait(_PAUSE_SECONDS):
            if self._queue:
                self._write()
        self._write()

    def _write(self) -> None:
        try:
            self._files.append(self._lines())
        except OSError as error:
            if not self._is_failing:
                log.warning("cannot write the frame log, so frames are left out until it can", error=str(error))
            self._is_failing = True
            for _ in range(len(self._queue)):
                self._bytes_taken += self._queue.popleft()[-2]
        else:
            if self._is_failing:
                log.info("the frame log is being written again")
            self._is_failing = False

    def _lines(self) -> Iterator[bytes]:
        for _ in range(len(self._queue)):
            at, connection_id, direction, frames, size, has_hooks = self._queue.popleft()
            self._bytes_taken += size
            head = {"time": timestamp(at), "connection": connection_id, "direction": direction}
            for data in frames:
                if direction == "out" and data.startswith(HOOK_REQUEST):
                    continue
                frame = self._masker.incoming(data) if direction == "in" else self._masker.outgoing(data)
                if has_hooks and frame is not None:
                    mask_unscreened(frame)
                yield orjson.dumps(head | {"bytes": len(data), "frame": frame}, option=orjson.OPT_APPEND_NEWLINE)
            # Releases the GIL, for which the event loop would otherwise wait 5 ms each time.
            time.sleep(0)
        if dropped := self._dropped - self._drops_reported:
            if not self._drops_reported:
                log.warning("the frame log cannot keep up, so frames are left out of it")
            self._drops_reported += dropped
            yield orjson.dumps({"time": timestamp(now_ms()), "dropped": dropped}, option=orjson.OPT_APPEND_NEWLINE)


class _RollingFiles:
    """`frames.jsonl`, then `frames.1.jsonl` and so on, from newest to oldest."""

    def __init__(self, folder: Path, max_bytes: int, keep_files: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._keep_files = keep_files

    def append(self, lines: Iterable[bytes]) -> None:
        """Reopens the file each time, so that an operator can delete or repair it while the kernel runs."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        size, batch = self._write(b""), bytearray()
        for line in lines:
            if (size or batch) and size + len(batch) + len(line) > self._max_bytes:
                self._write(batch)
                self._rotate()
                size, batch = 0, bytearray()
            batch += line
        self._write(batch)

    def _write(self, data: bytes | bytearray) -> int:
        """Appends the data, and returns the file's new size."""
        with open(self._path(0), "ab", buffering=0, opener=_open_private) as file:
            size = file.tell()
            try:
                rest = memoryview(data)
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                # A partial line would corrupt the next line too.
                file.truncate(size)
                raise
        return size + len(data)

    def _rotate(self) -> None:
        """The oldest file that is kept is overwritten by the next one."""
        if not self._keep_files:
            self._path(0).unlink()
        for age in reversed(range(self._keep_files)):
            with contextlib.suppress(FileNotFoundError):
                self._path(age).replace(self._path(age + 1))

    def _path(self, age: int) -> Path:
        return self._folder / (f"frames.{age}.jsonl" if age else "frames.jsonl")


def _open_private(path: str, flags: int) -> int:
    descriptor = os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)
    try:
        if os.fstat(descriptor).st_mode & 0o077:
            os.chmod(path, 0o600)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
