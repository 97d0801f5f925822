"""`agentkernel a2a serve`: HTTP, and who may call."""

import contextlib
import os
import signal
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import uvicorn
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from agentkernel_cli.a2a.cards import card_for
from agentkernel_cli.a2a.config import Config, load
from agentkernel_cli.a2a.handler import Caller, Handler
from agentkernel_cli.a2a.push import Pusher
from agentkernel_cli.a2a.urls import is_local
from agentkernel_cli.connection import Connection
from agentkernel_client import KernelError, connect

_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_LARGEST_REQUEST = 32 * 2**20
_KERNEL_WAIT_SECONDS = 2
_DRAIN_SECONDS = 2


@dataclass
class _Admission:
    """Gives each request a connection of its own to the kernel, which is thus the only judge of tokens."""

    app: ASGIApp
    pusher: Pusher
    no_auth: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in _CARD_PATHS:
            return await self.app(scope, receive, send)
        request = Request(scope)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        try:
            kernel = await connect(self.pusher.kernel_url, token=token, wait=_KERNEL_WAIT_SECONDS)
        except KernelError as error:
            return await _turned_away(error)(scope, receive, send)
        try:
            if not self._may_enter(request, token):
                words = "With no token, only programs on this machine are served; see --no-auth."
                return await _failure(403, "PERMISSION_DENIED", words)(scope, receive, send)
            self.pusher.resume(kernel, token)
            await self.app(scope | {"auth": Caller(kernel, token, str(request.base_url))}, receive, send)
        finally:
            await kernel.close()

    def _may_enter(self, request: Request, token: str) -> bool:
        """The kernel cannot see a caller's Host or Origin, by which it keeps web pages out when it has no tokens."""
        headers = request.headers
        is_near = self.no_auth or is_local(f"http://{headers.get('host', '')}")
        return bool(token) or (is_near and is_local(headers.get("origin", "http://localhost")))


def _turned_away(error: KernelError) -> Response:
    if error.code in ("unauthorized", "invalid_request"):
        words = "Send a valid token of the kernel's, as Authorization: Bearer TOKEN."
        return _failure(401, "UNAUTHENTICATED", words, {"WWW-Authenticate": "Bearer"})
    return _failure(503, "UNAVAILABLE", "The kernel is out of reach; try again later.", {"Retry-After": "1"})


def _failure(code: int, status: str, words: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": {"code": code, "status": status, "message": words}}, code, headers)


def _application(config: Config, pusher: Pusher, *, needs_token: bool, no_auth: bool) -> Starlette:
    async def card(request: Request) -> Response:
        return JSONResponse(agent_card_to_dict(card_for(config, str(request.base_url), needs_token=needs_token)))

    handler = Handler(config, pusher)
    routes = [
        *(Route(path, card) for path in _CARD_PATHS),
        *create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True),
        *create_rest_routes(handler),
    ]
    admission = Middleware(_Admission, pusher, no_auth)
    return Starlette(routes=routes, middleware=[admission], max_body_size=_LARGEST_REQUEST)


def _listen(addr: str) -> socket.socket:
    try:
        parts = urlsplit(f"//{addr}")
        if not parts.hostname or parts.port is None or parts.netloc != addr:
            raise ValueError
        family = socket.AF_INET6 if ":" in parts.hostname else socket.AF_INET
        return socket.create_server((parts.hostname, parts.port), family=family)
    except ValueError:
        problem = f"--addr {addr!r} is not HOST:PORT; give one such as 127.0.0.1:8080."
    except OSError as error:
        problem = f"Cannot listen on {addr} ({error.strerror}); choose another with --addr."
    raise KernelError("invalid_request", problem)


async def _needs_token(url: str) -> bool:
    try:
        async with connect(url, token=""):
            return False
    except KernelError as error:
        if error.code != "unauthorized":
            raise
        return True


async def serve(connection: Connection, addr: str, config_path: Path | None, *, no_auth: bool) -> None:
    config, kernel_url = load(config_path), connection.open().url
    own_token = os.environ.get("AGENTKERNEL_TOKEN", "") if connection.token is None else connection.token
    needs_token = await _needs_token(kernel_url)
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(addr))
        url = f"http://{addr.rpartition(':')[0]}:{listener.getsockname()[1]}/"
        if not (needs_token or no_auth or is_local(url)):
            problem = f"The kernel needs no token, so {addr} would open it to all; create one, or give --no-auth."
            raise KernelError("invalid_request", problem)
        pusher = Pusher(kernel_url, config, await stack.enter_async_context(httpx.AsyncClient(timeout=None)))
        stack.push_async_callback(pusher.close)
        if own_token or not needs_token:
            async with connection.open() as kernel:
                pusher.resume(kernel, own_token)
        app = _application(config, pusher, needs_token=needs_token, no_auth=no_auth)
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=_DRAIN_SECONDS)
        )
        # Uvicorn raises a signal again once it has stopped, which would end the process before the rest is closed.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        print(f"The A2A agent for {kernel_url} is at {url}", flush=True)
        await server.serve([listener])
