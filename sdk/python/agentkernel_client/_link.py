"""Commands and their responses, over as many sockets as it takes."""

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

from pydantic_core import to_jsonable_python
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from agentkernel_client._dial import Address, dial
from agentkernel_client._errors import KernelError, log, refusal
from agentkernel_client.types import Hello

Json = dict[str, Any]
Persistence = Literal["never", "unless_lost", "repeat", "until_answered"]
"""When a command is sent again: not at all; if it surely had no effect; also if its answer was lost; without end."""

_PASSING = ("overloaded", "storage_error")
_REFUSED_FOR_GOOD = ("unauthorized", "forbidden")
_STEADY_SECONDS = 1
_SECONDS_BETWEEN_WARNINGS = 30


class Listener(Protocol):
    def connected(self) -> None:
        """A new socket is open. What is requested here goes ahead of all that waited for it."""

    def disconnected(self) -> None: ...

    def received(self, event: Json) -> None: ...


@dataclass(slots=True, eq=False)
class _Request:
    command: str
    frame: bytes
    answer: asyncio.Future[Json]
    persistence: Persistence
    written: bool = False
    refusals: int = 0
    first_refused: float = 0
    retry: asyncio.TimerHandle | None = None

    def fail(self, error: KernelError) -> None:
        if not self.answer.done():
            # One exception each, or their tracebacks would pile up on it.
            self.answer.set_exception(KernelError(*error.args))


def _backoff(failures: int) -> float:
    return float(min(0.05 * 2 ** min(failures, 10), 3) * random.uniform(0.5, 1))


def _encode(frame: Json) -> bytes:
    text = json.dumps(frame, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=to_jsonable_python)
    # A lone surrogate has no UTF-8, but it has a JSON escape.
    return text.encode(errors="backslashreplace")


def in_background(answer: asyncio.Future[Json], then: Callable[[Json | KernelError], object] = lambda _: None) -> None:
    """For an answer that nobody awaits. A failure goes to `then` too, and so is not reported as unretrieved."""

    def done(_: object) -> None:
        if not answer.cancelled():
            error = answer.exception()
            then(error if isinstance(error, KernelError) else answer.result())

    answer.add_done_callback(done)


