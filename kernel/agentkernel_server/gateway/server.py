"""Listens on the kernel's port. uvicorn reads each request, and hands a connection that upgrades to `SocketServer`.

This uses uvicorn's protocol class without its server, so that signals and shutdown stay the kernel's.
"""

import asyncio
import socket
import ssl
from typing import Any, cast

from starlette.types import ASGIApp
from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from agentkernel_server.gateway.shared import Gateway
from agentkernel_server.gateway.websocket.server import SocketServer
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.util.tasks import wait_at_most

REQUEST_SECONDS = 10
_MAX_HEADER_BYTES = 64 << 10
# Longer than proxies keep an idle connection, or they would send a request on one that is being closed.
_KEEP_ALIVE_SECONDS = 75
_CLOSE_SECONDS = 2


class _Http(H11Protocol):
    """Adds a deadline for a request's headers. uvicorn waits for them forever, once it has the first byte."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"transport": transport}
        self._update_deadline()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._update_deadline()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._update_deadline()

    def _update_deadline(self) -> None:
        """The deadline also covers the rest of a body whose request has been refused."""
        is_between_requests = self in self.connections and (self.cycle is None or self.cycle.response_complete)
        if is_between_requests and self._deadline is None:
            self._deadline = self.loop.call_later(REQUEST_SECONDS, self.transport.abort)
        elif not is_between_requests and self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None


class Server:
    def __init__(self, gateway: Gateway, app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._gateway, self._listener, self._tls = gateway, listener, tls
        self._sockets = sockets = SocketServer(gateway, self._listen)
        self._state = ServerState()
        self._config = Config(
            app,
            http=_Http,  # `httptools` is faster, but has no limit on a header's size.
            ws=cast(Any, lambda **_: sockets.new_socket()),
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )

    async def start(self) -> None:
        await self._sockets

    async def _listen(self) -> asyncio.Server:
        timeouts: dict[str, Any] = {}
        if self._tls is not None:
            timeouts = {
                "ssl_handshake_timeout": REQUEST_SECONDS,
                "ssl_shutdown_timeout": self._gateway.settings.ping_seconds,
            }
        return await asyncio.get_running_loop().create_server(
            lambda: _Http(self._config, self._state, {}), sock=self._listener, backlog=1024, ssl=self._tls, **timeouts
        )

    def stop_listening(self) -> None:
        """Also closes idle HTTP connections, and the others after their response."""
        self._sockets.server.close()
        for connection in list(self._state.connections):
            connection.shutdown()

    async def close(self) -> None:
        clients = [cast(Socket, client) for client in self._sockets.all_connections]
        for client in clients:
            if client.outbox is not None:
                client.outbox.flush()
        self._sockets.close()
        self._gateway.stop_requests()
        await wait_at_most(_CLOSE_SECONDS, self._wait_closed())
        for each in (*clients, *self._state.connections):
            each.transport.abort()

    async def _wait_closed(self) -> None:
        await self._sockets.wait_closed()
        while tasks := self._state.tasks | self._gateway.tasks:
            await asyncio.wait(tasks)
