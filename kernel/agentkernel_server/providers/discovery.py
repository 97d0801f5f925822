"""Asks providers which models they serve, and what each model supports."""

import asyncio
import contextlib
import json
import time
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from agentkernel_protocol.base import Json
from agentkernel_server.providers import pricing
from agentkernel_server.providers.apis.spec import APIS
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ModelCapabilities, ProviderConfig
from agentkernel_server.providers.errors import AttemptError
from agentkernel_server.providers.http.client import Http, import_in_thread
from agentkernel_server.providers.response.usage import count
from agentkernel_server.providers.types import ProviderError

_LISTING_SECONDS = 10.0
_REFRESH_SECONDS = 600.0
_MAX_PROBES = 1024
# How long the first call to a model waits for the model list. An unknown server may never answer.
_KNOWN_WAIT_SECONDS, _OTHER_WAIT_SECONDS = 3.0, 0.15
_WINDOW_KEYS = ("max_input_tokens", "context_length", "context_window", "max_model_len", "max_context_length", "n_ctx")


@dataclass(slots=True)
class _Probe:
    task: asyncio.Task[None]
    started: float

    @property
    def age(self) -> float:
        return time.monotonic() - self.started


class Discovery:
    def __init__(self, catalog: Catalog, http: Http) -> None:
        self._catalog, self._http = catalog, http
        self._probes: dict[tuple[str, str, str], _Probe] = {}
        self._prices: asyncio.Task[object] | None = None

    async def load_prices(self, config: ProviderConfig) -> None:
        if (self._prices is None or not self._prices.done()) and pricing.needs_published_prices(config):
            self._prices = self._prices or asyncio.create_task(asyncio.to_thread(pricing.published_providers))
            await asyncio.shield(self._prices)

    async def prepare(self, config: ProviderConfig) -> ProviderConfig:
        await self.load_prices(config)
        is_known = bool(config.quirks.hosts or config.platform) or _may_drop_images(config)
        if (config.configured.window and not is_known) or config.configuration_error():
            return config
        key = (config.source, config.base_url, config.api_key)
        probe = self._probes.get(key)
        if probe is None:
            await self._http.load()
            probe = self._probes.get(key) or self._start(key, config, time.monotonic())
        elif probe.task.done() and config.discovered.window is None and probe.age > _REFRESH_SECONDS:
            self._start(key, config, time.monotonic() - _KNOWN_WAIT_SECONDS)  # No call waits for a refresh.
        timeout = (_KNOWN_WAIT_SECONDS if is_known else _OTHER_WAIT_SECONDS) - probe.age
        if timeout > 0 and not probe.task.done():
            await asyncio.wait([probe.task], timeout=timeout)
        return self._catalog.with_discovered(config)

    async def models(self, config: ProviderConfig) -> dict[str, ModelCapabilities]:
        """Raises AttemptError or ProviderError. Unlike `prepare`, this may send Ollama a POST for each model."""
        if config.platform:
            failure = AttemptError("refused", "")
            failure.advice = "has no list of models", "find the model's id in the cloud's console"
            raise failure
        api = APIS[config.protocol]
        if not api.lists_with_ollama_sdk:
            return await self._fetch_listing(config)
        try:
            sdk = await import_in_thread("ollama_sdk")
        except (ImportError, OSError, ValueError):
            # Importing the package builds a client, which fails on a SOCKS proxy or a malformed OLLAMA_HOST.
            return await self._fetch_listing(config)
        entries = await sdk.list_models(
            lambda path, body: self._http.fetch(config, api.url(config, path), _LISTING_SECONDS, body)
        )
        return {name.encode(errors="replace").decode(): _capabilities(entry) for name, entry in entries.items()}

    async def _fetch_listing(self, config: ProviderConfig) -> dict[str, ModelCapabilities]:
        listing = await self._http.fetch(config, APIS[config.protocol].listing_url(config), _LISTING_SECONDS)
        if isinstance(listing, list):
            listing = {"data": listing}
        if not isinstance(listing, dict) or not any(isinstance(listing.get(name), list) for name in ("data", "models")):
            raise AttemptError("refused", "its answer is not a list of models")
        entries: dict[str, Json] = {}
        # llama.cpp returns both lists, each with some of the capabilities.
        for entry in (*_as(list, listing.get("models")), *_as(list, listing.get("data"))):
            name = _as(dict, entry).get("id") or _as(dict, entry).get("name")
            if name and isinstance(name, str):
                entries.setdefault(name.encode(errors="replace").decode(), {}).update(entry)
        return {name: _capabilities(entry) for name, entry in entries.items()}

    async def aclose(self) -> None:
        tasks = [probe.task for probe in self._probes.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, key: tuple[str, str, str], config: ProviderConfig, started: float) -> _Probe:
        if len(self._probes) >= _MAX_PROBES:
            self._probes.pop(next(iter(self._probes))).task.cancel()
        self._probes[key] = _Probe(asyncio.create_task(self._discover(config)), started)
        return self._probes[key]

    async def _discover(self, config: ProviderConfig) -> None:
        found = ModelCapabilities() if config.platform else await self._listed(config)
        needs_look_up = found.window is None and config.quirks.genai_prices_id and not config.configured.window
        if needs_look_up and (window := pricing.published_window(config)):
            found = replace(found, window=window, window_includes_output=config.quirks.window_includes_output)
        if found != ModelCapabilities():
            self._catalog.set_discovered(config, found)

    async def _listed(self, config: ProviderConfig) -> ModelCapabilities:
        found, api = ModelCapabilities(), APIS[config.protocol]
        with contextlib.suppress(AttemptError, ProviderError):
            models = await self._fetch_listing(config)
            names = (config.model, f"{config.model}:latest", f"models/{config.model}")
            found = next((models[name] for name in names if name in models), found)
            if config.quirks.name == "llamacpp" and len(models) == 1:  # llama.cpp serves its only model under any name.
                (found,) = models.values()
            if found.image is None and _may_drop_images(config) and any(name in models for name in names):
                body = json.dumps({"model": config.model}).encode()
                shown = await self._http.fetch(config, api.url(config, "/api/show"), _LISTING_SECONDS, body)
                found = replace(found, image=_capabilities(_as(dict, shown)).image)
        if found == ModelCapabilities() and api.resolves_aliases:
            with contextlib.suppress(AttemptError, ProviderError):
                url = api.url(config, f"{api.listing_path}/{quote(config.model, safe='')}")
                found = _capabilities(_as(dict, await self._http.fetch(config, url, _LISTING_SECONDS)))
        return found


