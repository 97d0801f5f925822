"""One HTTP request that runs commands: its admission, its body, and its connection to the kernel."""

import asyncio
import contextlib
import io
import socket
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway import frames
from agentkernel_server.gateway.connection import Peer
from agentkernel_server.gateway.http.channel import Channel
from agentkernel_server.gateway.shared import Gateway
from agentkernel_server.gateway.statuses import HttpError
from agentkernel_server.gateway.upload import Upload
from agentkernel_server.store.tokens import Grant
from agentkernel_server.util.large_json import LARGE_BYTES
from agentkernel_server.util.text_files import to_utf8

_ABORT_SECONDS = 0.4


class Exchange:
    def __init__(self, gateway: Gateway, request: Request, grant: Grant) -> None:
        self.request, self.grant, self.settings = request, grant, gateway.settings
        self.channel = Channel(self.settings.max_outbox_bytes, self._abort_soon, self.release_upload)
        self.body = b""
        self.json: Json = {}
        self._gateway = gateway
        self._time_slice = gateway.time_slices.of(grant.tenant)
        self._transport: asyncio.Transport = request.state.transport
        self._abort: asyncio.TimerHandle | None = None
        self._upload: Upload | None = None

    @contextlib.asynccontextmanager
    async def admitted(self, *, is_stream: bool) -> AsyncIterator[None]:
        gateway, channel = self._gateway, self.channel
        gateway.slots.rate_limit_of(self.grant).check()
        with contextlib.ExitStack() as stack:
            await gateway.slots.take(channel, self.grant, is_stream=is_stream)
            stack.callback(gateway.slots.release, channel)
            stack.callback(self._finish)
            gateway.on_stop.add(self._stop)
            _drop_if_stalled(self._transport, 3 * self.settings.ping_seconds)
            if self.request.method == "POST":
                await self._read_body()
            gateway.tasks.spawn(gateway.serve(Peer(channel, channel, self.grant, self._time_slice, None, is_http=True)))
            stack.callback(asyncio.create_task(self._wait_for_disconnect()).cancel)
            yield

    async def _read_body(self) -> None:
        headers, limit = self.request.headers, self.settings.max_frame_bytes
        # A page cannot send this type to another origin without asking first.
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HttpError(415, "invalid_request", "The body must be JSON; send `Content-Type: application/json`.")
        too_large = f"The body is larger than max_frame_bytes ({limit}); send less at once."
        if (length := int(headers.get("content-length", 0))) > limit:
            raise HttpError(413, "limit_exceeded", too_large)
        body, loop = io.BytesIO(), asyncio.get_running_loop()
        largest = limit if "transfer-encoding" in headers else length
        try:
            async with asyncio.timeout(self.settings.ping_seconds) as idle:
                async for chunk in self.request.stream():
                    body.write(chunk)
                    if body.tell() > limit:
                        raise HttpError(413, "limit_exceeded", too_large)
                    if self._upload is not None:
                        self._upload.new_bytes += len(chunk)
                    elif max(length, body.tell()) > LARGE_BYTES:
                        idle.reschedule(None)
                        self._upload = self._gateway.start_upload(self.grant.tenant, largest, self._transport.abort)
                        await self._upload.reservation.granted
                    idle.reschedule(loop.time() + self.settings.ping_seconds)
        except (TimeoutError, ClientDisconnect):
            raise HttpError(408, "invalid_request", "The body stopped arriving; send the request again.") from None
        if self._upload is not None:
            self._upload.note_complete()
        if self._time_slice.is_throttled:
            await self._time_slice.wait(body.tell())
        await self._time_slice.charged(self._decode(body.getvalue()))

    def forget_body(self) -> None:
        self.body, self.json = b"", {}

    def release_upload(self) -> None:
        if self._upload is not None:
            self._upload.release()

    async def _decode(self, body: bytes) -> None:
        # `curl -d @file` sends a file as an editor saved it.
        self.body = to_utf8(body).strip() or b"{}"
        self.json = frames.decode(self.body)
        frames.check_depth(self.json, self.body, self.settings.max_json_depth)

    async def _wait_for_disconnect(self) -> None:
        while (await self.request.receive())["type"] != "http.disconnect":
            pass
        self.channel.end(_ended())

    def _stop(self) -> None:
        self.channel.end(HttpError(503, "overloaded", "The kernel is stopping; reconnect in a moment.", retryable=True))

    def _abort_soon(self) -> None:
        """A client that has stopped reading would keep the response from ever ending."""
        self._abort = asyncio.get_running_loop().call_later(_ABORT_SECONDS, self._transport.abort)

    def _finish(self) -> None:
        self._gateway.on_stop.discard(self._stop)
        self.release_upload()
        self.channel.end(_ended())
        if self._abort is not None:
            self._abort.cancel()


def _ended() -> KernelError:
    return KernelError("conflict", "The request has ended.")


def _drop_if_stalled(transport: asyncio.Transport, seconds: float) -> None:
    """HTTP has no pong, so the operating system is asked to drop a client that takes no data for this long."""
    with contextlib.suppress(AttributeError, OSError):  # Only Linux has the option.
        timeout_ms = min(round(seconds * 1000), 2**31 - 1)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)


class Endpoint:
    """An ASGI application. The request keeps its slot and its channel until the whole response has been sent."""

    def __init__(
        self,
        gateway: Gateway,
        handler: Callable[[Exchange], Awaitable[Response]],
        is_stream: Callable[[Request], bool] = lambda _: False,
    ) -> None:
        self._gateway, self._handler, self._is_stream = gateway, handler, is_stream

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        exchange = Exchange(self._gateway, request, await self._gateway.access.authenticate(request.headers.getlist))
        async with exchange.admitted(is_stream=self._is_stream(request)):
            response = await self._handler(exchange)
            exchange.release_upload()
            await response(scope, receive, send)
