"""The vendors' SDKs and published context windows, with the scripted model in place of the vendor's server."""

import asyncio
from dataclasses import replace

import pytest

from agentkernel_protocol.payloads.providers import ProviderUpdate
from agentkernel_server.model.messages import Message
from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProfileSettings
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.testing import Failure, FakeModel, Gate, Reply
from tests.harness import eventually
from tests.providers.streams import Sink

ASKED = ModelRequest("", [Message("user", [{"type": "text", "text": "Hello"}])])


@pytest.fixture
async def vendor_server():
    """The model, a client, and a function that returns a vendor's profile at the model's address."""
    catalog = Catalog(ProfileSettings(), {}, {"OPENAI_API_KEY": "vendor-key", "ANTHROPIC_API_KEY": "vendor-key"})
    providers = Providers(catalog, max_retries=1, retry_base_ms=0, stall_seconds=60)

    def moved(name):
        config = catalog.profile(name)
        return replace(config, base_url=model.url, quirks=replace(config.quirks, base_url=model.url))

    async with FakeModel(api_key="vendor-key") as model:
        yield model, providers, moved
        await providers.aclose()
    assert model.violations == []


@pytest.mark.parametrize(
    ("vendor", "variable", "value", "header"),
    [
        ("openai", "OPENAI_ORG_ID", "team", "openai-organization"),
        ("anthropic", "ANTHROPIC_CUSTOM_HEADERS", "x-team: team", "x-team"),
    ],
)
async def test_the_vendors_sdk_makes_the_request_with_its_own_settings(
    vendor_server, monkeypatch, vendor, variable, value, header
):
    model, providers, moved = vendor_server
    monkeypatch.setenv(variable, value)
    gate, sink = Gate(), Sink()
    model.script(Failure(503), "Hello there", Reply(["Hel", gate]))

    reply = await providers.call(moved(vendor), ASKED, sink)
    held = asyncio.create_task(providers.call(moved(vendor), ASKED, Sink()))
    await gate.reached()
    held.cancel()
    await model.requests[2].disconnected()

    assert (reply.content, len(sink.retries)) == ([{"type": "text", "text": "Hello there"}], 1)
    assert model.requests[0].headers[header] == "team"
    assert model.requests[0].headers["content-type"] == "application/json"


@pytest.mark.parametrize("key_from", ["environment", "config", "update"])
@pytest.mark.parametrize(
    ("vendor", "headers", "expected"),
    [
        ("anthropic", {}, {"anthropic-version": "2023-06-01"}),
        ("anthropic", {"Anthropic-Version": "2030-01-01"}, {"anthropic-version": "2030-01-01"}),
        ("anthropic", {"X-API-Key": "other", "User-Agent": "shop"}, {"x-api-key": "other", "user-agent": "shop"}),
        ("openai", {"AUTHORIZATION": "Bearer other"}, {"authorization": "Bearer other"}),
        ("openai", {"Content-Type": "application/json", "X-Team": "a", "x-team": "b"}, {"x-team": "b"}),
    ],
)
async def test_each_header_is_sent_once_with_one_value_whichever_way_the_key_came(
    model, monkeypatch, vendor, headers, expected, key_from
):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "Anthropic-Version: 2026-10-21")
    settings = ProfileSettings(profile=vendor, headers=headers, api_key="vendor-key" if key_from == "config" else None)
    catalog = Catalog(settings, {}, {f"{vendor.upper()}_API_KEY": "vendor-key"} if key_from == "environment" else {})
    config = catalog.resolve(catalog.merge({}, ProviderUpdate(api_key="vendor-key" if key_from == "update" else None)))
    config = replace(config, base_url=model.url, quirks=replace(config.quirks, base_url=model.url))
    providers = Providers(catalog, max_retries=0, retry_base_ms=0, stall_seconds=60)
    await providers.call(config, ASKED, Sink())
    await providers.aclose()

    sent = [(name.lower(), value) for name, value in model.requests[0].headers.items()]
    assert config.goes_through_sdk is (key_from == "environment")
    assert len(sent) == len(dict(sent))
    # Anthropic's SDK sends the key as a bearer token, and the kernel sends it in x-api-key.
    assert headers or sum(value.endswith("vendor-key") for _, value in sent) == 1
    assert dict(sent).items() >= (expected | {"content-type": "application/json"}).items()


async def test_a_window_that_the_vendor_does_not_list_comes_from_genai_prices(vendor_server):
    _, providers, moved = vendor_server
    config = replace(moved("openai"), model="gpt-4.1")

    async def is_discovered():
        return (await providers.prepare(config)).discovered.window

    await eventually(is_discovered)
    prepared = await providers.prepare(config)
    assert prepared.context_window_tokens >= 1_000_000
