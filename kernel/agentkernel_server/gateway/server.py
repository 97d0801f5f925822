"""The kernel as a process: it claims its folder and its port, serves, and stops in good order."""

import asyncio
import contextlib
import errno
import logging
import signal
import socket
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, cast

import structlog
from websockets.asyncio.server import ServerConnection, serve

from agentkernel_server import __version__
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.gateway.access import Access
from agentkernel_server.gateway.admission import Admission, select_subprotocol
from agentkernel_server.gateway.console import ROUTES, Console
from agentkernel_server.gateway.exposure import check_exposure, tls_context
from agentkernel_server.gateway.fairness import Shares
from agentkernel_server.gateway.frame_log import FrameLog
from agentkernel_server.gateway.monitoring import Monitor
from agentkernel_server.gateway.node import Node, alone
from agentkernel_server.gateway.outbox import Socket
from agentkernel_server.providers.catalog import Catalog
from agentkernel_server.settings import Settings, split_addr
from agentkernel_server.store.lock import try_to_lock
from agentkernel_server.store.opening import check_cluster_extra
from agentkernel_server.telemetry.observing import Telemetry

log = structlog.get_logger()

_GOODBYE_SECONDS = 2
_REJOIN_SECONDS = 1


@contextlib.contextmanager
def claimed(settings: Settings) -> Iterator[socket.socket]:
    """Gives a bound socket. It comes before anything slow, so that a taken folder or port is told at once."""
    _check_cluster(settings)
    tls_context(settings)
    check_exposure(settings)
    with _bound(settings.addr) as listener:
        if settings.database_url:
            yield listener
            return
        if (lock := try_to_lock(settings.data_dir)) is None:
            raise SetupError(
                f"Another kernel is using {settings.data_dir}; stop it, or give this one its own --data-dir."
            )
        try:
            yield listener
        finally:
            lock.release()


def _check_cluster(settings: Settings) -> None:
    if bool(settings.database_url) != bool(settings.redis_url):
        raise SetupError("A cluster needs both --database-url and --redis-url; give the other, or neither.")
    if settings.database_url:
        check_cluster_extra()


def _bound(addr: str) -> socket.socket:
    host, port = split_addr(addr)
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        mend = "stop what is using it, or choose" if error.errno == errno.EADDRINUSE else "choose"
        raise SetupError(f"Cannot listen on {addr} ({error.strerror}); {mend} another with --addr.") from None
    return listener


def run(settings: Settings, catalog: Catalog, listener: socket.socket) -> None:
    """Serves until SIGTERM or SIGINT."""
    _raise_descriptor_limit()
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    with contextlib.ExitStack() as stack:
        frame_log = None
        if settings.comm_log_dir is not None:
            secrets = [*catalog.secrets(), settings.token or "", settings.secret_key or ""]
            frame_log = FrameLog(
                settings.comm_log_dir.expanduser(), settings.comm_log_max_bytes, settings.comm_log_keep_files, secrets
            )
            stack.callback(frame_log.close)
        telemetry = stack.enter_context(contextlib.closing(Telemetry(settings)))
        runner = stack.enter_context(asyncio.Runner(loop_factory=new_event_loop))
        runner.run(_serve(settings, catalog, listener, telemetry, frame_log))


def _raise_descriptor_limit() -> None:
    """The usual soft limit of 1,024 is far below `max_connections`."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


async def _serve(
    settings: Settings, catalog: Catalog, listener: socket.socket, telemetry: Telemetry, frame_log: FrameLog | None
) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    host, port = listener.getsockname()[:2]
    addr = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def announce() -> None:
        log.info("serving", version=__version__, addr=addr, data_dir=str(settings.data_dir))
        secure = "s" if settings.tls_cert else ""
        greeting = f"AgentKernel {__version__} is listening on ws{secure}://{addr}/ws\n"
        if settings.console:
            greeting += f"The console is at http{secure}://{addr}/\n"
        # In one write, since a reader may close the pipe after the first line.
        print(greeting, end="", flush=True)

    async with _node(settings, catalog, telemetry) as node:
        is_expelled = await _serve_node(node, listener, signals, telemetry, frame_log, announce)
    while is_expelled and signals.empty():
        try:
            async with _node(settings, catalog, telemetry) as node:
                is_expelled = await _serve_node(node, _bound(addr), signals, telemetry, frame_log, lambda: None)
        except (SetupError, KernelError) as error:
            log.warning("cannot join the cluster; will try again", error=str(error))
            await asyncio.sleep(_REJOIN_SECONDS)


def _node(settings: Settings, catalog: Catalog, telemetry: Telemetry) -> contextlib.AbstractAsyncContextManager[Node]:
    if not settings.database_url:
        return alone(settings, catalog, telemetry)
    from agentkernel_server.gateway.cluster.node import joined

    return joined(settings, catalog, telemetry)


async def _serve_node(
    node: Node,
    listener: socket.socket,
    signals: asyncio.Queue[int],
    telemetry: Telemetry,
    frame_log: FrameLog | None,
    announce: Callable[[], None],
) -> bool:
    """Says whether it ended because the node was expelled, and not for a signal."""
    registry, settings = node.registry, node.registry.services.settings
    access = Access(settings, registry.services.database)
    admission = Admission(settings, access)
    shares = Shares()
    monitor = Monitor(registry, telemetry.metrics, lambda: len(server.connections))
    admission.route("/ready", monitor.ready)
    admission.route("/metrics", monitor.metrics, operator_only=True)
    if settings.console:
        console = Console()
        for path in ROUTES:
            admission.route(path, console)

    async def talk(client: ServerConnection) -> None:
        if (grant := access.grant_of(cast(Socket, client))) is not None:
            connection = node.connect(cast(Socket, client), registry, grant.tenant, grant.role, shares.of(grant.tenant))
            await connection.serve(frame_log)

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
        ping_timeout=settings.ping_seconds,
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
