"""Reads the usage that a reply reports."""

from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_server.model.usage import Usage, to_nanos
from agentkernel_server.providers.pricing import PriceFactors

_TICKS_PER_NANODOLLAR = 10


def count(usage: Any, name: str) -> int:
    """Returns a positive number from a provider's JSON object, or 0 if the field is missing or invalid."""
    if not isinstance(usage, dict) or (value := usage.get(name)) is None:
        return 0
    return int(value) if isinstance(value, int | float) and 0 < value < 2**40 else 0


def read_openai_usage(usage: Json, input_name: str, output_name: str, factors: PriceFactors) -> Usage:
    """For both of OpenAI's APIs, which differ in the names, and for the servers that copy them."""
    of_input, of_output = usage.get(f"{input_name}_details"), usage.get(f"{output_name}_details")
    given, written = count(usage, input_name), count(usage, output_name)
    # Gemini and xAI bill thinking as output, but count it only in the total.
    uncounted = max(count(usage, "total_tokens") - given - written, 0) if given else 0
    reasoning = count(of_output, "reasoning_tokens") or count(usage, "reasoning_tokens") or uncounted
    read = count(of_input, "cached_tokens") or count(usage, "prompt_cache_hit_tokens") or count(usage, "cached_tokens")
    if audio := count(of_input, "audio_tokens"):
        factors.counts |= {"input_audio_tokens": audio, "cache_audio_read_tokens": max(audio + read - given, 0)}
    factors.cost = own_cost(usage)
    output = written + uncounted
    return Usage(given, output, read, count(of_input, "cache_write_tokens"), min(reasoning, output))


def own_cost(usage: Json) -> int | None:
    """Returns the cost that the reply states, in nanodollars."""
    if ticks := count(usage, "cost_in_usd_ticks"):  # xAI
        return round(ticks / _TICKS_PER_NANODOLLAR)
    parts: list[Any] = [usage.get("cost", usage.get("estimated_cost"))]  # OpenRouter, DeepInfra
    if isinstance(parts[0], dict):  # Perplexity
        parts = [parts[0].get("total_cost")]
    if usage.get("is_byok") is True and isinstance(details := usage.get("cost_details"), dict):
        # With the customer's own key, OpenRouter's `cost` is only its fee.
        parts.append(details.get("upstream_inference_cost"))
    is_valid = all(type(part) in (int, float) and 0 <= part < 2**40 for part in parts)
    return sum(map(to_nanos, parts)) if is_valid else None


def note_variant(factors: PriceFactors, source: Json, name: str) -> None:
    if isinstance(value := source.get(name), str):
        factors.variant[name] = value
