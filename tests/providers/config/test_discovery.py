"""The size and the capabilities of a model, as its provider reports them."""

import contextlib
import json

import pytest
from aiohttp import web

from agentkernel_server.model.messages import Message
from agentkernel_server.providers import preview
from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProfileSettings
from agentkernel_server.providers.types import Attempt, ModelRequest
from tests.harness import eventually

HELLO = ModelRequest("", [Message("user", [{"type": "text", "text": "Hello"}])])


def supported(**names):
    return {name: {"supported": value} for name, value in names.items()}


@contextlib.asynccontextmanager
async def discovered(routes, **settings):
    """Serves a body for each path, and yields the client and the provider once its window is known."""

    async def describe(request):
        return web.json_response(routes.get(request.raw_path.partition("?")[0], {}))

    runner = web.ServerRunner(web.Server(describe))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    catalog = Catalog(ProfileSettings(base_url=url, api_key="key", **settings), {}, {})
    providers = Providers(catalog, max_retries=0, retry_base_ms=0, stall_seconds=60)

    async def prepared():
        config = await providers.prepare(catalog.profile("default"))
        return config.discovered.window and config

    try:
        yield providers, await eventually(prepared)
    finally:
        await providers.aclose()
        await runner.cleanup()


@pytest.mark.parametrize(
    ("name", "path", "capabilities", "sent"),
    [
        (
            "claude-next",
            "claude-next",
            {"thinking": {"types": supported(adaptive=False, enabled=True)}},
            {"thinking": {"type": "enabled", "budget_tokens": 24_576}, "max_tokens": 32_000},
        ),
        (
            "../odd name?",
            "..%2Fodd%20name%3F",
            {"effort": {"supported": True, **supported(low=True, medium=True, high=False, xhigh=False)}},
            {"output_config": {"effort": "medium"}},
        ),
    ],
)
async def test_an_alias_that_anthropic_does_not_list_is_looked_up(name, path, capabilities, sent):
    dated = {"id": "claude-next-20270101", "max_input_tokens": 200_000, "max_tokens": 64_000}
    routes = {"/v1/models": {"data": [dated]}, f"/v1/models/{path}": dated | {"capabilities": capabilities}}
    async with discovered(routes, profile="anthropic", model=name, thinking="xhigh") as (_, config):
        assert config.context_window_tokens == 200_000
        assert json.loads(await preview.body(Attempt(config), HELLO)).items() >= sent.items()


@pytest.mark.parametrize(
    ("settings", "listed", "tokens"),
    [
        ({"profile": "openai", "model": "gpt-5"}, {}, 272_000),
        ({"profile": "openai", "model": "gpt-6-luna"}, {}, 922_000),
        ({"profile": "openai", "model": "gpt-4o", "max_tokens": 8000}, {}, 120_000),
        ({"model": "openai/gpt-5"}, {"context_length": 400_000}, 272_000),
        ({"model": "m", "max_tokens": 1000}, {"max_model_len": 8000}, 7000),
        ({"model": "m", "max_tokens": 9000}, {"max_model_len": 8000}, 4000),
        ({"model": "m", "max_tokens": 1000}, {"max_input_tokens": 8000}, 8000),
    ],
)
async def test_a_window_that_includes_output_counts_only_the_room_for_input(settings, listed, tokens):
    routes = {"/v1/models": {"data": [{"id": settings["model"], **listed}]}}
    async with discovered(routes, **settings) as (_, config):
        assert config.context_window_tokens == tokens
