"""Sends requests through OpenAI's or Anthropic's SDK, over the kernel's pool. Import this module in a thread.

An SDK adds the organisation, project and headers from its environment variables. These belong only with the key from
the same environment, at the vendor's own origin, so no other request uses an SDK.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import httpx2

from agentkernel_server.providers.apis.spec import APIS
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import AttemptError
from agentkernel_server.providers.http.pool import Response

Send = Callable[[str, Mapping[str, str], bytes | None], Awaitable[Response]]


class _PoolTransport(httpx2.AsyncBaseTransport):
    """Passes the pool's response or error around the SDK, whose own streams hide replies that were cut short."""

    def __init__(self, send: Send) -> None:
        self._send = send

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if name not in ("host", "accept-encoding")}
        outcome: Response | AttemptError
        try:
            outcome = await self._send(str(request.url), headers, await request.aread())
        except AttemptError as failure:
            outcome = failure
        return httpx2.Response(200, extensions={"outcome": outcome})


class VendorSdk:
    def __init__(self, config: ProviderConfig, send: Send) -> None:
        """Blocks for a second or two, as it imports the SDK."""
        options: dict[str, Any] = {
            "api_key": config.api_key,
            "base_url": config.origin,
            "max_retries": 0,
            # Anthropic's SDK would ask for a newer version of the API, with other rules, than every other request does.
            "default_headers": APIS[config.protocol].fixed_headers,
            "http_client": httpx2.AsyncClient(transport=_PoolTransport(send), trust_env=False),
        }
        if config.quirks.sdk == "openai":
            import anyio
            import openai

            anyio.run(anyio.sleep, 0)  # The SDK's first request would import anyio's backend, on the loop.
            self._client: Any = openai.AsyncOpenAI(**options)
        else:
            import anthropic

            self._client = anthropic.AsyncAnthropic(**options)

    async def send(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        response = await self._client.post(
            url, cast_to=httpx2.Response, content=body, stream=True, options={"headers": headers}
        )
        outcome: Response | AttemptError = response.extensions["outcome"]
        if isinstance(outcome, AttemptError):
            raise outcome
        return outcome
