"""Takes over the connections that ask for an upgrade, and serves them with `websockets`, which is cheaper than ASGI."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, cast

from websockets.asyncio.server import Server, ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.typing import Subprotocol

from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.connection import Peer
from agentkernel_server.gateway.rate_limit import RateLimit
from agentkernel_server.gateway.shared import Gateway
from agentkernel_server.gateway.statuses import headers_for, status_of
from agentkernel_server.gateway.websocket.outbox import SocketOutbox
from agentkernel_server.gateway.websocket.protocol import SizingProtocol
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.store.tokens import Grant

_SUBPROTOCOL = Subprotocol("agentkernel")
_HANDSHAKE_SECONDS = 10
_LOGGER = logging.getLogger("agentkernel.websockets")


class SocketServer(Server):
    def __init__(self, gateway: Gateway, listen: Callable[[], Coroutine[Any, Any, asyncio.Server]]) -> None:
        super().__init__(listen, self._handle, _LOGGER)
        self._gateway, self._settings = gateway, gateway.settings

    def new_socket(self) -> Socket:
        settings = self._settings
        return Socket(
            self._gateway,
            SizingProtocol(select_subprotocol=_select_subprotocol, max_size=settings.max_frame_bytes, logger=_LOGGER),
            self,
            ping_interval=settings.ping_seconds,
            close_timeout=settings.ping_seconds,
            max_queue=4,
            write_limit=1 << 17,
        )

    async def _handle(self, connection: ServerConnection) -> None:
        socket = cast(Socket, connection)
        try:
            if grant := await self._handshake(socket):
                self.all_connections.add(socket)
                socket.start_keepalive()
                socket.admit(grant.tenant)
                async with socket:
                    await self._gateway.serve(self._peer(socket, grant))
        finally:
            socket.transport.abort()
            self.all_connections.discard(socket)
            self.handler_tasks.discard(cast("asyncio.Task[None]", asyncio.current_task()))

    async def _handshake(self, socket: Socket) -> Grant | None:
        grant = None

        async def admit(_: ServerConnection, request: Request) -> Response | None:
            nonlocal grant
            try:
                grant = await self._admit(socket, request)
            except KernelError as error:
                response = socket.respond(status := status_of(error), f"{error.message}\n")
                response.headers.update(headers_for(status))
                return response
            return None

        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                await socket.handshake(admit, server_header=None)
        except (TimeoutError, ConnectionClosed):
            return None
        return grant if socket.state is State.OPEN else None

    async def _admit(self, socket: Socket, request: Request) -> Grant:
        access, slots = self._gateway.access, self._gateway.slots
        await access.check_host(request.headers.get_all)
        if request.path.partition("?")[0] != "/ws":
            raise KernelError("not_found", "Nothing is here; connect a WebSocket to /ws.")
        grant = await access.authenticate(request.headers.get_all)
        await slots.take(socket, grant, is_stream=True)
        socket.connection_lost_waiter.add_done_callback(lambda _: slots.release(socket))
        return grant

    def _peer(self, socket: Socket, grant: Grant) -> Peer:
        settings, gateway = self._settings, self._gateway
        rate_limit = (
            gateway.slots.rate_limit_of(grant)
            if grant.user
            else RateLimit(settings.max_commands_per_second, "connection")
        )
        takes_batches = socket.request is not None and "1" in socket.request.headers.get_all("AgentKernel-Batch")
        outbox = SocketOutbox(socket, settings.max_outbox_bytes, takes_batches=takes_batches)
        return Peer(socket, outbox, grant, gateway.time_slices.of(grant.tenant), rate_limit)


def _select_subprotocol(_: ServerProtocol, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """Never selects the `bearer.TOKEN` subprotocol, which would echo the token."""
    return _SUBPROTOCOL if _SUBPROTOCOL in offered else None
