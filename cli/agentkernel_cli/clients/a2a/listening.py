"""Runs an ASGI application on `--addr` until the process is told to stop."""

import signal
import socket
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from agentkernel_cli.clients.a2a.urls import is_local
from agentkernel_cli.clients.connection import usage_error

DRAIN_SECONDS = 10


def listen(addr: str, *, unless_local: str | None) -> socket.socket:
    """`unless_local` is the error for an address that other machines could reach. With None, any address is allowed."""
    try:
        parts = urlsplit(f"//{addr}")
        if not parts.hostname or parts.port is None or parts.netloc != addr:
            raise ValueError
        if unless_local is None or is_local(f"http://{addr}"):
            family = socket.AF_INET6 if ":" in parts.hostname else socket.AF_INET
            return socket.create_server((parts.hostname, parts.port), family=family)
        problem = unless_local
    except ValueError:
        problem = f"--addr {addr!r} is not HOST:PORT; give one such as 127.0.0.1:8080."
    except OSError as error:
        problem = f"Cannot listen on {addr} ({error.strerror}); choose another with --addr."
    raise usage_error(problem)


def url_at(addr: str, listener: socket.socket) -> str:
    return f"http://{addr.rpartition(':')[0]}:{listener.getsockname()[1]}/"


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, end_long_requests: Callable[[], Awaitable[None]]) -> None:
        super().__init__(
            uvicorn.Config(app, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=DRAIN_SECONDS)
        )
        self._end_long_requests = end_long_requests
        # Uvicorn raises the signal again after it stops, which would end the process before the caller's cleanup.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for listener in self.servers:
            listener.close()
        await self._end_long_requests()
        await super().shutdown(sockets)
