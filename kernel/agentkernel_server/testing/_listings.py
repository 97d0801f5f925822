"""The routes that describe models. Any model name is served; the lists name one."""

import re

from agentkernel_server.testing._types import Json

MODEL = "fake-model"
_RELEASED = "2026-01-01T00:00:00Z"
_MODELS = re.compile(r"/models(?:/(.+))?$")
_OLLAMA_DETAILS = {"format": "gguf", "family": "fake", "families": ["fake"]}


def listing(method: str, path: str, *, for_claude: bool, window: int | None) -> Json | None:
    """Returns the response body for this route, or None if the route is not a listing."""
    if method == "GET" and (match := _MODELS.search(path)):
        name = match[1] or MODEL
        if for_claude:
            about: Json = {"created_at": _RELEASED, "lifecycle": "active", "max_input_tokens": window}
            model = {"type": "model", "id": name, "display_name": name, **about}
            return model if match[1] else {"data": [model], "has_more": False, "first_id": name, "last_id": name}
        # OpenAI reports no context window. OpenRouter and vLLM report it in these fields.
        sizes = {"context_length": window, "max_model_len": window} if window else {}
        model = {"object": "model", "id": name, "created": 0, "owned_by": "agentkernel", **sizes}
        return model if match[1] else {"object": "list", "data": [model]}
    if method == "GET" and path.endswith("/api/tags"):
        about = {"modified_at": _RELEASED, "size": 0, "digest": "0" * 64, "details": _OLLAMA_DETAILS}
        return {"models": [{"name": MODEL, "model": MODEL, **about}]}
    if method == "POST" and path.endswith("/api/show"):
        return {
            "modified_at": _RELEASED,
            "details": _OLLAMA_DETAILS,
            "model_info": {"general.architecture": "fake"} | ({"fake.context_length": window} if window else {}),
            "capabilities": ["completion", "tools", "thinking", "vision"],
        }
    return None
