"""`agentkernel console`."""

import asyncio
import contextlib
import signal
from typing import Any

from websockets.asyncio.server import serve

from agentkernel_cli.clients.connection import run_client
from agentkernel_client import KernelError, connect
from agentkernel_server.errors import SetupError
from agentkernel_server.gateway.http.console import Console
from agentkernel_server.settings import split_addr


def console(*, url: str | None = None, addr: str = "127.0.0.1:8899") -> None:
    """Serve the web console on this machine, for a kernel that runs elsewhere.

    The browser connects directly to the kernel, and asks you for a token if the kernel needs one.

    Parameters
    ----------
    url
        The kernel's URL. Default: AGENTKERNEL_URL, else ws://127.0.0.1:9991/ws.
    addr
        HOST:PORT to listen on. Port 0 picks a free port.
    """
    try:
        host, port = split_addr(addr)
    except ValueError:
        raise SetupError(f"--addr {addr!r} is not HOST:PORT; give one such as 127.0.0.1:8899.") from None
    run_client(_serve(url, host, port))


async def _reachable_url(given: str | None) -> str:
    client = connect(given, token="")
    try:
        await (await client).close()
    except KernelError as error:
        if error.code != "unauthorized":
            raise
    return client.url


async def _no_sockets(_connection: Any) -> None:
    """Never called: every request is answered with a file."""


async def _serve(given_url: str | None, host: str, port: int) -> None:
    url = await _reachable_url(given_url)
    files = Console(url)
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    try:
        server = await serve(_no_sockets, host, port, process_request=lambda _, request: files(request))
    except OSError as error:
        raise SetupError(f"Cannot listen on {host}:{port} ({error.strerror}); choose another with --addr.") from None
    port = next(iter(server.sockets)).getsockname()[1]
    print(f"The console for {url} is at http://{f'[{host}]' if ':' in host else host}:{port}/", flush=True)
    await stopped.wait()
    # Do not wait for the close: browsers keep idle connections open.
    server.close()
