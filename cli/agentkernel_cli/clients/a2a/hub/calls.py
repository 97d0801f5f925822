"""Connects to an agent under the hub's rules: only the origin that was added, and only responses of bounded size."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

import httpx
from a2a.client import A2AClientError, A2AClientTimeoutError, Client
from a2a.types import AgentCard
from a2a.utils.errors import A2AError

from agentkernel_cli.clients.a2a.outbound.remote_task import NOT_JSON, could_not_connect, is_not_json
from agentkernel_cli.clients.a2a.outbound.targets import Target, client_for, listed_agents, read_card
from agentkernel_cli.clients.a2a.urls import origin, web_url
from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.terminal import one_line
from agentkernel_client import KernelError

MAX_MIB = 32
_MAX_REASON_LENGTH = 500


class BadResponse(Exception):
    """Asking again would not help."""


def too_large() -> BadResponse:
    return BadResponse(f"The agent sent over {MAX_MIB} MiB, so the hub stopped reading.")


class _BoundedStream(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream, self._size = stream, 0

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._size += len(chunk)
            if self._size > MAX_MIB * 2**20:
                raise too_large()
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _bound(response: httpx.Response) -> None:
    # A few compressed bytes can become gigabytes, so the hub asks for none and decodes none.
    response.headers.pop("Content-Encoding", None)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _BoundedStream(response.stream)


def _http(target: Target) -> httpx.AsyncClient:
    http = target.http()
    http.headers["Accept-Encoding"] = "identity"
    http.event_hooks["response"].append(_bound)
    return http


@contextlib.asynccontextmanager
async def connected(target: Target) -> AsyncIterator[tuple[Client, AgentCard]]:
    """Raises a `KernelError` with a message for the user if the card cannot be read or used."""
    async with _http(target) as http:
        card, _ = await read_card(http, target)
        yield client_for(http, target, card if target.is_discovered else _at_own_origin(card, target.url)), card


async def card_of(target: Target) -> AgentCard:
    async with connected(target) as (_, card):
        return card


def _at_own_origin(card: AgentCard, url: httpx.URL) -> AgentCard:
    usable, elsewhere = AgentCard(), []
    usable.CopyFrom(card)
    usable.ClearField("supported_interfaces")
    for interface in card.supported_interfaces:
        with contextlib.suppress(ValueError):
            if origin(named := web_url(interface.url)) == origin(url):
                usable.supported_interfaces.append(interface)
            else:
                elsewhere.append(str(named)[:200])
    if elsewhere and not usable.supported_interfaces:
        raise usage_error(
            f"The card at {url} says to call {elsewhere[0]}, which is another origin. "
            "The hub calls only the URLs that you add; if you trust that URL, add it instead."
        )
    return usable


async def offers_at(target: Target) -> list[dict[str, str]]:
    async with _http(target) as http:
        return await listed_agents(http, target)


def with_hub_hint(target: Target) -> Target:
    return replace(target, token_hint="add it again with a valid token")


def was_refused(error: Exception) -> bool:
    """Whether the failure of a send shows that the agent has not begun the work."""
    cause = error.__cause__
    if isinstance(cause, httpx.HTTPStatusError):
        return cause.response.status_code < 500
    if isinstance(error, A2AClientError):
        return could_not_connect(error)
    return isinstance(error, KernelError | A2AError)


def describe(error: Exception) -> str:
    cause, reason = error.__cause__, one_line(str(error))[:_MAX_REASON_LENGTH]
    if isinstance(error, KernelError):
        return error.message
    if isinstance(error, BadResponse):
        return reason
    if isinstance(cause, httpx.HTTPStatusError):
        hints = {401: "; check its token", 403: "; check its token"}
        status = cause.response.status_code
        hint = ", and the hub follows no redirects" if cause.response.is_redirect else hints.get(status, "")
        return f"The agent answered with HTTP {status}{hint}."
    if isinstance(error, A2AClientTimeoutError | TimeoutError):
        return "The agent did not answer in time."
    if is_not_json(error):
        return NOT_JSON
    if isinstance(cause, httpx.RequestError):
        return "The connection to the agent failed."
    if isinstance(error, A2AError) and not isinstance(error, A2AClientError):
        return f"The agent refused: {reason}"
    return f"The agent's response is not valid A2A ({reason})."
