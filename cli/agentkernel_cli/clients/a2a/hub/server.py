"""Runs the hub: its page, its API, and a gateway that publishes the kernel's agents."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from agentkernel_cli.clients.a2a.hub.api import Api
from agentkernel_cli.clients.a2a.hub.changes import Changes
from agentkernel_cli.clients.a2a.hub.conversations import Conversations
from agentkernel_cli.clients.a2a.hub.directory import Directory
from agentkernel_cli.clients.a2a.hub.dispatcher import Dispatcher
from agentkernel_cli.clients.a2a.hub.guard import check_caller
from agentkernel_cli.clients.a2a.hub.store import open_store
from agentkernel_cli.clients.a2a.inbound.auth import Refusal
from agentkernel_cli.clients.a2a.inbound.config import Config
from agentkernel_cli.clients.a2a.inbound.gateway import Gateway, open_gateway
from agentkernel_cli.clients.a2a.inbound.published import INDEX_PATH, Published
from agentkernel_cli.clients.a2a.listening import Server, listen, url_at
from agentkernel_cli.clients.a2a.outbound.discovery import parse_source
from agentkernel_cli.clients.a2a.outbound.targets import Target
from agentkernel_cli.clients.connection import Connection, usage_error

_MAX_REQUEST = 32 * 2**20


def _application(gateway: Gateway, routes: Sequence[BaseRoute]) -> ASGIApp:
    own = Starlette(routes=routes, max_body_size=_MAX_REQUEST)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            check_caller(Request(scope))
        except Refusal as refusal:
            return await refusal.response(scope, receive, send)
        await (gateway if f"{scope['path']}/".startswith(INDEX_PATH) else own)(scope, receive, send)

    return application


async def _own_tenant(connection: Connection, gateway: Gateway) -> str | None:
    if not gateway.own_token and await gateway.authenticator.needs_token():
        return None
    async with connection.open() as kernel:
        return kernel.hello["tenant"]


async def serve(
    connection: Connection,
    addr: str,
    folder: Path,
    agents: Sequence[str],
    discover: Sequence[str],
    dns_server: str | None,
    page: Sequence[BaseRoute],
) -> None:
    targets, sources = [Target.of(each) for each in agents], [parse_source(each, dns_server) for each in discover]
    refusal = f"The hub can spend its operator's tokens, so it listens only on loopback; {addr} is not."
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(listen(addr, unless_local=refusal))
        store, changes, url = stack.enter_context(open_store(folder)), Changes(), url_at(addr, listener)
        gateway = await stack.enter_async_context(open_gateway(connection, Config(), Published(all_agents=True)))
        tenant = await _own_tenant(connection, gateway)
        conversations, directory = Conversations(store, changes), Directory(store, changes, url)
        stack.push_async_callback(directory.close)
        dispatcher = Dispatcher(conversations, directory)
        if tenant is not None:
            dispatcher.kernel_tokens[tenant] = gateway.own_token
            for target in targets:
                directory.add_from_command_line(tenant, target)
            for source in sources:
                directory.discover(tenant, source)
        elif targets or sources:
            raise usage_error("The kernel has tokens; give --token, whose tenant gets the agents of the command line.")
        dispatcher.resume()

        async def end_long_requests() -> None:
            await dispatcher.close()
            changes.note()
            await gateway.authenticator.disconnect_all()

        routes = [*Api(gateway.authenticator, conversations, directory, dispatcher).routes(), *page]
        server = Server(_application(gateway, routes), end_long_requests)
        print(f"The hub for {connection.open().url} is at {url}", flush=True)
        await server.serve([listener])
