"""`agentkernel console`."""

import signal
import socket

import uvicorn
from starlette.applications import Starlette

from agentkernel_cli.clients.connection import run_client
from agentkernel_client import KernelError, connect
from agentkernel_server.errors import SetupError
from agentkernel_server.gateway.http.static import console_routes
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


async def _serve(given_url: str | None, host: str, port: int) -> None:
    url = await _reachable_url(given_url)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"Cannot listen on {host}:{port} ({error.strerror}); choose another with --addr.") from None
    config = uvicorn.Config(
        Starlette(routes=console_routes(url)),
        http="h11",
        ws="none",
        log_config=None,
        proxy_headers=False,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, which would otherwise end the process with an error.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    port = listener.getsockname()[1]
    print(f"The console for {url} is at http://{f'[{host}]' if ':' in host else host}:{port}/", flush=True)
    await server.serve([listener])
