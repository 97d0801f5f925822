"""The four wire formats, one module each."""

import json
from collections.abc import Mapping
from typing import Any

from agentkernel_server.testing._apis import claude, ollama, openai_chat, openai_responses
from agentkernel_server.testing._apis.answer import as_bytes
from agentkernel_server.testing._apis.validation import Account

APIS = {api.name: api for api in (openai_chat.API, openai_responses.API, claude.API, ollama.API)}


def check_request(api: str, body: Mapping[str, Any] | bytes | str) -> list[str]:
    """Returns one sentence for each reason why `api` would refuse this body. An empty list means it is valid."""
    for known in APIS.values():
        if known.name == api:
            text = body if isinstance(body, bytes | str) else json.dumps(dict(body))
            _, parsed = known.parse(as_bytes(text), Account())
            return parsed.problems + [refusal.message for refusal in parsed.refusals]
    raise ValueError(f"There is no API named {api!r}. Use one of: {', '.join(APIS)}.")
