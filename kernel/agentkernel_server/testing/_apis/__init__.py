"""The four wire formats, one module each."""

import json
from collections.abc import Mapping
from typing import Any

from agentkernel_server.testing._apis import claude, ollama, openai_chat, openai_responses

APIS = {api.name: api for api in (openai_chat.API, openai_responses.API, claude.API, ollama.API)}


def check_request(api: str, body: Mapping[str, Any] | bytes | str) -> list[str]:
    """Why `api` would refuse this request body, a sentence for each fault. Empty if it would take it."""
    for known in APIS.values():
        if known.name == api:
            if isinstance(body, bytes):
                return known.parse(body)[1].problems
            text = body if isinstance(body, str) else json.dumps(dict(body))
            return known.parse(text.encode(errors="surrogatepass"))[1].problems
    raise ValueError(f"There is no API named {api!r}. Use one of: {', '.join(APIS)}.")
