"""Makes model calls. This is the only place that applies rate limits, retries and fallbacks."""

import asyncio
import random
from collections.abc import Callable, Hashable
from typing import Literal

from agentkernel_protocol.base import Json
from agentkernel_server.model.messages import Message
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.options import Refusal
from agentkernel_server.providers.config.resolved import ProviderConfig, RateLimits
from agentkernel_server.providers.discovery import Discovery
from agentkernel_server.providers.errors import AttemptError, explain
from agentkernel_server.providers.http.client import Http
from agentkernel_server.providers.rate_limits import RateLimiter
from agentkernel_server.providers.refusals.negotiation import KnownRefusals, Negotiation
from agentkernel_server.providers.request.writer import Writer
from agentkernel_server.providers.response.meter import UsageMeter
from agentkernel_server.providers.response.reply_builder import ReplyBuilder, stream_again
from agentkernel_server.providers.types import (
    Attempt,
    ModelReply,
    ModelRequest,
    ProviderError,
    RetryNotice,
    StreamSink,
    body_checksum,
)

_MAX_BACKOFF = 30.0
_MAX_RETRY_AFTER = 120.0
_MAX_PAUSES = 8
_MAX_CACHED = 1024


class _Attempts:
    """Numbers the attempts of one call, across its providers, and announces each retry."""

    def __init__(self, sink: StreamSink) -> None:
        self.sink = sink
        self.is_fallback = False
        self._attempt = 0
        self._current: Attempt | None = None

    async def begin(self, writer: Writer, body: bytes, paused: Message | None, meter: UsageMeter) -> Attempt:
        refusals, checksum = writer.options.refusals, body_checksum(body)
        attempt = Attempt(writer.config, self.is_fallback, refusals, writer.left_out, paused, checksum)
        await self.sink.sending(attempt, meter.estimate)
        self._current = attempt
        return attempt

    def end(self, outcome: Literal["completed", "failed", "cancelled"], error: ProviderError | None = None) -> None:
        attempt, self._current = self._current, None
        if attempt is not None:
            attempt.outcome, attempt.error = outcome, error
            self.sink.ended(attempt)

    async def retry(
        self, error: ProviderError, model: str, delay: float, retries_left: int, fallback: ProviderConfig | None = None
    ) -> None:
        self._attempt += 1
        max_retries = self._attempt + retries_left
        await self.sink.retrying(RetryNotice(self._attempt, max_retries, round(delay * 1000), error, model, fallback))


