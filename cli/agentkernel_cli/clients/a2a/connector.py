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

from agentkernel_cli.clients.a2a.delegation import Delegate
from agentkernel_cli.clients.a2a.urls import CARD_PATHS, origin, web_url
from agentkernel_cli.clients.connection import Connection, unusable
from agentkernel_client import Client, Tool

_NAMED = re.compile(r"([A-Za-z][\w-]*)=(.*)", re.ASCII | re.DOTALL)
_CARD_SECONDS = 20
# A call mostly waits, and one that got no slot could be the very one that the others wait for.
_MAX_CALLS = 1000


@dataclass(frozen=True)
class Target:
    url: httpx.URL
    name: str
    token: str = field(repr=False)
    token_mend: str = "give it as NAME=URL, with its token in A2A_TOKEN_NAME"

    @classmethod
    def of(cls, given: str) -> "Target":
        name, url = named.groups() if (named := _NAMED.fullmatch(given)) else ("", given)
        # Only under a name that the operator chose: a card could name itself after another agent.
        variable = f"A2A_TOKEN_{name.upper().replace('-', '_')}"
        token = os.environ.get(variable, "").strip() if name else ""
        if not (token.isascii() and token.isprintable()):
            raise unusable(f"{variable} holds more than printable ASCII; copy the token again.")
        try:
            return cls(web_url(url), name, token)
        except ValueError as error:
            raise unusable(f"An agent's URL is wrong: {error}.") from None

    def http(self) -> httpx.AsyncClient:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        timeout, limits = httpx.Timeout(20, read=300), httpx.Limits(max_connections=None)
        return httpx.AsyncClient(headers=headers, timeout=timeout, limits=limits)


async def _read_card(http: httpx.AsyncClient, target: Target) -> tuple[AgentCard, Any]:
    """Parsed, and as it came."""
    url = target.url
    paths = [url.path] if url.path.endswith(".json") else [url.path.rstrip("/") + each for each in CARD_PATHS]
    try:
        for path in paths:
            response = await http.get(url.copy_with(path=path), timeout=_CARD_SECONDS)
            if response.status_code != 404:
                break
        if not response.is_success:
            needs_token = response.status_code in (401, 403)
            mend = target.token_mend if needs_token else "check the URL"
            raise unusable(f"{url} has no agent card (HTTP {response.status_code}); {mend}.")
        if (card := parse_agent_card(response.json())).name:
            return card, response.json()
    except httpx.HTTPError as error:
        raise unusable(f"No agent answers at {url} ({str(error) or 'timed out'}); check the URL.") from None
    except (ValueError, ParseError):
        pass
    raise unusable(f"What {url} serves is not an agent card; check the URL.")


async def print_card(given: str) -> None:
    target = Target.of(given)
    async with target.http() as http:
        print(json.dumps((await _read_card(http, target))[1], indent=2))


async def reach(http: httpx.AsyncClient, target: Target) -> tuple[Agent, AgentCard]:
    card, _ = await _read_card(http, target)
    try:
        if target.token:
            near = [each for each in card.supported_interfaces if _is_at(each.url, target.url)]
            if not near:
                raise unusable(f"The card at {target.url} would send its token elsewhere; give the URL that it names.")
            card.ClearField("supported_interfaces")
            card.supported_interfaces.extend(near)
        config = ClientConfig(httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"])
        return ClientFactory(config).create(card), card
    except ValueError:
        raise unusable(f"{target.url} offers neither JSON-RPC nor REST; turn one on there.") from None


async def _tool_for(kernel: Client, target: Target, max_hops: int, stack: contextlib.AsyncExitStack) -> Tool:
    client, card = await reach(await stack.enter_async_context(target.http()), target)
    # With a prefix, a card cannot put itself in the pool of one of the application's own tools.
    name = target.name or "ask_" + ("_".join(re.findall(r"\w+", card.name.lower())) or "agent")
    delegate = Delegate(kernel, client, card, max_hops)
    stack.push_async_callback(delegate.close)
    return delegate.tool(name)


def _is_at(url: str, home: httpx.URL) -> bool:
    try:
        return origin(web_url(url)) == origin(home)
    except ValueError:
        return False


async def serve(connection: Connection, agents: list[str], max_hops: int) -> None:
    kernel = connection.open(max_concurrent_tools=_MAX_CALLS)
    async with contextlib.AsyncExitStack() as stack:
        tools: dict[str, Tool] = {}
        for target in map(Target.of, agents):
            tool = await _tool_for(kernel, target, max_hops, stack)
            if tools.setdefault(tool.name, tool) is not tool:
                raise unusable(f"Two agents would be the tool {tool.name}; name each, as NAME=URL.")
        # Entered last, so that its calls end before the agents' connections do.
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
