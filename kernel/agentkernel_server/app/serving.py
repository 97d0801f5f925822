"""Serving one node: it takes connections until it is signalled or expelled, and then drains and closes them."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Callable, Coroutine
from typing import Any, cast

import structlog
from websockets.asyncio.server import ServerConnection, serve

from agentkernel_server.app.startup_checks import tls_context
from agentkernel_server.gateway.auth import Authenticator
from agentkernel_server.gateway.fairness import TenantTimeSlices
from agentkernel_server.gateway.http.console import ROUTES, Console
from agentkernel_server.gateway.http.health import Monitor
from agentkernel_server.gateway.http.router import HttpRouter, select_subprotocol
from agentkernel_server.gateway.node import Node
from agentkernel_server.gateway.websocket.frame_log import FrameLog
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.telemetry.observer import Telemetry

log = structlog.get_logger()

_GOODBYE_SECONDS = 2


async def serve_node(
    node: Node,
    listener: socket.socket,
    signals: asyncio.Queue[int],
    telemetry: Telemetry,
    frame_log: FrameLog | None,
    announce: Callable[[], None],
) -> bool:
    """Says whether it ended because the node was expelled, and not for a signal."""
    registry, settings = node.registry, node.registry.services.settings
    access = Authenticator(settings, registry.services.database)
    admission = HttpRouter(settings, access)
    shares = TenantTimeSlices()
    monitor = Monitor(node, telemetry.metrics, lambda: len(server.connections))
    admission.route("/ready", monitor.ready)
    admission.route("/metrics", monitor.metrics, operator_only=True)
    if settings.console:
        console = Console()
        for path in ROUTES:
            admission.route(path, console)

    async def talk(client: ServerConnection) -> None:
        if (grant := access.grant_of(cast(Socket, client))) is None:
            return
        try:
            connection = node.connect(cast(Socket, client), registry, grant.tenant, grant.role, shares.of(grant.tenant))
            await connection.serve(frame_log)
        except Exception:
            # The library would only close the socket, as its own log is off.
            log.exception("connection broke", tenant=grant.tenant)
            raise

    await registry.services.providers.load_vendor_sdks()
    server = await serve(
        talk,
        sock=listener.dup(),
        backlog=1024,
        create_connection=Socket,
        ssl=tls_context(settings),
        process_request=admission,
        select_subprotocol=select_subprotocol,
        compression=None,
        max_size=settings.max_frame_bytes,
        max_queue=4,
        write_limit=1 << 17,
        ping_interval=settings.ping_seconds,
        close_timeout=settings.ping_seconds,
        server_header=None,
        logger=logging.getLogger("agentkernel.websockets"),
    )
    # The server has its own copy. This one would keep the port listening, and clients waiting, through a drain.
    listener.close()
    announce()
    watches = [asyncio.create_task(each.watch()) for each in (access, monitor)]
    signalled, _ = await _first_of(signals.get(), node.expelled.wait())

    server.server.close()
    if signalled:
        log.info("stopping; a second signal cuts model calls short", drain_seconds=settings.seconds_to_drain)
        await _first_of(registry.drain(), signals.get())
    else:
        log.warning("this node has lost its leases; closing its connections and joining the cluster anew")
    await registry.stop()
    for watch in watches:
        watch.cancel()

    clients = [cast(Socket, client) for client in server.all_connections]
    for client in clients:
        if client.outbox is not None:
            client.outbox.flush()
    server.close()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(server.wait_closed(), _GOODBYE_SECONDS)
    for client in clients:
        client.transport.abort()
    return not signalled


async def _first_of(*waits: Coroutine[Any, Any, object]) -> list[bool]:
    """Says which have ended, and cancels the others."""
    tasks = list(map(asyncio.create_task, waits))
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return [not task.cancel() for task in tasks]
