"""Model calls from start to end. Limits, retries and fallbacks are all here, and nowhere else."""

import asyncio
import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.model.messages import Message, Usage
from agentkernel_server.providers.apis import APIS
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProviderConfig, RateLimits
from agentkernel_server.providers.discovery import Discovery
from agentkernel_server.providers.errors import AttemptError, Feature, explain, with_fallback_errors
from agentkernel_server.providers.http.client import Http
from agentkernel_server.providers.rate_limits import RateLimiter
from agentkernel_server.providers.request.writer import ASKED, FRESH_THINKING, Writer
from agentkernel_server.providers.response.reply_builder import ReplyBuilder
from agentkernel_server.providers.types import ModelReply, ModelRequest, ProviderError, RetryNotice, StreamSink

_MAX_BACKOFF = 30.0
_MAX_RETRY_AFTER = 120.0
_MAX_PAUSES = 8
_MAX_REMEMBERED = 1024
# The others are refused for the sake of one conversation or one schema.
_REFUSED_FOR_GOOD: frozenset[Feature] = frozenset({"stream_options", "max_tokens", "auto_cache", "include"})


def _route(config: ProviderConfig) -> Hashable:
    """Identifies a model at one server. A gateway may have several servers on one origin, under different paths."""
    return config.protocol, config.base_url, config.model


class _Progress:
    """Numbers the attempts of one call, across its providers, and announces each after the first."""

    def __init__(self, sink: StreamSink) -> None:
        self.sink = sink
        self._attempt = 0

    async def retry(
        self, error: ProviderError, model: str, delay: float, retries_left: int, fallback: ProviderConfig | None = None
    ) -> None:
        self._attempt += 1
        most = self._attempt + retries_left
        await self.sink.retrying(RetryNotice(self._attempt, most, round(delay * 1000), error, model, fallback))


