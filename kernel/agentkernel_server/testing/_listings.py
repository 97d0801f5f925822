"""The routes that describe models. Any model name is served; the lists name one, and on request the known Claudes."""

import re
from collections.abc import Mapping

from agentkernel_server.testing._apis import models
from agentkernel_server.testing._types import Json

MODEL = "fake-model"
_RELEASED = "2026-01-01T00:00:00Z"
_MODELS = re.compile(r"/models(?:/(.+))?$")
_OLLAMA_DETAILS = {"format": "gguf", "family": "fake", "families": ["fake"]}


def listing(
    method: str, path: str, *, for_claude: bool, window: int | None, list_claudes: bool, behaves_like: Mapping[str, str]
) -> Json | None:
    """Returns the response body for this route, or None if the route is not a listing."""
    if method == "GET" and (match := _MODELS.search(path)):
        name = match[1] or MODEL
        if for_claude and match[1]:
            return _claude_entry(name, behaves_like, window)
        if for_claude:
            data = [
                _claude_entry(name, behaves_like, window) for name in (MODEL, *(models.CLAUDES if list_claudes else ()))
            ]
            return {"data": data, "has_more": False, "first_id": data[0]["id"], "last_id": data[-1]["id"]}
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


def _claude_entry(name: str, behaves_like: Mapping[str, str], window: int | None) -> Json:
    entry: Json = {"type": "model", "id": name, "display_name": name, "created_at": _RELEASED, "lifecycle": "active"}
    model = models.claude(behaves_like.get(name, name))
    if model is None:
        return {**entry, "max_input_tokens": window}
    if model.snapshot and name in models.CLAUDES:
        entry["id"] = f"{name}-{model.snapshot}"
    sizes = {"max_input_tokens": window or model.window, "max_tokens": model.max_tokens}
    return {**entry, **sizes, "capabilities": _capabilities(model)}


def _capabilities(model: models.Claude) -> Json:
    def support(names: str, supported: tuple[str, ...] | None = None) -> Json:
        return {name: {"supported": supported is None or name in supported} for name in names.split()}

    return {
        **support("batch citations code_execution image_input pdf_input structured_outputs"),
        **support("async_tools context_management", ()),
        "server_tools": {"supported": True, **support("web_search code_execution")},
        "effort": {"supported": bool(model.efforts), **support("low medium high xhigh max", model.efforts)},
        "thinking": {"supported": True, "types": support("enabled adaptive between_tools disabled", model.thinking)},
    }
