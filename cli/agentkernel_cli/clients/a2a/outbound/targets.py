"""Where another agent is, its card, and a client for it."""

import asyncio
import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx
from a2a.client import Client as Agent
from a2a.client import ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.types import AgentCard
from google.protobuf.json_format import ParseError

from agentkernel_cli.clients.a2a.urls import CARD_PATHS, origin, web_url
from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.terminal import one_line
from agentkernel_client import KernelError

CARD_SECONDS = 20
CHECK_RUNNING = "check that the agent is running"
_MAX_CARD_MIB = 1
_MAX_LISTED = 100
_MAX_SUGGESTED = 10
_NAMED = re.compile(r"([A-Za-z][\w-]*)=(.*)", re.ASCII | re.DOTALL)
# Loading the certificate authorities blocks the event loop, so it is done once.
_ssl_context = functools.cache(httpx.create_ssl_context)


def split_name(given: str) -> tuple[str, str, str]:
    """Splits `NAME=REST` into the name, its token and the rest. With no name, the first two are empty."""
    name, rest = named.groups() if (named := _NAMED.fullmatch(given)) else ("", given)
    # Look up a token only for a name that the operator chose: a card could claim another agent's name.
    variable = f"A2A_TOKEN_{name.upper().replace('-', '_')}"
    token = os.environ.get(variable, "").strip() if name else ""
    if not (token.isascii() and token.isprintable()):
        raise usage_error(f"{variable} has characters that are not printable ASCII; copy the token again.")
    return name, token, rest


@dataclass(frozen=True)
class Target:
    url: httpx.URL
    name: str
    token: str = field(repr=False)
    token_hint: str = "give it as NAME=URL, with its token in A2A_TOKEN_NAME"
    is_discovered: bool = False
    """If true, every request goes straight to the origin of `url`, whatever the card or a proxy variable says."""
    server_name: str = ""
    """The name for the TLS certificate and the Host header, if `url` has an IP address."""
    url_hint: str = "check the URL"
    """The advice if no card can be read. It is `CHECK_RUNNING` if the URL is known to be right."""

    @classmethod
    def of(cls, given: str) -> "Target":
        name, token, url = split_name(given)
        try:
            return cls(web_url(url), name, token)
        except ValueError as error:
            raise usage_error(f"An agent's URL is wrong: {error}.") from None

    def http(self) -> httpx.AsyncClient:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        options: dict[str, Any] = {"verify": _ssl_context(), "limits": httpx.Limits(max_connections=None)}
        if self.is_discovered:
            options = {"transport": httpx.AsyncHTTPTransport(**options)}
        hooks = {"request": [self._name_the_server] if self.server_name else []}
        # A pod that is gone often drops packets, and another replica is waiting to be tried.
        timeout = httpx.Timeout(20, read=300, connect=5 if self.is_discovered else 20)
        return httpx.AsyncClient(headers=headers, timeout=timeout, event_hooks=hooks, **options)

    async def _name_the_server(self, request: httpx.Request) -> None:
        request.extensions["sni_hostname"] = self.server_name
        request.headers["Host"] = request.url.copy_with(host=self.server_name).netloc.decode()

    def at_path_of(self, url: str) -> httpx.URL:
        """The path of `url` at this target's origin. Raises ValueError for a bad URL."""
        return self.url.copy_with(raw_path=web_url(url).raw_path)


async def read_document(http: httpx.AsyncClient, target: Target, paths: Sequence[str]) -> bytes:
    """Reads the first of `paths` that exists. If none does, the error's code is `not_found`."""
    url = target.url
    try:
        async with asyncio.timeout(CARD_SECONDS):
            for path in paths:
                async with http.stream("GET", url.copy_with(path=path), follow_redirects=False) as response:
                    if response.is_success:
                        return await _bounded_body(response, url)
                if response.status_code != 404:
                    break
    except (httpx.HTTPError, TimeoutError) as error:
        reason = one_line(str(error))[:200] or "timed out"
        raise usage_error(f"No agent answers at {url} ({reason}); {target.url_hint}.") from None
    status = response.status_code
    text = f"{url} has no agent card (HTTP {status}); {target.token_hint if status in (401, 403) else target.url_hint}."
    raise KernelError("not_found", text) if status == 404 else usage_error(text)


async def _bounded_body(response: httpx.Response, url: httpx.URL) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > _MAX_CARD_MIB * 2**20:
            raise usage_error(f"The response from {url} is over {_MAX_CARD_MIB} MiB, too large for an agent card.")
    return bytes(body)


