"""Lists Ollama's models with the `ollama` package. This module is slow to import, so import it in a thread."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

import httpx
import ollama

from agentkernel_protocol.base import Json
from agentkernel_server.providers.errors import AttemptError

_MAX_MODELS_DESCRIBED = 64


async def list_models(fetch: Callable[[str, bytes | None], Awaitable[Any]]) -> dict[str, Json]:
    """Returns each model's capabilities and context length. `fetch` takes a path and a body, and returns JSON."""

    # The package would send OLLAMA_API_KEY to any host, follow redirects and choose its own proxy. So only the path
    # and the body of its requests are used, and `fetch` sends them with the kernel's own headers and connections.
    async def send(request: httpx.Request) -> httpx.Response:
        return httpx.Response(200, content=json.dumps(await fetch(request.url.path, request.content or None)))

    async with ollama.AsyncClient("http://ollama.invalid", transport=httpx.MockTransport(send)) as client:
        try:
            names = [name for model in (await client.list()).models if (name := model.name or model.model)]
        except (TypeError, ValueError):
            raise AttemptError("refused", "its answer is not a list of models") from None
        described = await asyncio.gather(*(_describe(client, name) for name in names[:_MAX_MODELS_DESCRIBED]))
    return {name: {} for name in names} | dict(zip(names, described, strict=False))


async def _describe(client: ollama.AsyncClient, name: str) -> Json:
    try:
        model = await client.show(name)
    except (AttemptError, TypeError, ValueError):
        return {}
    info = model.modelinfo or {}
    window = info.get(f"{info.get('general.architecture')}.context_length")
    return {"capabilities": model.capabilities, "context_length": window}
