"""Sends commands and matches their responses. Reconnects and resends when the socket drops."""

import asyncio
import contextlib
import itertools
import json
import random
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from pydantic_core import from_json
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from agentkernel_client._errors import KernelError, error_from_payload, log
from agentkernel_client._json import to_json_value
from agentkernel_client._transport.socket import Address, open_socket
from agentkernel_client._transport.warnings import WarningLog
from agentkernel_client.types import Hello

Json = dict[str, Any]
RetryPolicy = Literal["never", "if_no_effect", "until_timeout", "forever"]
"""When a command is sent again.

- `never`: not at all.
- `if_no_effect`: only if the command certainly had no effect, and for up to `retry_for` seconds.
- `until_timeout`: also if the response was lost.
- `forever`: like `until_timeout`, with no time limit.
"""

DELTA_EVENTS = frozenset(("model.delta", "tool.input.delta"))
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=to_json_value)
_MAX_FRAMES_WITHOUT_YIELDING = 50
_TRANSIENT_CODES = ("overloaded", "storage_error")
_FATAL_CODES = ("unauthorized", "forbidden")
_STABLE_SECONDS = 1
_SECONDS_BETWEEN_WARNINGS = 30


class Listener(Protocol):
    def connected(self) -> None:
        """Called when a new socket opens. Requests made here are sent before the requests that were waiting."""

    def disconnected(self) -> None: ...

    def received(self, event: Json) -> None:
        """Called for each event that is not a delta."""


@dataclass(slots=True, eq=False)
class _Request:
    command: str
    frame: bytes
    response: asyncio.Future[Json]
    retry_policy: RetryPolicy
    written: bool = False
    retries: int = 0
    first_failure: float = 0
    retry: asyncio.TimerHandle | None = None
    sent_at_seq: int | None = None

    def guard_against_delete(self, since_seq: int) -> None:
        """Makes the command fail, instead of creating the session again, if it was deleted after that event."""
        self.frame = b'%b,"unless_deleted_since":%d}' % (self.frame[:-1], since_seq)

    def fail(self, error: KernelError) -> None:
        if not self.response.done():
            # Copy the error, because a shared exception would collect the tracebacks of all requests.
            self.response.set_exception(KernelError(*error.args))


def _backoff(failures: int) -> float:
    return float(min(0.05 * 2 ** min(failures, 10), 3) * random.uniform(0.5, 1))


def _encode(frame: Json) -> bytes:
    # A lone surrogate cannot be encoded as UTF-8, but it has a JSON escape.
    return _ENCODER.encode(frame).encode(errors="backslashreplace")


