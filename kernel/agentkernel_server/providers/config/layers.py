"""Applies one layer of settings to a provider. This module ensures that a key is sent only to its own origin."""

from collections.abc import Mapping
from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_server.errors import SetupError
from agentkernel_server.model.usage import to_nanos
from agentkernel_server.providers.config import clouds, urls
from agentkernel_server.providers.config.profiles import UNKNOWN, ProviderProfile, hosted_at
from agentkernel_server.providers.config.resolved import ModelCapabilities, Price, ProviderConfig, RateLimits

_COPIED = ("model", "max_tokens", "temperature", "thinking", "tools_mode", "extra_body", "earlier_window")
_CLOUD_SETTINGS = ("region", "project", "cloud_credentials")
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
    if row.cloud:
        config = _in_cloud(config, environ)
    key = _first_set(environ, row.key_variables)
    if url := _first_set(environ, row.url_variables):
        try:
            config = apply(config, {"base_url": urls.normalise(url)}, keep_quirks=not row.base_url)
        except ValueError as error:
            raise SetupError(f"{' or '.join(row.url_variables)} {error}.") from None
    return replace(config, api_key=key, key_is_from_environment=bool(key))


def _in_cloud(config: ProviderConfig, environ: Mapping[str, str]) -> ProviderConfig:
    row = config.quirks
    region = _first_set(environ, row.region_variables)
    resource = _first_set(environ, ("ANTHROPIC_FOUNDRY_RESOURCE",))
    # `azure` is also used with gateways that add the key themselves, so there it needs a sign that Entra ID is wanted.
    is_wanted = row.platform or _first_set(environ, ("AZURE_CLIENT_ID",))
    return replace(
        config,
        base_url=clouds.foundry_url(resource)
        if row.platform == "foundry"
        else clouds.regional_url(row.platform, region),
        region=region,
        project=_first_set(environ, row.project_variables),
        cloud_credentials=True if is_wanted else None,
    )


def apply(config: ProviderConfig, layer: Json, *, keep_quirks: bool, name: str = "") -> ProviderConfig:
    """`layer` has only the fields that are set. With `keep_quirks`, a new address is the same kind of server."""
    if "base_url" in layer and urls.origin(layer["base_url"]) != config.origin:
        config = _with_new_origin(config, layer["base_url"], keep_quirks)
    changes = {field: layer[field] for field in (*_COPIED, *_CLOUD_SETTINGS, "base_url") if field in layer}
    if "headers" in layer:
        changes["headers"] = {name.lower(): value for name, value in layer["headers"].items()}
    configured = {capability: layer[field] for field, capability in _CAPABILITIES.items() if field in layer}
    if config.model and layer.get("model", config.model) != config.model and config.configured.window:
        changes.setdefault("earlier_window", config.configured.window)
        configured.setdefault("window", None)
    if configured:
        changes["configured"] = replace(config.configured, **configured)
    if price := layer.get("price"):
        changes["price"] = tuple(to_nanos(price.get(name, price["input"])) for name in Price.model_fields)
    elif config.model and layer.get("model", config.model) != config.model:
        changes["price"] = ()
    if "protocol" in layer:
        changes.update(protocol=layer["protocol"], protocol_is_chosen=True)
    elif "base_url" in layer and config.quirks.name == "azure" and not config.protocol_is_chosen:
        changes["protocol"] = "openai" if urls.names_chat_completions(layer["base_url"]) else config.quirks.protocol
    if changes.get("protocol", config.protocol) != config.protocol:  # Each API has its own format for these.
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
    if keep_quirks and config.quirks.platform and quirks.cloud:  # An Azure resource's hosts serve Claude too.
        quirks = config.quirks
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
        price=(),
        limits=RateLimits(),
        configured=ModelCapabilities(),
        earlier_window=config.configured.window or config.earlier_window,
    )
