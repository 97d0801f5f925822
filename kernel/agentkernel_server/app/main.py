"""The kernel as a process: it claims its folder and its port, serves, and stops in good order."""

import asyncio
import contextlib
import errno
import signal
import socket
from collections.abc import Iterator

import structlog

from agentkernel_server import __version__
from agentkernel_server.app.node import alone
from agentkernel_server.app.serving import serve_node
from agentkernel_server.app.startup_checks import check_exposure, tls_context
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.gateway.node import Node
from agentkernel_server.gateway.websocket.frame_log import FrameLog
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.settings import Settings, split_addr
from agentkernel_server.store.sqlite.data_dir import check_not_migrated, try_to_lock
from agentkernel_server.telemetry.observer import Telemetry

log = structlog.get_logger()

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
            check_not_migrated(settings.data_dir)
            yield listener
        finally:
            lock.release()


def _check_cluster(settings: Settings) -> None:
    if bool(settings.database_url) != bool(settings.redis_url):
        raise SetupError("A cluster needs both --database-url and --redis-url; give the other, or neither.")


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
        is_expelled = await serve_node(node, listener, signals, telemetry, frame_log, announce)
    while is_expelled and signals.empty():
        try:
            async with _node(settings, catalog, telemetry) as node:
                is_expelled = await serve_node(node, _bound(addr), signals, telemetry, frame_log, lambda: None)
        except (SetupError, KernelError) as error:
            log.warning("cannot join the cluster; will try again", error=str(error))
            await asyncio.sleep(_REJOIN_SECONDS)


def _node(settings: Settings, catalog: Catalog, telemetry: Telemetry) -> contextlib.AbstractAsyncContextManager[Node]:
    if not settings.database_url:
        return alone(settings, catalog, telemetry)
    from agentkernel_server.cluster.node import joined

    return joined(settings, catalog, telemetry)