class Providers:
    def __init__(self, catalog: Catalog, *, max_retries: int, retry_base_ms: int, stall_seconds: float) -> None:
        self._catalog = catalog
        self._max_retries = max_retries
        self._retry_base = retry_base_ms / 1000
        self._http = Http(stall_seconds)
        self._discovery = Discovery(catalog, self._http)
        self.new_rate_limiter: Callable[[RateLimits], RateLimiter] = RateLimiter
        self._gates: dict[Hashable, RateLimiter] = {}
        self._refused: dict[Hashable, frozenset[Feature]] = {}

    async def call(self, config: ProviderConfig, request: ModelRequest, sink: StreamSink) -> ModelReply:
        """Raises ProviderError. Cancelling it closes the provider's stream."""
        progress = _Progress(sink)
        try:
            return await self._call_one(config, request, progress)
        except ProviderError as error:
            # What to drop from a conversation that is too long for its own model is for the application to say.
            if error.code == "context_overflow":
                raise
            return await self._call_fallbacks(config.fallbacks, error, request, progress)

    def preview(self, config: ProviderConfig, request: ModelRequest) -> Json:
        writer = APIS[config.protocol][0](config, request, self._refused.get(_route(config), frozenset()))
        body: Json = orjson.loads(writer.body())
        return body

    async def prepare(self, config: ProviderConfig) -> ProviderConfig:
        """With what the provider says of the model. It costs one GET a model, and never raises."""
        return await self._discovery.prepare(config)

    async def models(self, config: ProviderConfig) -> list[Json]:
        if lack := config.configuration_error(model_needed=False):
            raise ProviderError("provider_not_configured", lack, stage="provider.models")
        try:
            models = await self._discovery.models(config)
        except AttemptError as failure:
            error = explain(failure, config, self._catalog.secrets())
            error.stage = "provider.models"
            raise error from None
        return [
            {
                "id": name,
                "context_window_tokens": facts.window,
                "supports_image": facts.image,
                "supports_audio": facts.audio,
                "supports_documents": facts.documents,
            }
            for name, facts in models.items()
        ]

    async def list_models(self, override: Json, profile: str | None, *, tenant: str, privileged: bool) -> Json:
        profiles = self._catalog.listing(tenant=tenant, privileged=privileged)
        if profile:
            if not privileged:
                self._catalog.check_granted(profile, tenant)
            self._catalog.check_exists(profile)
            return {"models": await self.models(self._catalog.profile(profile)), "profiles": profiles}
        try:
            return {"models": await self.models(self._catalog.resolve(override)), "profiles": profiles}
        except ProviderError as error:
            # The profiles are the way out of a provider that does not work.
            return {"models": [], "profiles": profiles, "models_error": error.message}

    async def aclose(self) -> None:
        await self._discovery.aclose()
        await self._http.aclose()

    async def _call_fallbacks(
        self, names: Sequence[str], first_error: ProviderError, request: ModelRequest, progress: _Progress
    ) -> ModelReply:
        errors: list[tuple[str, ProviderError]] = []
        for name in names:
            config = await self.prepare(self._catalog.profile(name))
            await progress.retry(errors[-1][1] if errors else first_error, config.model, 0, self._max_retries, config)
            try:
                return await self._call_one(config, request, progress)
            except ProviderError as error:
                errors.append((name, error))
        raise with_fallback_errors(first_error, errors)

    async def _call_one(self, config: ProviderConfig, request: ModelRequest, progress: _Progress) -> ModelReply:
        if lack := config.configuration_error():
            raise ProviderError("provider_not_configured", lack)
        without = self._refused.get(_route(config), frozenset())
        retries = 0
        while True:
            writer = APIS[config.protocol][0](config, request, without)
            backoff = min(self._retry_base * 2 ** min(retries, 20), _MAX_BACKOFF) * random.uniform(0.75, 1)
            try:
                reply = await self._attempt(writer, request, progress.sink, backoff)
            except AttemptError as failure:
                error = explain(failure, config, self._catalog.secrets())
                delay = backoff if failure.delay is None else failure.delay
                if blamed := writer.used.intersection(failure.blamed):
                    without, delay = without | blamed, 0
                elif (
                    failure.retry
                    and retries < min(self._max_retries, failure.most_retries)
                    and delay <= _MAX_RETRY_AFTER
                ):
                    retries += 1
                else:
                    raise error from None
            else:
                self._remember(writer, reply)
                return reply
            await progress.retry(error, config.model, delay, self._max_retries - retries)
            await asyncio.sleep(delay)

    def _remember(self, writer: Writer, reply: ModelReply) -> None:
        config, without = writer.config, writer.without
        if writer.asked:
            reply.replay[ASKED] = writer.asked
        if "old_thinking" in without:
            reply.replay[FRESH_THINKING] = True
        if without & _REFUSED_FOR_GOOD:
            if len(self._refused) >= _MAX_REMEMBERED:
                self._refused.clear()
            self._refused[_route(config)] = without & _REFUSED_FOR_GOOD

    async def _attempt(self, writer: Writer, request: ModelRequest, sink: StreamSink, backoff: float) -> ModelReply:
        config = writer.config
        tagged = config.tools_mode == "text_match" and bool(request.tools)
        draft = ReplyBuilder(config, request.tools, sink, tagged=tagged)
        usage: Usage | None = None
        gate = self._gate(config)
        ticket = await gate.enter(request.tenant, request.priority, request.estimated_tokens)
        try:
            for _ in range(_MAX_PAUSES):
                body = await writer.body_in_steps()
                draft.limit.allow_request(writer.max_tokens, len(body))
                try:
                    await self._http.stream(config, writer.path, body, APIS[config.protocol][1](draft))
                finally:
                    if draft.usage:
                        usage, draft.usage = draft.usage + (usage or Usage()), None
                reply = draft.finish()
                if reply.stop_reason != "pause_turn" or any(block["type"] == "tool_use" for block in reply.content):
                    break
                # Some models refuse a history that ends with their own turn.
                so_far = Message("assistant", reply.content, replay=reply.replay)
                go_on = Message("user", [{"type": "text", "text": "Continue."}])
                resumed = replace(request, messages=[*request.messages, so_far, go_on])
                writer, draft.stop_reason = type(writer)(config, resumed, writer.without), ""
        except AttemptError as failure:
            if failure.kind == "throttled":
                # A delay too long for this call is too long for the others, which are better off failing over.
                honoured = failure.delay is not None and failure.delay <= _MAX_RETRY_AFTER
                gate.pause((failure.delay or 0) if honoured else backoff)
            raise
        finally:
            draft.discard()
            gate.leave(ticket, usage.total_tokens if usage else None)
            if usage:
                sink.spent(config.model, usage)
        # A model that chose to say nothing has spent a token on it. A server that dropped the prompt has not.
        if not reply.content and reply.stop_reason == "end_turn" and not (usage and usage.output_tokens):
            raise AttemptError("overflow" if config.quirks.empty_reply_is_overflow else "empty", "")
        return replace(reply, usage=usage or Usage())

    def _gate(self, config: ProviderConfig) -> RateLimiter:
        """With no limits set, the calls that a provider throttles together share one."""
        key = config.limits.owner or (_route(config), config.api_key)
        if key not in self._gates:
            if len(self._gates) % _MAX_REMEMBERED == 0:
                self._gates = {name: gate for name, gate in self._gates.items() if not gate.idle}
            self._gates[key] = self.new_rate_limiter(config.limits)
        return self._gates[key]