def _decode(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:
        # Pydantic's parser is several times faster, but refuses more than 200 levels of nesting.
        return json.loads(data)


def in_background(
    response: asyncio.Future[Json], then: Callable[[Json | KernelError], object] = lambda _: None
) -> None:
    """Passes the result or the `KernelError` to `then`, so that asyncio does not log an unretrieved exception."""

    def done(_: object) -> None:
        if not response.cancelled():
            error = response.exception()
            then(error if isinstance(error, KernelError) else response.result())

    response.add_done_callback(done)


class Connection:
    hello: Hello

    def __init__(self, address: Address, retry_for: float) -> None:
        self.address = address
        self.listeners: list[Listener] = []
        self.on_delta: Callable[[Json], None] = lambda _: None
        self.failure: KernelError | None = None
        """Set once the connection is permanently closed."""
        self.ended = asyncio.Event()
        self.warnings = WarningLog()
        self.retry_for = retry_for
        self._next_warning_at = 0.0
        self._socket: ClientConnection | None = None
        self._ids = itertools.count(1)
        self._pending: dict[int, _Request] = {}
        self._outgoing: deque[_Request] = deque()
        self._wakeup = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def is_connected(self) -> bool:
        return self._socket is not None

    async def open(self, wait: float) -> None:
        deadline = time.monotonic() + wait
        for failures in itertools.count():
            try:
                socket, self.hello = await open_socket(self.address)
                break
            except KernelError as error:
                if error.code in _FATAL_CODES or time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(_backoff(failures))
        self._use_socket(socket)
        self._task = asyncio.create_task(self._run(socket))

    async def close(self) -> None:
        socket = self._socket
        self._terminate(KernelError("closed", "This client is closed; connect again."))
        try:
            if socket is not None:
                await socket.close()
        finally:
            if self._task is not None:
                self._task.cancel()
                await asyncio.wait([self._task])

    def drop(self) -> None:
        if self._socket is not None:
            self._socket.transport.abort()

    def request(
        self,
        command: str,
        payload: Mapping[str, Any],
        session_id: str = "",
        retry_policy: RetryPolicy = "until_timeout",
        *,
        unless_deleted_since: int | None = None,
        sent_at_seq: int | None = None,
    ) -> asyncio.Future[Json]:
        """Queues a command. Commands are sent in call order. Cancelling the future stops any resending.

        With `unless_deleted_since`, the command fails with `not_found` if the session was deleted after that event.
        With `sent_at_seq`, the session's newest event, only a repeat after a lost response does so.
        """
        request_id = next(self._ids)
        request = _Request(
            command, b"", asyncio.get_running_loop().create_future(), retry_policy, sent_at_seq=sent_at_seq
        )
        frame = {"command": command, "request_id": request_id, "session_id": session_id, "payload": dict(payload)}
        try:
            request.frame = _encode(frame)
        except (TypeError, ValueError, RecursionError) as error:
            request.fail(KernelError("invalid_request", f"The payload of {command} is not JSON ({error}); convert it."))
        if self.failure is not None:
            request.fail(self.failure)
        if unless_deleted_since is not None:
            request.guard_against_delete(unless_deleted_since)
        if not request.response.done():
            self._pending[request_id] = request
            request.response.add_done_callback(lambda _: self._pending.pop(request_id))
            self._queue(request)
        return request.response

    def _queue(self, request: _Request) -> None:
        if request.retry is not None:
            request.retry.cancel()
        if self._socket is not None:
            self._outgoing.append(request)
            self._wakeup.set()

    def _use_socket(self, socket: ClientConnection) -> None:
        waiting = list(self._pending.values())
        self._socket = socket
        for listener in self.listeners:
            listener.connected()
        for request in waiting:
            self._queue(request)

    async def _run(self, socket: ClientConnection) -> None:
        failures = 0
        try:
            while True:
                opened = time.monotonic()
                await self._read_loop(socket)
                if self.failure is not None:
                    return
                log.warning("Lost the connection to the kernel at %s; reconnecting.", self.address.url)
                failures = 0 if time.monotonic() - opened > _STABLE_SECONDS else failures + 1
                socket = await self._reconnect(failures)
                self._use_socket(socket)
        except KernelError as error:
            log.error("%s", error)
            self._terminate(error)
        except Exception as error:
            log.exception("The connection to the kernel broke.")
            self._terminate(KernelError("internal", f"The connection broke ({error!r}); connect again."))

    async def _reconnect(self, failures: int) -> ClientConnection:
        deadline = time.monotonic() + self.retry_for
        while True:
            await asyncio.sleep(_backoff(failures))
            try:
                socket, self.hello = await open_socket(self.address)
                return socket
            except KernelError as error:
                if error.code in _FATAL_CODES:
                    raise
                if time.monotonic() >= deadline:
                    for request in self._pending.values():
                        if request.retry_policy != "forever":
                            request.fail(error)
            failures += 1

    async def _read_loop(self, socket: ClientConnection) -> None:
        writer = asyncio.create_task(self._write_loop(socket))
        try:
            with contextlib.suppress(ConnectionClosed):
                while True:
                    message = _decode(await socket.recv(decode=False))
                    frames = message if type(message) is list else (message,)
                    for frame in frames:
                        if frame.get("event_type") in DELTA_EVENTS:
                            self.on_delta(frame)
                        else:
                            self._handle_frame(frame)
                    if len(frames) > _MAX_FRAMES_WITHOUT_YIELDING:
                        await asyncio.sleep(0)  # Otherwise the readers' queues would fill in a burst.
        finally:
            writer.cancel()
            socket.transport.abort()
            self._on_socket_lost(socket)

    async def _write_loop(self, socket: ClientConnection) -> None:
        limit = self.hello["limits"]["max_frame_bytes"]
        with contextlib.suppress(ConnectionClosed):
            while True:
                await self._wakeup.wait()
                self._wakeup.clear()
                while self._outgoing:
                    request = self._outgoing.popleft()
                    if len(request.frame) > limit:
                        request.fail(_too_large(request, f"the kernel's max_frame_bytes ({limit})"))
                    elif not request.response.done():
                        request.written = True
                        await socket.send(request.frame, text=True)

    def _handle_frame(self, frame: Json) -> None:
        payload = frame.get("payload", {})
        if frame.get("type") == "event":
            for listener in self.listeners:
                listener.received(frame)
        elif (request := self._pending.get(frame.get("request_id", ""))) and not request.response.done():
            request.written = False
            if warnings := payload.get("warnings"):
                self.warnings.report(warnings, payload.get("run_id"))
            if frame["success"]:
                request.response.set_result(payload)
            else:
                self._on_failure(request, error_from_payload(payload))

    def _on_failure(self, request: _Request, error: KernelError) -> None:
        now = time.monotonic()
        request.first_failure = request.first_failure or now
        in_time = request.retry_policy == "forever" or now - request.first_failure < self.retry_for
        if error.code in _TRANSIENT_CODES and error.run_id is None and request.retry_policy != "never" and in_time:
            request.retry = asyncio.get_running_loop().call_later(_backoff(request.retries), self._queue, request)
            request.retries += 1
            if now >= self._next_warning_at:
                self._next_warning_at = now + _SECONDS_BETWEEN_WARNINGS
                log.warning("The kernel refused %s for now, so it will be sent again: %s", request.command, error)
        else:
            request.fail(error)

    def _on_socket_lost(self, socket: ClientConnection) -> None:
        self._socket = None
        self._outgoing.clear()
        written = [request for request in self._pending.values() if request.written]
        if written and socket.close_code == CloseCode.MESSAGE_TOO_BIG:
            largest = max(written, key=lambda request: len(request.frame))
            largest.fail(_too_large(largest, "a proxy in front of the kernel allows"))
        for request in self._pending.values():
            if request.retry_policy == "never" or (request.written and request.retry_policy == "if_no_effect"):
                message = f"The connection dropped before {request.command} was answered; check whether it took effect."
                request.fail(KernelError("connection_lost", message))
            elif request.written and request.sent_at_seq is not None:
                request.guard_against_delete(request.sent_at_seq)
                request.sent_at_seq = None
            request.written = False
        for listener in self.listeners:
            listener.disconnected()

    def _terminate(self, error: KernelError) -> None:
        self.failure = self.failure or error
        for request in self._pending.values():
            request.fail(self.failure)
        for listener in self.listeners:
            listener.disconnected()
        self.ended.set()


def _too_large(request: _Request, limit: str) -> KernelError:
    message = f"This {request.command} is {len(request.frame)} bytes, more than {limit}; send less."
    return KernelError("limit_exceeded", message)
