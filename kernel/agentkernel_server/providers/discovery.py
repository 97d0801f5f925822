"""Asks providers which models they serve, and what each can take."""

import asyncio
import contextlib
import sys
import time
from dataclasses import dataclass, replace
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ModelCapabilities, ProviderConfig
from agentkernel_server.providers.errors import AttemptError
from agentkernel_server.providers.http.client import Http
from agentkernel_server.providers.request.writer import count

_LISTING_SECONDS = 10.0
_ASK_AGAIN_SECONDS = 600.0
_MAX_PROBES = 1024
_MAX_SHOWN = 64
# How long the first call to a model waits for its facts. A server that is not known may never answer.
_PATIENCE_WITH_HOSTED, _PATIENCE_WITH_OTHERS = 3.0, 0.15
_WINDOW_FIELDS = (
    "max_input_tokens",
    "context_length",
    "context_window",
    "max_model_len",
    "max_context_length",
    "n_ctx",
)

# In a process of its own, as the package's tables would hold tens of MiB for the sake of one number.
_LOOK_UP = """
import sys
from genai_prices.data_snapshot import get_snapshot
print(get_snapshot().find_provider_model(sys.argv[2], None, sys.argv[1], None)[1].context_window)
"""


@dataclass(slots=True)
class _Probe:
    task: asyncio.Task[None]
    started: float


class Discovery:
    def __init__(self, catalog: Catalog, http: Http) -> None:
        self._catalog, self._http = catalog, http
        self._probes: dict[tuple[str, str, str], _Probe] = {}
        self._one_process = asyncio.Lock()

    async def prepare(self, config: ProviderConfig) -> ProviderConfig:
        hosted = bool(config.quirks.hosts)
        if (config.stated.window and not hosted) or config.configuration_error():
            return config
        key = (config.source, config.base_url, config.api_key)
        probe = self._probes.get(key)
        if probe is None:
            await self._http.load()
            probe = self._probes.get(key) or self._start(key, config, time.monotonic())
        elif (
            probe.task.done() and time.monotonic() > probe.started + _ASK_AGAIN_SECONDS and config.learnt.window is None
        ):
            self._start(key, config, time.monotonic() - _PATIENCE_WITH_HOSTED)
        if not probe.task.done():
            patience = probe.started + (_PATIENCE_WITH_HOSTED if hosted else _PATIENCE_WITH_OTHERS) - time.monotonic()
            if patience > 0:
                await asyncio.wait([probe.task], timeout=patience)
        return self._catalog.with_learnt(config)

    async def models(self, config: ProviderConfig) -> dict[str, ModelCapabilities]:
        """Raises Failure. Unlike `prepare`, it may POST: that is how Ollama is asked about a model."""
        models = await self._listed(config)
        if config.protocol == "ollama":
            names = list(models)[:_MAX_SHOWN]
            shown = await asyncio.gather(*(self._shown(config, name) for name in names))
            models |= {name: facts for name, facts in zip(names, shown, strict=True) if facts}
        return models

    async def _shown(self, config: ProviderConfig, name: str) -> ModelCapabilities | None:
        body = orjson.dumps({"model": name})
        try:
            shown = _as(dict, await self._http.fetch(config, config.endpoint("/api/show"), _LISTING_SECONDS, body))
        except AttemptError:
            return None
        about = _as(dict, shown.get("model_info"))
        return _facts(shown | {"context_length": about.get(f"{about.get('general.architecture')}.context_length")})

    async def _listed(self, config: ProviderConfig) -> dict[str, ModelCapabilities]:
        url = config.endpoint("/api/tags" if config.protocol == "ollama" else "/models")
        if config.protocol == "claude" and config.quirks.sdk and "?" not in url:
            url += "?limit=1000"
        listing = await self._http.fetch(config, url, _LISTING_SECONDS)
        if isinstance(listing, list):
            listing = {"data": listing}
        if not isinstance(listing, dict) or not any(isinstance(listing.get(name), list) for name in ("data", "models")):
            raise AttemptError("refused", "its answer is not a list of models")
        entries: dict[str, Json] = {}
        # llama.cpp gives both lists, with a part of the facts in each.
        for entry in (*_as(list, listing.get("models")), *_as(list, listing.get("data"))):
            name = _as(dict, entry).get("id") or _as(dict, entry).get("name")
            if name and isinstance(name, str):
                entries.setdefault(name.encode(errors="replace").decode(), {}).update(entry)
        return {name: _facts(entry) for name, entry in entries.items()}

    async def aclose(self) -> None:
        tasks = [probe.task for probe in self._probes.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, key: tuple[str, str, str], config: ProviderConfig, started: float) -> _Probe:
        if len(self._probes) >= _MAX_PROBES:
            self._probes.pop(next(iter(self._probes))).task.cancel()
        self._probes[key] = _Probe(asyncio.create_task(self._learn(config)), started)
        return self._probes[key]

    async def _learn(self, config: ProviderConfig) -> None:
        facts = ModelCapabilities()
        with contextlib.suppress(AttemptError):
            models = await self._listed(config)
            names = (config.model, f"{config.model}:latest", f"models/{config.model}")
            facts = next((models[name] for name in names if name in models), facts)
            if config.quirks.name == "llamacpp" and len(models) == 1:  # It serves its one model under any name.
                (facts,) = models.values()
        if facts.window is None and config.quirks.listed_as and not config.stated.window:
            facts = replace(facts, window=await self._published_window(config))
        if facts != ModelCapabilities():
            self._catalog.learn(config, facts)

    async def _published_window(self, config: ProviderConfig) -> int | None:
        command = (sys.executable, "-P", "-c", _LOOK_UP, config.quirks.listed_as, config.model)
        pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        async with self._one_process:
            try:
                process = await asyncio.create_subprocess_exec(*command, stdin=nothing, stdout=pipe, stderr=nothing)
            except (OSError, ValueError, NotImplementedError):
                return None
            try:
                printed, _ = await process.communicate()
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()
        return int(printed) if printed.strip().isdigit() else None


def _facts(entry: Json) -> ModelCapabilities:
    places = (entry, entry.get("meta"), entry.get("details"))
    window = next((size for place in places for name in _WINDOW_FIELDS if (size := count(place, name))), None)
    facts = ModelCapabilities(window=window, max_output=count(entry, "max_tokens") or None)
    abilities = entry.get("capabilities")
    if kinds := _as(list, _as(dict, entry.get("architecture")).get("input_modalities")):  # OpenRouter
        return replace(facts, image="image" in kinds, audio="audio" in kinds, documents="file" in kinds or None)
    if isinstance(abilities, list):  # Ollama, llama.cpp
        return replace(facts, image="vision" in abilities or "multimodal" in abilities)
    abilities = _as(dict, abilities)
    if isinstance(abilities.get("vision"), bool):  # Mistral
        return replace(facts, image=abilities["vision"])
    return replace(
        facts,
        image=_supported(abilities, "image_input"),
        documents=_supported(abilities, "pdf_input"),
        structured_output=_supported(abilities, "structured_outputs"),
        adaptive_thinking=_supported(_as(dict, abilities.get("thinking")).get("types"), "adaptive"),
    )


def _supported(abilities: Any, name: str) -> bool | None:
    supported = _as(dict, _as(dict, abilities).get(name)).get("supported")
    return supported if isinstance(supported, bool) else None


def _as(kind: type, value: Any) -> Any:
    return value if isinstance(value, kind) else kind()
