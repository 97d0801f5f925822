"""`agentkernel a2a serve`."""

import contextlib
import os
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import uvicorn
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from agentkernel_cli.clients.a2a.auth import Authenticator
from agentkernel_cli.clients.a2a.cards import card_for
from agentkernel_cli.clients.a2a.config import Config, load
from agentkernel_cli.clients.a2a.handler import Handler
from agentkernel_cli.clients.a2a.push import Pusher
from agentkernel_cli.clients.a2a.urls import CARD_PATHS, is_local
from agentkernel_cli.clients.connection import Connection, usage_error
from agentkernel_client import Client, KernelError

_MAX_REQUEST = 32 * 2**20
_DRAIN_SECONDS = 10


class _Server(uvicorn.Server):
    def __init__(self, config: Config, pusher: Pusher, authenticator: Authenticator) -> None:
        async def card(request: Request) -> Response:
            try:
                needs_token = await authenticator.needs_token()
            except KernelError:
                needs_token = False
            return JSONResponse(agent_card_to_dict(card_for(config, str(request.base_url), needs_token=needs_token)))

        handler = Handler(config, pusher)
        routes = [
            *(Route(path, card) for path in CARD_PATHS),
            *create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True, shutdown_grace_period=_DRAIN_SECONDS),
            *create_rest_routes(handler, shutdown_grace_period=_DRAIN_SECONDS),
        ]
        app = authenticator.guard(Starlette(routes=routes, max_body_size=_MAX_REQUEST))
        super().__init__(
            uvicorn.Config(app, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=_DRAIN_SECONDS)
        )
        self._authenticator = authenticator

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for listener in self.servers:
            listener.close()
        await self._authenticator.disconnect_all()
        await super().shutdown(sockets)


def _listen(addr: str, *, anywhere: bool) -> socket.socket:
    try:
        parts = urlsplit(f"//{addr}")
        if not parts.hostname or parts.port is None or parts.netloc != addr:
            raise ValueError
        if anywhere or is_local(f"http://{addr}"):
            family = socket.AF_INET6 if ":" in parts.hostname else socket.AF_INET
            return socket.create_server((parts.hostname, parts.port), family=family)
        problem = f"The kernel needs no token, so {addr} would open it to all; create one, or give --no-auth."
    except ValueError:
        problem = f"--addr {addr!r} is not HOST:PORT; give one such as 127.0.0.1:8080."
    except OSError as error:
        problem = f"Cannot listen on {addr} ({error.strerror}); choose another with --addr."
    raise usage_error(problem)


async def _check_profile(kernel: Client, config: Config, path: Path | None) -> None:
    sees_every_profile = (kernel.hello["tenant"], kernel.hello["role"]) == ("default", "admin")
    if config.profile not in (None, "default") and sees_every_profile:
        names = [each["name"] for each in (await kernel.provider_models())["profiles"]]
        if config.profile not in names:
            problem = f"profile in {path} is not one of the kernel's profiles; use one of {', '.join(names)}."
            raise usage_error(problem)


async def serve(connection: Connection, addr: str, config_path: Path | None, *, no_auth: bool) -> None:
    config, kernel_url = load(config_path), connection.open().url
    own_token = os.environ.get("AGENTKERNEL_TOKEN", "") if connection.token is None else connection.token
    async with contextlib.AsyncExitStack() as stack:
        pusher = Pusher(kernel_url, config, await stack.enter_async_context(httpx.AsyncClient(timeout=None)))
        stack.push_async_callback(pusher.close)
        authenticator = Authenticator(pusher, no_auth=no_auth)
        needs_token = await authenticator.needs_token()
        listener = stack.enter_context(_listen(addr, anywhere=needs_token or no_auth))
        if own_token or not needs_token:
            async with connection.open() as kernel:
                await _check_profile(kernel, config, config_path)
                pusher.resume(kernel, own_token)
        server = _Server(config, pusher, authenticator)
        # Uvicorn raises the signal again after it stops, which would end the process before the cleanup here.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        url = f"http://{addr.rpartition(':')[0]}:{listener.getsockname()[1]}/"
        print(f"The A2A agent for {kernel_url} is at {url}", flush=True)
        await server.serve([listener])