def _may_drop_images(config: ProviderConfig) -> bool:
    """Ollama gives no error for an image that the model cannot see, and its list may not say which models can."""
    return config.protocol == "ollama" and config.configured.image is None


def _capabilities(entry: Json) -> ModelCapabilities:
    places = (entry, entry.get("meta"), entry.get("details"))
    window = next((size for place in places for name in _WINDOW_KEYS if (size := count(place, name))), None)
    found = ModelCapabilities(
        window=window,
        window_includes_output=bool(window) and not count(entry, "max_input_tokens"),
        max_output=count(entry, "max_tokens") or None,
    )
    features = entry.get("capabilities")
    if kinds := _as(list, _as(dict, entry.get("architecture")).get("input_modalities")):  # OpenRouter
        found = replace(found, image="image" in kinds, audio="audio" in kinds, video="video" in kinds)
        return replace(found, documents="file" in kinds or None)
    if isinstance(features, list):  # Ollama, llama.cpp
        return replace(found, image="vision" in features or "multimodal" in features)
    features = _as(dict, features)
    if isinstance(features.get("vision"), bool):  # Mistral
        return replace(found, image=features["vision"])
    types, levels = _as(dict, _as(dict, features.get("thinking")).get("types")), _as(dict, features.get("effort"))
    return replace(
        found,
        image=_supported(features, "image_input"),
        documents=_supported(features, "pdf_input"),
        structured_output=_supported(features, "structured_outputs"),
        thinking_types=tuple((name, known) for name in types if (known := _supported(types, name)) is not None),
        efforts=tuple(name for name in levels if _supported(levels, name)) if len(levels) > 1 else None,
    )


def _supported(features: Any, name: str) -> bool | None:
    supported = _as(dict, _as(dict, features).get(name)).get("supported")
    return supported if isinstance(supported, bool) else None


def _as(kind: type, value: Any) -> Any:
    return value if isinstance(value, kind) else kind()
