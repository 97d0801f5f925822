"""What a request costs: by its profile's price, or else the reply's own figure, or else `genai-prices`."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from agentkernel_server.model.usage import Usage, to_nanos
from agentkernel_server.providers.config.profiles import UNKNOWN
from agentkernel_server.providers.config.resolved import ProviderConfig

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# Only their vendors run these models, so an unknown server that offers one is a gateway.
_CLOSED_MODELS = {
    "openai": r"(?:openai/)?(gpt-\d.*|o\d(?:-.*)?)",
    "anthropic": r"(?:anthropic/)?(claude-.*)",
    "google": r"(?:google/|gemini/|models/)?(gemini-.*)",
    "x-ai": r"(?:x-?ai/)?(grok-.*)",
}
# A larger figure comes from a broken server, and sums of such figures would overflow the database's integers.
_MAX_COST = to_nanos(100_000)


@dataclass(slots=True)
class PriceFactors:
    """What a reply says about its price, besides the counts in `Usage`."""

    cost: int | None = None
    """The reply's own figure, in nanodollars."""
    variant: dict[str, str] = field(default_factory=dict)
    """Such as the service tier. Here and in `counts`, the keys are those of `genai-prices`."""
    counts: dict[str, int] = field(default_factory=dict)


class Pricing(NamedTuple):
    """Where a model's price comes from. It is plain data, so that it can be stored with a request in progress."""

    rates: tuple[int, ...] = ()
    """A profile's nanodollars for a million tokens: input, output, cache reads and cache writes."""
    provider_id: str = ""
    """The provider in `genai-prices`."""
    model: str = ""

    def priced(self, usage: Usage, at_ms: int, factors: PriceFactors | None = None, reply_model: str = "") -> Usage:
        """`reply_model` is the model that the provider says it used, which an alias or a deployment's name hides."""
        factors = factors or PriceFactors()
        read = min(usage.cache_read_tokens, usage.input_tokens)
        written = min(usage.cache_creation_tokens, usage.input_tokens - read)
        cost: int | None
        if self.rates:
            counts = usage.input_tokens - read - written, usage.output_tokens, read, written
            cost = (sum(count * rate for count, rate in zip(counts, self.rates, strict=True)) + 500_000) // 10**6
        elif factors.cost is not None and factors.cost <= _MAX_COST and not usage.estimated:
            cost = factors.cost
        elif self.provider_id and (
            found := _published(self.provider_id, reply_model) or _published(self.provider_id, self.model)
        ):
            consistent = usage._replace(cache_read_tokens=read, cache_creation_tokens=written)
            cost = _published_cost(*found, consistent, factors, at_ms)
        else:
            cost = None
        return usage._replace(cost=None if cost is None else min(cost, _MAX_COST))


def pricing_of(config: ProviderConfig) -> Pricing:
    if config.price:
        return Pricing(config.price)
    if config.quirks is not UNKNOWN:
        return Pricing((), _provider_id(config), config.model)
    return _at_unknown_server(config.origin, config.model)


def needs_published_prices(config: ProviderConfig) -> bool:
    """If so, call `published_providers` in a thread before the first request, since loading takes 0.1 s."""
    if config.quirks is not UNKNOWN:
        return bool(_provider_id(config))
    return not config.price and (config.origin.startswith("https:") or _closed_model(config.model) != Pricing())


@lru_cache(maxsize=1)
def published_providers() -> "dict[str, Provider]":
    from genai_prices.data_snapshot import get_snapshot

    return {provider.id: provider for provider in get_snapshot().providers}


def published_window(config: ProviderConfig) -> int | None:
    found = _published(config.quirks.genai_prices_id, config.model)
    return found[1].context_window if found else None


def _provider_id(config: ProviderConfig) -> str:
    return config.quirks.genai_prices_id or (config.quirks.name if config.quirks.hosts else "")


@lru_cache(maxsize=1024)
def _at_unknown_server(origin: str, model: str) -> Pricing:
    if origin.startswith("https:"):
        for provider in published_providers().values():
            if re.match(provider.api_pattern, origin):
                return Pricing((), provider.id, model)
    return _closed_model(model)


@lru_cache(maxsize=1024)
def _closed_model(model: str) -> Pricing:
    matches = ((vendor, re.fullmatch(pattern, model.lower())) for vendor, pattern in _CLOSED_MODELS.items())
    return next((Pricing((), vendor, match[1]) for vendor, match in matches if match), Pricing())


@lru_cache(maxsize=1024)
def _published(provider_id: str, model: str) -> "tuple[Provider, ModelInfo] | None":
    """The package's own look-up would keep every name that a client ever chose."""
    providers = published_providers()
    if model and (provider := providers.get(provider_id)):
        found = provider.find_model(model.lower(), all_providers=list(providers.values()))
        return (provider, found) if found else None
    return None


def _published_cost(
    provider: "Provider", model: "ModelInfo", usage: Usage, factors: PriceFactors, at_ms: int
) -> int | None:
    import genai_prices

    at = datetime.fromtimestamp(at_ms / 1000, UTC)
    counts: dict[str, Any] = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_creation_tokens,
        "output_reasoning_tokens": usage.reasoning_tokens,
    }
    try:
        price = model.calc_price(
            genai_prices.Usage(**counts | factors.counts),
            provider,
            genai_request_timestamp=at,
            price_context=factors.variant,
        )
    except ValueError:  # The reply's counts contradict each other.
        plain = replace(factors, counts={})
        return _published_cost(provider, model, usage, plain, at_ms) if factors.counts else None
    return to_nanos(price.total_price)