async def read_card(http: httpx.AsyncClient, target: Target) -> tuple[AgentCard, Any]:
    """Returns the parsed card and its original JSON."""
    path = _path_of(target)
    paths = [path] if path.endswith(".json") else [path.rstrip("/") + each for each in CARD_PATHS]
    try:
        body = await read_document(http, target, paths)
    except KernelError as error:
        if error.code == "not_found" and not target.is_discovered and (listed := await listed_agents(http, target)):
            urls = ", ".join(each["url"][:200] for each in listed[:_MAX_SUGGESTED])
            more = f" and more at {target.url.copy_with(path=_index_path(target))}" * (len(listed) > _MAX_SUGGESTED)
            text = f"{target.url} is a gateway with no card of its own; give the URL of one of its agents: {urls}{more}"
            raise KernelError("not_found", text) from None
        raise
    try:
        if not (reason := _wrong_shape(document := json.loads(body))):
            # Parsed again, because the library changes the object that it is given.
            return parse_agent_card(json.loads(body)), document
    except (ParseError, TypeError) as error:
        is_from_python = isinstance(error.__cause__ or error, TypeError | AttributeError)
        reason = "a field has the wrong type" if is_from_python else one_line(str(error))[:200].rstrip(".")
    except (ValueError, RecursionError, SystemError):  # protobuf raises the last for a lone surrogate in a key.
        reason = "it is not valid JSON"
    raise usage_error(f"The response from {target.url} is not an agent card ({reason}); {target.url_hint}.")


def _wrong_shape(card: object) -> str:
    """The library reads these fields before it validates them, so its own errors do not name the field."""
    if not isinstance(card, dict):
        return "it must be a JSON object"
    if not isinstance(name := card.get("name", ""), str):
        return '"name" is not a string'
    if not name.strip():
        return "it has no name"
    for key in ("skills", "additionalInterfaces", "security"):
        if not (isinstance(items := card.get(key) or [], list) and all(isinstance(each, dict) for each in items)):
            return f'"{key}" is not a list of objects'
    for key in ("capabilities", "securitySchemes"):
        if not isinstance(card.get(key) or {}, dict):
            return f'"{key}" is not an object'
    return ""


async def listed_agents(http: httpx.AsyncClient, target: Target) -> list[dict[str, str]]:
    """The agents that a gateway lists, with URLs at the gateway's own origin. Empty if `target` is no gateway."""
    try:
        listed = json.loads(await read_document(http, target, [_index_path(target)]))["agents"][:_MAX_LISTED]
        return [
            {"name": str(each["name"]), "description": str(each.get("description", "")), "url": str(url)}
            for each in listed
            for url in [target.at_path_of(each["url"])]
        ]
    except (KernelError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return []


def _index_path(target: Target) -> str:
    return _path_of(target).rstrip("/").removesuffix("/agents") + "/agents/"


def _path_of(target: Target) -> str:
    # `URL.path` is unescaped, and the name of an agent may hold an escaped slash.
    return target.url.raw_path.decode().partition("?")[0]


async def connect_agent(http: httpx.AsyncClient, target: Target) -> tuple[Agent, AgentCard]:
    card, _ = await read_card(http, target)
    return client_for(http, target, card), card


def client_for(http: httpx.AsyncClient, target: Target, card: AgentCard) -> Agent:
    """Sends no request. Raises a usage error if the card has no interface that may be used."""
    usable = AgentCard()
    usable.CopyFrom(card)
    usable.ClearField("supported_interfaces")
    is_elsewhere = False
    for interface in card.supported_interfaces:
        try:
            # A replica's card often names the whole service, or an address such as 0.0.0.0.
            url = target.at_path_of(interface.url) if target.is_discovered else web_url(interface.url)
        except ValueError:
            continue
        if target.token and origin(url) != origin(target.url):
            is_elsewhere = True
            continue
        usable.supported_interfaces.append(interface)
        usable.supported_interfaces[-1].url = str(url)
    if is_elsewhere and not usable.supported_interfaces:
        raise usage_error(f"The card at {target.url} would send its token elsewhere; give the URL that it names.")
    config = ClientConfig(httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"])
    try:
        return ClientFactory(config).create(usable)
    except ValueError:
        text = f"{target.url} offers neither JSON-RPC nor REST at an HTTP URL; enable one of them in that agent."
        raise usage_error(text) from None
