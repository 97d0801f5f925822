"""The gateway as an ASGI application. It finds the agent that a request is for, and serves its card or its methods."""

import contextlib
import os
from collections.abc import AsyncIterator, Iterator

import httpx
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agentkernel_cli.clients.a2a.inbound.auth import READ_ONLY, UNREACHABLE, Authenticator, Caller, Refusal, token_of
from agentkernel_cli.clients.a2a.inbound.cards import cacheable, card_for
from agentkernel_cli.clients.a2a.inbound.config import Config
from agentkernel_cli.clients.a2a.inbound.handler import Handler
from agentkernel_cli.clients.a2a.inbound.published import INDEX_PATH, Published, split_path, url_of
from agentkernel_cli.clients.a2a.inbound.push import Pusher
from agentkernel_cli.clients.a2a.listening import DRAIN_SECONDS
from agentkernel_cli.clients.a2a.urls import CARD_PATHS
from agentkernel_cli.clients.connection import Connection
from agentkernel_client import Client, KernelError
from agentkernel_client.types import Agent

_MAX_REQUEST = 32 * 2**20
_INDEX_PATHS = ("/", INDEX_PATH, INDEX_PATH.rstrip("/"))


class Gateway:
    def __init__(self, config: Config, published: Published, pusher: Pusher, own_token: str, *, no_auth: bool) -> None:
        self.authenticator = Authenticator(pusher.kernel_url, no_auth=no_auth)
        self.own_token = own_token
        """Reads cards for callers who send no token, and resumes its tenant's push notifications."""
        self._config, self._published, self._pusher = config, published, pusher
        handler = Handler(config, pusher)
        routes = [
            *create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True, shutdown_grace_period=DRAIN_SECONDS),
            *create_rest_routes(handler, shutdown_grace_period=DRAIN_SECONDS),
        ]
        self._methods = Starlette(routes=routes, max_body_size=_MAX_REQUEST)

    def resume_pushes(self, kernel: Client) -> None:
        """`kernel` is connected with `own_token`."""
        self._pusher.resume(kernel, self.own_token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        name, path = split_path(scope["raw_path"]) if self._published else ("", scope["path"])
        is_read, root = request.method in ("GET", "HEAD"), INDEX_PATH + name if name else ""
        if not name and len(self._published.names) == 1:
            # Discovery knows only a host and a port, so a gateway's only agent is at the root too.
            [name] = self._published.names
        try:
            if is_read and self._published and scope["path"] in _INDEX_PATHS:
                response = await self._index(request)
            elif is_read and path in CARD_PATHS:
                response = await self._card(request, name)
            else:
                request = Request({**scope, "root_path": root, "path": root + path})
                return await self._call(request, name, str(Request(scope).base_url), receive, send)
        except Refusal as refusal:
            response = refusal.response
        await response(scope, receive, send)

    async def _index(self, request: Request) -> Response:
        base_url = self._config.card.url or str(request.base_url)
        async with self.authenticator.connected(request, token_of(request) or self.own_token) as kernel:
            with _reading_agents():
                agents = await self._published.agents(kernel)
        entries = [
            {"name": each["name"], "description": each["description"], "url": url_of(base_url, each["name"])}
            for each in agents
        ]
        return cacheable(request, {"agents": entries})

    async def _card(self, request: Request, name: str) -> Response:
        agent, needs_token = None, False
        if self._published:
            async with self.authenticator.connected(request, token_of(request) or self.own_token) as kernel:
                agent = await self._definition(kernel, name)
        with contextlib.suppress(KernelError):
            needs_token = await self.authenticator.needs_token()
        card = card_for(self._config, agent, str(request.base_url), needs_token=needs_token)
        return cacheable(request, agent_card_to_dict(card))

    async def _definition(self, kernel: Client, name: str) -> Agent:
        """It is read for each request, so a change takes effect at once."""
        if not self._published.includes(name):
            raise _no_such_agent()
        with _reading_agents():
            return await kernel.agent_get(name=name)

    async def _call(self, request: Request, name: str, base_url: str, receive: Receive, send: Send) -> None:
        token, has_begun = token_of(request), False

        async def answer(message: Message) -> None:
            nonlocal has_begun
            if has_begun or not caller.denied.is_set():
                has_begun = True
                await send(message)
            elif message["type"] == "http.response.start":
                await Refusal(403, READ_ONLY).response(request.scope, receive, send)

        async with self.authenticator.connected(request, token) as kernel:
            agent = await self._definition(kernel, name) if self._published else None
            caller = Caller(kernel, token, base_url, agent)
            self._pusher.resume(kernel, token)
            await self._methods({**request.scope, "auth": caller}, receive, answer)


def _no_such_agent() -> Refusal:
    return Refusal(404, f"No agent of your tenant is published at this path; {INDEX_PATH} lists those that are.")


@contextlib.contextmanager
def _reading_agents() -> Iterator[None]:
    try:
        yield
    except KernelError as error:
        if error.code in ("not_found", "invalid_request"):
            raise _no_such_agent() from None
        if error.code == "forbidden":
            raise Refusal(403, "An end user's token does not work here; use one with the role client.") from None
        raise Refusal(503, UNREACHABLE) from None


@contextlib.asynccontextmanager
async def open_gateway(
    connection: Connection, config: Config, published: Published, *, no_auth: bool = False
) -> AsyncIterator[Gateway]:
    """Call `authenticator.disconnect_all` when the server starts to stop, since a request may wait for days."""
    own_token = os.environ.get("AGENTKERNEL_TOKEN", "") if connection.token is None else connection.token
    async with httpx.AsyncClient(timeout=None) as http:
        pusher = Pusher(connection.open().url, config, published, http)
        try:
            yield Gateway(config, published, pusher, own_token, no_auth=no_auth)
        finally:
            await pusher.close()
