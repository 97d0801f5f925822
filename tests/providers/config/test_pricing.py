"""Worked costs, from the usage that each API reports. Each is checked by hand and against `genai-prices`."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest

from agentkernel_server.errors import SetupError
from agentkernel_server.providers.apis.spec import APIS
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProfileSettings
from agentkernel_server.providers.response.meter import UsageMeter
from agentkernel_server.providers.response.reply_builder import ReplyBuilder
from agentkernel_server.providers.types import Attempt
from agentkernel_server.settings import load_settings
from tests.providers.streams import Sink

NOON = datetime(2026, 12, 1, 12, tzinfo=UTC)


def provider(**settings):
    return Catalog(ProfileSettings(**settings), {}, {}).resolve({})


def body(config, usage, **fields):
    """A whole reply, as the provider's API writes it."""
    forms = {
        "claude": {"type": "message", "content": [], "stop_reason": "end_turn"},
        "openai_responses": {"output": [], "status": "completed"},
        "openai": {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]},
    }
    return forms[config.protocol] | {"model": config.model, "usage": usage} | fields


def metered(config, reply, at=NOON):
    builder = ReplyBuilder(config, (), Sink(), tagged=False)
    builder.limit.allow_request(None, 0)
    meter, reader = UsageMeter(config, builder, 1), APIS[config.protocol].reader(builder)
    reader.feed(f"data: {json.dumps(reply)}\n\n".encode())
    reader.close()
    builder.has_final_usage = reader.has_final_usage
    attempt = Attempt(config, started_ms=int(at.timestamp()) * 1000, response_model=builder.response_model)
    return meter.take(attempt, may_be_billed=True).wire()


def claude(given, written, read=0, cached=0, **more):
    counts = {"input_tokens": given, "output_tokens": written}
    return counts | {"cache_read_input_tokens": read, "cache_creation_input_tokens": cached} | more


def responses(given, written, read=0, reasoning=0):
    details = {
        "input_tokens_details": {"cached_tokens": read},
        "output_tokens_details": {"reasoning_tokens": reasoning},
    }
    return {"input_tokens": given, "output_tokens": written} | details


SONNET, LUNA = ("anthropic", "claude-sonnet-4-5"), ("openai", "gpt-6-luna")
AN_HOUR = {"cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000}}


@pytest.mark.parametrize(
    ("profile", "model", "usage", "microdollars"),
    [
        (*SONNET, claude(100, 500, 20_000, 3000), 100 * 3 + 500 * 15 + 20_000 * 0.3 + 3000 * 3.75),
        (*SONNET, claude(100, 500, 0, 3000, **AN_HOUR), 100 * 3 + 500 * 15 + 1000 * 3.75 + 2000 * 6),
        (*SONNET, claude(200_000, 10), 200_000 * 3 + 10 * 15),
        # Cached tokens count towards the tier, which then applies to all tokens.
        (*SONNET, claude(1, 10, 200_000), 6 + 10 * 22.5 + 200_000 * 0.6),
        (*SONNET, claude(10, 10, server_tool_use={"web_search_requests": 2}), 10 * 3 + 10 * 15 + 2 * 10_000),
        # Reasoning is part of the output, and is not paid twice.
        (*LUNA, responses(10_000, 2000, 8000, 1500), 2000 * 0.1 + 8000 * 0.01 + 2000 * 0.5),
        (*LUNA, responses(272_001, 100), 272_001 * 0.2 + 100 * 0.75),
    ],
)
def test_a_published_price(profile, model, usage, microdollars):
    config = provider(profile=profile, model=model)
    reply = body(config, usage)
    flavor = "responses" if profile == "openai" else "default"
    reference = genai_prices.extract_usage(reply, provider_id=profile, api_flavor=flavor)
    assert metered(config, reply)["cost_usd"] == round(microdollars / 10**6, 9)
    assert metered(config, reply)["cost_usd"] == float(reference.calc_price(genai_request_timestamp=NOON).total_price)


def test_the_service_tier_the_hour_and_the_replys_model_decide_the_price():
    luna = provider(profile="openai", model="gpt-6-luna")
    assert metered(luna, body(luna, responses(1000, 100), service_tier="flex"))["cost_usd"] == 0.000075
    azure = provider(profile="azure", base_url="https://a.openai.azure.com", model="my-deployment")
    assert metered(azure, body(azure, responses(1000, 100), model="gpt-6-luna"))["cost_usd"] == 0.00015
    deepseek = provider(profile="deepseek", model="deepseek-v4-pro")
    reply = body(deepseek, {"prompt_tokens": 10**6, "completion_tokens": 1, "prompt_cache_hit_tokens": 10**6})
    costs = [metered(deepseek, reply, NOON.replace(hour=hour))["cost_usd"] for hour in (7, 12)]
    assert costs == [0.04400396, 0.02200198]


def test_thinking_that_only_the_total_counts_is_paid_as_output():
    config = provider(profile="gemini", model="gemini-2.5-pro")
    usage = metered(config, body(config, {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1510}))
    assert (usage["output_tokens"], usage["reasoning_tokens"], usage["cost_usd"]) == (
        510,
        500,
        (1000 * 0.75 + 510 * 3.75) / 10**6,
    )


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": {"total_cost": 0.006}}, 0.006),
        ({"cost_in_usd_ticks": 12_345_000}, 0.0012345),
        *(({"cost": wrong}, None) for wrong in (-1, "0.1", True, 1e300, 1e9, None)),
    ],
)
def test_the_replys_own_cost_is_used_unless_the_profile_has_a_price(fields, cost):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cache_write_tokens": 400}}
    config = provider(base_url="http://127.0.0.1:1", model="m")
    assert metered(config, body(config, usage | fields))["cost_usd"] == cost
    config = provider(base_url="http://127.0.0.1:1", model="m", price={"input": 1, "output": 2, "cache_write": 1.25})
    assert metered(config, body(config, usage | fields))["cost_usd"] == 0.0013


@pytest.mark.parametrize(
    ("settings", "is_priced"),
    [
        ({"base_url": "https://gateway.example/v1", "model": "openai/gpt-4o"}, True),
        ({"base_url": "https://gateway.example/v1", "model": "gpt-oss-120b"}, False),
        ({"base_url": "https://api.z.ai/api/paas/v4", "model": "glm-5.2"}, True),
        ({"profile": "vllm", "model": "gpt-4o"}, False),
        ({"profile": "groq", "model": "llama-3.3-70b-versatile"}, True),
        ({"profile": "groq", "model": "no-such-model"}, False),
    ],
)
def test_an_open_model_is_priced_only_at_a_known_host(settings, is_priced):
    config = provider(**settings)
    usage = metered(config, body(config, {"prompt_tokens": 1000, "completion_tokens": 100}))
    assert (usage["cost_usd"] is not None) == is_priced


@pytest.mark.parametrize("profile", ["openai", "anthropic"])
def test_the_default_models_have_a_price(profile):
    config = provider(profile=profile)
    assert metered(config, body(config, {"input_tokens": 1000, "output_tokens": 100}))["cost_usd"] > 0


@pytest.mark.parametrize(
    ("price", "words"),
    [("{input = 1}", "price.output"), ("{input = 1, output = 1, cache_reed = 1}", "did you mean cache_read")],
)
def test_a_wrong_price_is_named(tmp_path, price, words):
    (tmp_path / "config.toml").write_text(f"[profiles.openai]\nprice = {price}\n")
    with pytest.raises(SetupError, match=words):
        load_settings({"data_dir": tmp_path}, {})
