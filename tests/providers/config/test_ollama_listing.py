"""Listing models with the `ollama` package follows the kernel's rules for keys, redirects and proxies."""

import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProfileSettings
from agentkernel_server.providers.types import ProviderError
from tests.harness import eventually

TAGS = {"models": [{"name": "seeing"}, {"name": "broken"}]}
SHOW = {"capabilities": ["vision"], "model_info": {"general.architecture": "a", "a.context_length": 5000}}


async def list_models(handler, **settings):
    async with RawTestServer(handler) as server:
        url = f"http://127.0.0.1:{server.port}/prefix?team=a"
        catalog = Catalog(ProfileSettings(protocol="ollama", base_url=url, **settings), {}, {})
        providers = Providers(catalog, max_retries=0, retry_base_ms=0, stall_seconds=60)
        try:
            models = await providers.models(catalog.resolve({}))
        finally:
            await providers.aclose()
    return [(model["id"], model["context_window_tokens"], model["supports_image"]) for model in models]


@pytest.fixture
def requests():
    return []


@pytest.fixture
def ollama(requests):
    async def answer(request):
        requests.append((request.path_qs, request.headers.get("authorization")))
        if request.method == "GET":
            return web.json_response(TAGS)
        return web.json_response(SHOW, status=200 if (await request.json())["model"] == "seeing" else 500)

    return answer


@pytest.mark.parametrize(("settings", "sent"), [({}, None), ({"api_key": "own"}, "Bearer own")])
async def test_only_the_configured_key_is_sent_and_no_proxy_is_used(ollama, requests, monkeypatch, settings, sent):
    async with RawTestServer(ollama) as proxy:
        monkeypatch.setenv("OLLAMA_API_KEY", "from-the-environment")
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        assert await list_models(ollama, **settings) == [("seeing", 5000, True), ("broken", None, None)]
        assert proxy.handler.requests_count == 0
    assert requests == [(f"/prefix/api/{name}?team=a", sent) for name in ("tags", "show", "show")]


async def test_a_redirect_is_not_followed(requests):
    async def redirect(request):
        requests.append(request.path)
        return web.Response(status=307, headers={"location": "/elsewhere"})

    with pytest.raises(ProviderError, match="redirects are not followed"):
        await list_models(redirect, api_key="own")
    assert requests == ["/prefix/api/tags"]


@pytest.mark.parametrize("body", [[], {}, {"models": "none"}])
async def test_an_answer_that_is_not_a_list_of_models_is_an_error(body):
    async def answer(request):
        return web.json_response(body)

    with pytest.raises(ProviderError, match="not a list of models"):
        await list_models(answer)


async def test_models_are_still_listed_if_the_package_cannot_be_imported(ollama, monkeypatch):
    monkeypatch.setitem(sys.modules, "agentkernel_server.providers.http.ollama_sdk", None)
    assert await list_models(ollama) == [("seeing", None, None), ("broken", None, None)]


@pytest.mark.parametrize("settings", [{}, {"context_window_tokens": 4000}])
@pytest.mark.parametrize("capabilities, sees", [(["completion"], False), (["completion", "vision"], True)])
async def test_a_model_is_asked_whether_it_takes_images_since_ollama_drops_them_silently(settings, capabilities, sees):
    async def answer(request):
        listing = {"models": [{"name": "m:latest"}]}
        return web.json_response(listing if request.method == "GET" else {"capabilities": capabilities})

    async with RawTestServer(answer) as server:
        url = f"http://127.0.0.1:{server.port}"
        catalog = Catalog(ProfileSettings(protocol="ollama", base_url=url, model="m", **settings), {}, {})
        providers = Providers(catalog, max_retries=0, retry_base_ms=0, stall_seconds=60)

        async def described():
            config = await providers.prepare(catalog.resolve({}))
            return config.discovered.image is not None and config

        try:
            assert (await eventually(described)).supports_image is sees
        finally:
            await providers.aclose()
