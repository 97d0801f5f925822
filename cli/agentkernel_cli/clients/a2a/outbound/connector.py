"""`agentkernel a2a connect` and `a2a card`: finding other agents."""

import asyncio
import contextlib
import json
import os
import re
import signal
from dataclasses import dataclass, field
from typing import Any

import httpx
from a2a.client import Client as Agent
from a2a.client import ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.types import AgentCard
from google.protobuf.json_format import ParseError

from agentkernel_cli.clients.a2a.outbound.delegation import Delegate
from agentkernel_cli.clients.a2a.urls import CARD_PATHS, origin, web_url
from agentkernel_cli.clients.connection import Connection, usage_error
from agentkernel_client import Client, Tool

_NAMED = re.compile(r"([A-Za-z][\w-]*)=(.*)", re.ASCII | re.DOTALL)
_CARD_SECONDS = 20
# Calls mostly wait. With a low limit, the running calls could all be waiting for a call that cannot start.
_MAX_CALLS = 1000


@dataclass(frozen=True)
class Target:
    url: httpx.URL
    name: str
    token: str = field(repr=False)
    token_hint: str = "give it as NAME=URL, with its token in A2A_TOKEN_NAME"

    @classmethod
    def of(cls, given: str) -> "Target":
        name, url = named.groups() if (named := _NAMED.fullmatch(given)) else ("", given)
        # Look up a token only for a name that the operator chose: a card could claim another agent's name.
        variable = f"A2A_TOKEN_{name.upper().replace('-', '_')}"
        token = os.environ.get(variable, "").strip() if name else ""
        if not (token.isascii() and token.isprintable()):
            raise usage_error(f"{variable} has characters that are not printable ASCII; copy the token again.")
        try:
            return cls(web_url(url), name, token)
        except ValueError as error:
            raise usage_error(f"An agent's URL is wrong: {error}.") from None

    def http(self) -> httpx.AsyncClient:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        timeout, limits = httpx.Timeout(20, read=300), httpx.Limits(max_connections=None)
        return httpx.AsyncClient(headers=headers, timeout=timeout, limits=limits)


async def _read_card(http: httpx.AsyncClient, target: Target) -> tuple[AgentCard, Any]:
    """Returns the parsed card and its original JSON."""
    url = target.url
    paths = [url.path] if url.path.endswith(".json") else [url.path.rstrip("/") + each for each in CARD_PATHS]
    try:
        for path in paths:
            response = await http.get(url.copy_with(path=path), timeout=_CARD_SECONDS)
            if response.status_code != 404:
                break
        if not response.is_success:
            needs_token = response.status_code in (401, 403)
            hint = target.token_hint if needs_token else "check the URL"
            raise usage_error(f"{url} has no agent card (HTTP {response.status_code}); {hint}.")
        if (card := parse_agent_card(response.json())).name:
            return card, response.json()
    except httpx.HTTPError as error:
        raise usage_error(f"No agent answers at {url} ({str(error) or 'timed out'}); check the URL.") from None
    except (ValueError, ParseError):
        pass
    raise usage_error(f"The response from {url} is not an agent card; check the URL.")


async def print_card(given: str) -> None:
    target = Target.of(given)
    async with target.http() as http:
        print(json.dumps((await _read_card(http, target))[1], indent=2))


async def connect_agent(http: httpx.AsyncClient, target: Target) -> tuple[Agent, AgentCard]:
    card, _ = await _read_card(http, target)
    try:
        if target.token:
            same_origin = [each for each in card.supported_interfaces if _has_origin(each.url, target.url)]
            if not same_origin:
                raise usage_error(
                    f"The card at {target.url} would send its token elsewhere; give the URL that it names."
                )
            card.ClearField("supported_interfaces")
            card.supported_interfaces.extend(same_origin)
        config = ClientConfig(httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"])
        return ClientFactory(config).create(card), card
    except ValueError:
        raise usage_error(f"{target.url} offers neither JSON-RPC nor REST; enable one of them in that agent.") from None


async def _tool_for(kernel: Client, target: Target, max_hops: int, stack: contextlib.AsyncExitStack) -> Tool:
    client, card = await connect_agent(await stack.enter_async_context(target.http()), target)
    # The prefix stops a card from taking the name, and so the calls, of one of the application's own tools.
    name = target.name or "ask_" + ("_".join(re.findall(r"\w+", card.name.lower())) or "agent")
    delegate = Delegate(kernel, client, card, max_hops)
    stack.push_async_callback(delegate.close)
    return delegate.tool(name)


def _has_origin(url: str, expected: httpx.URL) -> bool:
    try:
        return origin(web_url(url)) == origin(expected)
    except ValueError:
        return False


async def serve(connection: Connection, agents: list[str], max_hops: int) -> None:
    kernel = connection.open(max_concurrent_tools=_MAX_CALLS)
    async with contextlib.AsyncExitStack() as stack:
        tools: dict[str, Tool] = {}
        for target in map(Target.of, agents):
            tool = await _tool_for(kernel, target, max_hops, stack)
            if tools.setdefault(tool.name, tool) is not tool:
                raise usage_error(f"Two agents would be the tool {tool.name}; name each, as NAME=URL.")
        # Entered last, so that the kernel's tool calls end before the connections to the agents close.
        await stack.enter_async_context(kernel)
        for tool in tools.values():
            await kernel.register(tool)
        serving = asyncio.create_task(kernel.serve_forever())
        for number in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        print(f"Serving {', '.join(tools)} to {kernel.url}", flush=True)
        with contextlib.suppress(asyncio.CancelledError):
            await serving