class Providers:
    def __init__(self, catalog: Catalog, *, max_retries: int, retry_base_ms: int, stall_seconds: float) -> None:
        self._catalog = catalog
        self._max_retries = max_retries
        self._retry_base = retry_base_ms / 1000
        self._http = Http(stall_seconds)
        self._discovery = Discovery(catalog, self._http)
        self.new_rate_limiter: Callable[[RateLimits], RateLimiter] = RateLimiter
        self._limiters: dict[Hashable, RateLimiter] = {}
        self._refusals = KnownRefusals()

    async def call(self, config: ProviderConfig, request: ModelRequest, sink: StreamSink) -> ModelReply:
        """Raises ProviderError. Cancelling the call closes the provider's stream."""
        attempts = _Attempts(sink)
        try:
            return await self._call_with_fallbacks(config, request, attempts)
        except asyncio.CancelledError:
            attempts.end("cancelled")
            raise
        finally:
            attempts.end("failed")

    async def _call_with_fallbacks(
        self, config: ProviderConfig, request: ModelRequest, attempts: _Attempts
    ) -> ModelReply:
        try:
            return await self._call_provider(config, request, attempts)
        except ProviderError as error:
            # The application decides what to drop from a conversation that is too long for the session's model.
            if error.code == "context_overflow":
                raise
            errors, message = [error], error.message
        for name in config.fallbacks:
            attempts.end("failed", errors[-1])
            attempts.is_fallback = True
            fallback = await self.prepare(self._catalog.profile(name))
            await attempts.retry(errors[-1], fallback.model, 0, self._max_retries, fallback)
            try:
                return await self._call_provider(fallback, request, attempts)
            except ProviderError as error:
                errors.append(error)
                message += f" The fallback '{name}' failed too: {error.message}"
        # The code is that of the session's own provider.
        raise ProviderError(errors[0].code, message, retryable=any(each.retryable for each in errors))

    def refusals_of(self, config: ProviderConfig) -> frozenset[Refusal]:
        return self._refusals.of(config)

    async def load_vendor_sdks(self) -> None:
        """Call before serving: importing a package that a configured provider needs would stall the event loop."""
        for name in self._catalog.in_use():
            await self._http.load_sdk(self._catalog.profile(name))
            await self._discovery.load_prices(self._catalog.profile(name))

    async def prepare(self, config: ProviderConfig) -> ProviderConfig:
        """Returns `config` with the model's discovered capabilities. Costs one GET for each model, and never raises."""
        return await self._discovery.prepare(config)

    async def models(self, config: ProviderConfig) -> list[Json]:
        if problem := config.configuration_error(model_needed=False):
            raise ProviderError("provider_not_configured", problem, stage="provider.models")
        try:
            models = await self._discovery.models(config)
        except AttemptError as failure:
            error = explain(failure, config, self._catalog.secrets())
            error.stage = "provider.models"
            raise error from None
        return [
            {
                "id": name,
                "context_window_tokens": model.window,
                "supports_image": model.image,
                "supports_audio": model.audio,
                "supports_video": model.video,
                "supports_documents": model.documents,
            }
            for name, model in models.items()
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
            # The client still needs the profiles, to switch away from a provider that does not work.
            return {"models": [], "profiles": profiles, "models_error": error.message}

    async def aclose(self) -> None:
        await self._discovery.aclose()
        await self._http.aclose()

    async def _call_provider(self, config: ProviderConfig, request: ModelRequest, attempts: _Attempts) -> ModelReply:
        if problem := config.configuration_error():
            raise ProviderError("provider_not_configured", problem)
        negotiation = Negotiation(config, request, self._refusals)
        retries = 0
        while True:
            writer = negotiation.writer()
            backoff = min(self._retry_base * 2 ** min(retries, 20), _MAX_BACKOFF) * random.uniform(0.75, 1)
            try:
                reply = await self._attempt(writer, request, negotiation.last_reply, attempts, backoff)
            except AttemptError as failure:
                error = explain(failure, config, self._catalog.secrets())
                attempts.end("failed", error)
                if failure.kind == "stale_connection":
                    continue
                delay = backoff if failure.delay is None else failure.delay
                allowed = min(self._max_retries, failure.max_retries)
                if negotiation.step(writer, failure):
                    delay = 0
                elif failure.retry and retries < allowed and delay <= _MAX_RETRY_AFTER:
                    retries += 1
                else:
                    raise error from None
            else:
                attempts.end("completed")
                reply.warnings = [*negotiation.accepted(writer), *reply.warnings]
                return reply
            await attempts.retry(error, config.model, delay, self._max_retries - retries)
            await asyncio.sleep(delay)

    async def _attempt(
        self, writer: Writer, request: ModelRequest, last_reply: Message, attempts: _Attempts, backoff: float
    ) -> ModelReply:
        config, sink = writer.config, attempts.sink
        tagged = config.tools_mode == "text_match" and bool(request.tools)
        builder = ReplyBuilder(config, request.tools, sink, tagged=tagged, last_replay=last_reply.replay)
        usage = Usage()
        paused: Message | None = None
        try:
            for _ in range(_MAX_PAUSES):
                attempts.end("completed")  # The request that the provider paused.
                usage += await self._request(writer, request, builder, paused, attempts, backoff)
                reply = builder.finish()
                message = Message("assistant", reply.content, replay=reply.replay)
                if reply.stop_reason != "pause_turn" or message.call_ids:
                    break
                paused, builder.stop_reason = message, ""
        finally:
            builder.discard()
        if reply.stop_reason == "end_turn" and not builder.ran_provider_tools:
            _check_not_empty(config, request, message, usage)
        elif reply.stop_reason == "max_tokens" and not (message.text.strip() or message.call_ids):
            text = f"The model {config.model} reached its output limit before it answered; raise max_tokens."
            reply.warnings = [{"code": "no_answer", "message": text, "model": config.model}]
        if builder.has_wrong_deltas:
            await sink.correcting(config.model)
            stream_again(reply.content, sink)
        reply.prompt_tokens = builder.prompt_tokens or (
            0 if builder.ran_provider_tools or usage.estimated else usage.input_tokens
        )
        reply.usage, reply.replay = usage, reply.replay | writer.replay_for(message)
        return reply

    async def _request(
        self,
        writer: Writer,
        request: ModelRequest,
        builder: ReplyBuilder,
        paused: Message | None,
        attempts: _Attempts,
        backoff: float,
    ) -> Usage:
        config = writer.config
        meter = UsageMeter(config, builder, request.estimated_tokens)
        # In this order, so that a call that waits for its budget takes no place from other accounts' calls.
        await attempts.sink.reserve(config, meter.input_tokens, writer.chosen_max_tokens)
        limiter = self._limiter(config)
        permit = await limiter.enter(request.tenant, request.priority, request.estimated_tokens)
        attempt, may_be_billed = None, True
        try:
            body = await writer.body_async(paused)
            builder.limit.allow_request(writer.max_tokens, len(body))
            attempt = await attempts.begin(writer, body, paused, meter)
            await self._http.stream(config, body, builder)
        except AttemptError as failure:
            may_be_billed = failure.may_be_billed
            if failure.kind == "throttled":
                # Other calls should fall back too, not wait, if the delay is too long for this call.
                honoured = failure.delay is not None and failure.delay <= _MAX_RETRY_AFTER
                limiter.pause((failure.delay or 0) if honoured else backoff)
            raise
        except ProviderError:
            may_be_billed = False
            raise
        finally:
            if attempt is not None:
                attempt.request_id, attempt.response_id, attempt.response_model = builder.take_ids()
                attempt.usage = meter.take(attempt, may_be_billed=may_be_billed)
            limiter.leave(permit, (attempt and attempt.usage.total_tokens) or None)
        return attempt.usage

    def _limiter(self, config: ProviderConfig) -> RateLimiter:
        """If no limits are configured, calls with the same server, model and key share a limiter, for its pauses."""
        key = config.limits.owner or (config.protocol, config.base_url, config.model, config.api_key)
        if key not in self._limiters:
            if len(self._limiters) % _MAX_CACHED == 0:
                self._limiters = {name: limiter for name, limiter in self._limiters.items() if not limiter.idle}
            self._limiters[key] = self.new_rate_limiter(config.limits)
        return self._limiters[key]


def _check_not_empty(config: ProviderConfig, request: ModelRequest, reply: Message, usage: Usage) -> None:
    # A model's empty reply still costs an output token. With no token, the server dropped the prompt.
    if not reply.content and not usage.output_tokens:
        raise AttemptError("overflow" if config.quirks.empty_reply_is_overflow else "empty", "")
    # After a tool's result, a model may have nothing to add.
    if not reply.text.strip() and not request.messages[-1].result_ids:
        raise AttemptError("empty", "")