class Link:
    hello: Hello

    def __init__(self, address: Address, retry_for: float) -> None:
        self.address = address
        self.listeners: list[Listener] = []
        self.failure: KernelError | None = None
        """Set once the link has ended for good."""
        self.ended = asyncio.Event()
        self._retry_for = retry_for
        self._quiet_until = 0.0
        self._socket: ClientConnection | None = None
        self._ids = itertools.count(1)
        self._unanswered: dict[int, _Request] = {}
        self._unwritten: deque[_Request] = deque()
        self._work = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None

    @property
    def is_connected(self) -> bool:
        return self._socket is not None

    async def open(self, wait: float) -> None:
        deadline = time.monotonic() + wait
        for failures in itertools.count():
            try:
                socket, self.hello = await dial(self.address)
                break
            except KernelError as error:
                if error.code in _REFUSED_FOR_GOOD or time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(_backoff(failures))
        self._adopt(socket)
        self._keeper = asyncio.create_task(self._keep(socket))

    async def close(self) -> None:
        socket = self._socket
        self._end(KernelError("closed", "This client is closed; connect again."))
        try:
            if socket is not None:
                await socket.close()
        finally:
            if self._keeper is not None:
                self._keeper.cancel()
                await asyncio.wait([self._keeper])

    def drop(self) -> None:
        if self._socket is not None:
            self._socket.transport.abort()

    def request(
        self, command: str, payload: Mapping[str, Any], session_id: str = "", persistence: Persistence = "repeat"
    ) -> asyncio.Future[Json]:
        """Commands go out in the order of these calls. Cancelling the future forgets the command."""
        request_id = next(self._ids)
        request = _Request(command, b"", asyncio.get_running_loop().create_future(), persistence)
        frame = {"command": command, "request_id": request_id, "session_id": session_id, "payload": dict(payload)}
        try:
            request.frame = _encode(frame)
        except (TypeError, ValueError, RecursionError) as error:
            request.fail(KernelError("invalid_request", f"The payload of {command} is not JSON ({error}); convert it."))
        if self.failure is not None:
            request.fail(self.failure)
        if not request.answer.done():
            self._unanswered[request_id] = request
            request.answer.add_done_callback(lambda _: self._unanswered.pop(request_id))
            self._queue(request)
        return request.answer

    def _queue(self, request: _Request) -> None:
        if request.retry is not None:
            request.retry.cancel()
        if self._socket is not None:
            self._unwritten.append(request)
            self._work.set()

    def _adopt(self, socket: ClientConnection) -> None:
        waiting = list(self._unanswered.values())
        self._socket = socket
        for listener in self.listeners:
            listener.connected()
        for request in waiting:
            self._queue(request)

    async def _keep(self, socket: ClientConnection) -> None:
        failures = 0
        try:
            while True:
                opened = time.monotonic()
                await self._talk(socket)
                if self.failure is not None:
                    return
                log.warning("Lost the kernel at %s; reconnecting.", self.address.url)
                failures = 0 if time.monotonic() - opened > _STEADY_SECONDS else failures + 1
                socket = await self._dial_again(failures)
                self._adopt(socket)
        except KernelError as error:
            log.error("%s", error)
            self._end(error)
        except Exception as error:
            log.exception("The connection to the kernel broke.")
            self._end(KernelError("internal", f"The connection broke ({error!r}); connect again."))

    async def _dial_again(self, failures: int) -> ClientConnection:
        deadline = time.monotonic() + self._retry_for
        while True:
            await asyncio.sleep(_backoff(failures))
            try:
                socket, self.hello = await dial(self.address)
                return socket
            except KernelError as error:
                if error.code in _REFUSED_FOR_GOOD:
                    raise
                if time.monotonic() >= deadline:
                    for request in self._unanswered.values():
                        if request.persistence != "until_answered":
                            request.fail(error)
            failures += 1

    async def _talk(self, socket: ClientConnection) -> None:
        writer = asyncio.create_task(self._write(socket))
        try:
            with contextlib.suppress(ConnectionClosed):
                while True:
                    self._take(json.loads(await socket.recv()))
        finally:
            writer.cancel()
            socket.transport.abort()
            self._lost(socket)

    async def _write(self, socket: ClientConnection) -> None:
        limit = self.hello["limits"]["max_frame_bytes"]
        with contextlib.suppress(ConnectionClosed):
            while True:
                await self._work.wait()
                self._work.clear()
                while self._unwritten:
                    request = self._unwritten.popleft()
                    if len(request.frame) > limit:
                        request.fail(_too_large(request, f"the kernel's max_frame_bytes ({limit})"))
                    elif not request.answer.done():
                        request.written = True
                        await socket.send(request.frame, text=True)

    def _take(self, frame: Json) -> None:
        payload = frame.get("payload", {})
        if frame.get("type") == "event":
            for listener in self.listeners:
                listener.received(frame)
        elif (request := self._unanswered.get(frame.get("request_id", ""))) and not request.answer.done():
            request.written = False
            if frame["success"]:
                for warning in payload.get("warnings") or ():
                    log.warning("%s", warning)
                request.answer.set_result(payload)
            else:
                self._refused(request, refusal(payload))

    def _refused(self, request: _Request, error: KernelError) -> None:
        now = time.monotonic()
        request.first_refused = request.first_refused or now
        in_time = request.persistence == "until_answered" or now - request.first_refused < self._retry_for
        if error.code in _PASSING and error.run_id is None and request.persistence != "never" and in_time:
            request.retry = asyncio.get_running_loop().call_later(_backoff(request.refusals), self._queue, request)
            request.refusals += 1
            if now >= self._quiet_until:
                self._quiet_until = now + _SECONDS_BETWEEN_WARNINGS
                log.warning("The kernel refused %s for now, so it will be sent again: %s", request.command, error)
        else:
            request.fail(error)

    def _lost(self, socket: ClientConnection) -> None:
        self._socket = None
        self._unwritten.clear()
        written = [request for request in self._unanswered.values() if request.written]
        if written and socket.close_code == CloseCode.MESSAGE_TOO_BIG:
            largest = max(written, key=lambda request: len(request.frame))
            largest.fail(_too_large(largest, "a proxy before the kernel allows"))
        for request in self._unanswered.values():
            if request.persistence == "never" or (request.written and request.persistence == "unless_lost"):
                message = f"The connection dropped before {request.command} was answered; check whether it took effect."
                request.fail(KernelError("connection_lost", message))
            request.written = False
        for listener in self.listeners:
            listener.disconnected()

    def _end(self, error: KernelError) -> None:
        self.failure = self.failure or error
        for request in self._unanswered.values():
            request.fail(self.failure)
        for listener in self.listeners:
            listener.disconnected()
        self.ended.set()


def _too_large(request: _Request, limit: str) -> KernelError:
    message = f"This {request.command} is {len(request.frame)} bytes, more than {limit}; send less."
    return KernelError("limit_exceeded", message)
