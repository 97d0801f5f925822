"""Applies one layer of settings to a provider. This module ensures that a key is sent only to its own origin."""

from collections.abc import Mapping
from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_server.errors import SetupError
from agentkernel_server.providers.config import urls
from agentkernel_server.providers.config.profiles import UNKNOWN, ProviderProfile, hosted_at
from agentkernel_server.providers.config.resolved import ModelCapabilities, ProviderConfig, RateLimits

_COPIED = ("model", "max_tokens", "temperature", "thinking", "tools_mode", "extra_body", "headers", "earlier_window")
_CAPABILITIES = {
    "context_window_tokens": "window",
    "supports_image": "image",
    "supports_audio": "audio",
    "supports_documents": "documents",
    "supports_video": "video",
}
_LIMITS = ("requests_per_minute", "tokens_per_minute", "max_concurrency")


def _first_set(environ: Mapping[str, str], variables: tuple[str, ...]) -> str:
    return next((value for name in variables if (value := environ.get(name, "").strip())), "")


def from_builtin(row: ProviderProfile, environ: Mapping[str, str]) -> ProviderConfig:
    """Returns a built-in profile with its environment variables applied. The key is for the address in them."""
    config = ProviderConfig(
        protocol=row.protocol,
        base_url=row.base_url,
        model=_first_set(environ, row.model_variables) or row.model,
        quirks=row,
    )
    key = _first_set(environ, row.key_variables)
    if url := _first_set(environ, row.url_variables):
        try:
            config = apply(config, {"base_url": urls.normalise(url)}, keep_quirks=not row.base_url)
        except ValueError as error:
            raise SetupError(f"{' or '.join(row.url_variables)} {error}.") from None
    return replace(config, api_key=key, key_is_from_environment=bool(key))


def apply(config: ProviderConfig, layer: Json, *, keep_quirks: bool, name: str = "") -> ProviderConfig:
    """`layer` has only the fields that are set. With `keep_quirks`, a new address is the same kind of server."""
    if "base_url" in layer and urls.origin(layer["base_url"]) != config.origin:
        config = _with_new_origin(config, layer["base_url"], keep_quirks)
    changes = {field: layer[field] for field in (*_COPIED, "base_url") if field in layer}
    configured = {capability: layer[field] for field, capability in _CAPABILITIES.items() if field in layer}
    if config.model and layer.get("model", config.model) != config.model and config.configured.window:
        changes.setdefault("earlier_window", config.configured.window)
        configured.setdefault("window", None)
    if configured:
        changes["configured"] = replace(config.configured, **configured)
    if "protocol" in layer:
        changes.update(protocol=layer["protocol"], protocol_is_chosen=True)
        if layer["protocol"] != config.protocol:  # Each API has its own format for these.
            changes["provider_tools"] = ()
    if "api_key" in layer:
        changes.update(api_key=layer["api_key"], key_is_from_environment=False)
    changes |= {field: tuple(layer[field]) for field in ("fallbacks", "provider_tools") if field in layer}
    if limits := {field: layer[field] for field in _LIMITS if field in layer}:
        changes["limits"] = replace(config.limits, **limits, owner=name)
    return replace(config, **changes)


def _with_new_origin(config: ProviderConfig, base_url: str, keep_quirks: bool) -> ProviderConfig:
    """Drops the key, the headers and all other settings that were meant for the old server."""
    quirks = hosted_at(base_url) or (config.quirks if keep_quirks else UNKNOWN)
    protocol = config.protocol
    if not config.protocol_is_chosen and quirks is not UNKNOWN:
        protocol = quirks.protocol
    elif not config.protocol_is_chosen and protocol == "openai_responses":
        protocol = "openai"  # On other servers, "OpenAI-compatible" means Chat Completions.
    return replace(
        config,
        protocol=protocol,
        quirks=quirks,
        api_key="",
        key_is_from_environment=False,
        headers={},
        extra_body={},
        provider_tools=(),
        limits=RateLimits(),
        configured=ModelCapabilities(),
        earlier_window=config.configured.window or config.earlier_window,
    )
