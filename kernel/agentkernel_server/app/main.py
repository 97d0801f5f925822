"""The kernel's process: claims the data folder and the port, serves, and shuts down gracefully."""

import asyncio
import contextlib
import errno
import signal
import socket
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import structlog

from agentkernel_server import __version__
from agentkernel_server.app.node import open_node
from agentkernel_server.app.startup_checks import check_exposure, tls_context
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.gateway.app import create_app
from agentkernel_server.gateway.frame_log.writer import FrameLog
from agentkernel_server.gateway.http.health import Monitor
from agentkernel_server.gateway.node import Node
from agentkernel_server.gateway.server import Server
from agentkernel_server.gateway.shared import Gateway
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.settings import Settings, split_addr
from agentkernel_server.store.sqlite.data_dir import check_not_migrated, try_to_lock
from agentkernel_server.telemetry.observer import Telemetry
from agentkernel_server.util import process_memory

log = structlog.get_logger()

_REJOIN_SECONDS = 1


@contextlib.contextmanager
def claimed(settings: Settings) -> Iterator[socket.socket]:
    """Yields a bound socket. Call it before slow start-up work, so that a busy folder or port is reported at once."""
    if bool(settings.database_url) != bool(settings.redis_url):
        raise SetupError("A cluster needs both --database-url and --redis-url; give the other, or neither.")
    tls_context(settings)
    check_exposure(settings)
    with _bind(settings.addr) as listener, contextlib.ExitStack() as stack:
        if not settings.database_url:
            if (lock := try_to_lock(settings.data_dir)) is None:
                fix = "stop it, or give this one its own --data-dir"
                raise SetupError(f"Another kernel is using {settings.data_dir}; {fix}.")
            stack.callback(lock.release)
            check_not_migrated(settings.data_dir)
        yield listener


def _bind(addr: str) -> socket.socket:
    host, port = split_addr(addr)
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        fix = "stop what is using it, or choose" if error.errno == errno.EADDRINUSE else "choose"
        raise SetupError(f"Cannot listen on {addr} ({error.strerror}); {fix} another with --addr.") from None
    return listener


def run(settings: Settings, catalog: Catalog, listener: socket.socket) -> None:
    """Serves until SIGTERM or SIGINT."""
    _raise_descriptor_limit()
    process_memory.return_large_blocks_at_once()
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

    async with open_node(settings, catalog, telemetry) as node:
        was_evicted = await _serve_node(node, listener, signals, telemetry, frame_log, announce)
    while was_evicted and signals.empty():
        try:
            async with open_node(settings, catalog, telemetry) as node:
                was_evicted = await _serve_node(node, _bind(addr), signals, telemetry, frame_log, lambda: None)
        except (SetupError, KernelError) as error:
            log.warning("cannot join the cluster; will try again", error=str(error))
            await asyncio.sleep(_REJOIN_SECONDS)


async def _serve_node(
    node: Node,
    listener: socket.socket,
    signals: asyncio.Queue[int],
    telemetry: Telemetry,
    frame_log: FrameLog | None,
    announce: Callable[[], None],
) -> bool:
    """Serves until a signal or the node's eviction, then closes all connections. Returns true for an eviction."""
    registry, settings = node.registry, node.registry.services.settings
    gateway = Gateway(node, frame_log)
    monitor = Monitor(gateway, telemetry.metrics)
    await registry.services.providers.load_vendor_sdks()
    server = Server(gateway, create_app(gateway, monitor), listener.dup(), tls_context(settings))
    await server.start()
    # The server has its own copy of the socket. This copy would keep the port open during a drain.
    listener.close()
    announce()
    watchers = [asyncio.create_task(each.watch()) for each in (gateway.slots, monitor)]
    signalled, _ = await _first_of(signals.get(), node.evicted.wait())

    server.stop_listening()
    if signalled:
        log.info("stopping; a second signal cuts model calls short", drain_seconds=settings.seconds_to_drain)
        await _first_of(registry.drain(), signals.get())
    else:
        log.warning("this node has lost its leases; closing its connections and rejoining the cluster")
    await registry.stop()
    for watch in watchers:
        watch.cancel()
    await server.close()
    return not signalled


async def _first_of(*waits: Coroutine[Any, Any, object]) -> list[bool]:
    """Waits for the first to end and cancels the rest. Returns whether each had ended."""
    tasks = list(map(asyncio.create_task, waits))
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return [not task.cancel() for task in tasks]
