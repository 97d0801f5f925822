"""The `provider.*` commands, and where keys go."""

import asyncio
import json

import pytest

from agentkernel_server.testing import Failure, FakeModel
from tests.harness import APIS, eventually
from tests.providers.sessions import configured_kernel

KEY = "sk-never-shown-0123456789"


@pytest.mark.parametrize("api", APIS)
async def test_a_key_reaches_its_provider_and_nothing_else(kernel, client, session, model, api):
    await session.use(model, api, api_key=KEY)
    model.api_key = KEY
    shown = (await session.call("provider.get"))["provider"]
    assert (await session.call("provider.update", **shown))["provider"] == shown
    model.script(Failure(500, f"Trouble with {KEY}"), Failure(401, f"Incorrect key: {KEY}."))
    failure = await session.refused("session.send", message="Hello")

    assert "Incorrect key: [key]" in failure["error"]
    assert shown["api_key"] == "********"
    files = "".join(path.read_text() for path in kernel.folder(session.id).iterdir())
    assert KEY not in json.dumps(client.frames) + files + kernel.log


async def test_a_key_follows_neither_a_new_base_url_nor_a_redirect(session, model):
    async with FakeModel() as other:
        model.script(Failure(307, headers={"location": f"{other.url}/v1/chat/completions"}))
        assert "redirects are not followed" in (await session.refused("session.send", message="Hello"))["error"]
        assert other.requests == []
        await session.call("provider.update", base_url=other.url, api_key="********")
        await session.send("Hello")
    assert "authorization" not in other.requests[0].headers


async def test_the_vendors_variables_never_reach_a_custom_host(new_kernel, connect, model):
    names = ["OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY"]
    env = dict.fromkeys(names, KEY) | {"ANTHROPIC_CUSTOM_HEADERS": f"x-team: {KEY}"}
    session = (await connect(await new_kernel(model=model, env=env))).session()
    for api in APIS:
        await session.call("provider.update", protocol=api)
        await session.send("Hello")
    for profile in ("openai", "anthropic"):
        await session.call("provider.update", profile=profile, base_url=model.url, context_window_tokens=9000)
        await session.send("Hello")
    assert len(model.requests) == 6
    assert KEY not in str([dict(request.headers) for request in model.requests])


async def test_updates_merge_and_a_reset_drops_them(session, model):
    await session.call("provider.update", temperature=0.5)
    provider = (await session.call("provider.update", protocol="anthropic", model="", max_tokens=0))["provider"]
    expected = {
        "protocol": "claude",
        "base_url": model.url,
        "model": "scripted",
        "temperature": 0.5,
        "max_tokens": None,
    }
    assert {name: provider[name] for name in expected} == expected

    await session.call("provider.update", reset=True)
    assert (await session.call("provider.get"))["is_override"] is False
    assert (await session.refused("session.send", message="Hello"))["code"] == "provider_not_configured"


@pytest.mark.parametrize(
    ("update", "code", "words"),
    [
        ({"protocol": "grpc"}, "invalid_request", "protocol"),
        ({"base_url": "file:///etc"}, "invalid_request", "http or https"),
        ({"base_url": f"http://user:{KEY}@127.0.0.1"}, "invalid_request", "no user name"),
        ({"api_key": f"{KEY}\r\nx: y"}, "invalid_request", "printable ASCII"),
        ({"extra_body": {"stream": False}}, "invalid_request", "'stream'"),
        ({"profile": "nowhere"}, "not_found", "no profile 'nowhere'"),
        ({"fallbacks": ["nowhere"]}, "not_found", "no profile 'nowhere'"),
    ],
)
async def test_a_bad_update_is_refused_and_changes_nothing(session, update, code, words):
    before = await session.call("provider.get")
    failure = await session.refused("provider.update", model="other", **update)
    assert (failure["code"], words in failure["error"], KEY in failure["error"]) == (code, True, False)
    assert await session.call("provider.get") == before


@pytest.mark.parametrize("api", ["openai", "claude", "ollama"])
async def test_a_provider_lists_its_models(session, model, api):
    model.context_window = 5000
    await session.use(model, api)
    listing = await session.call("provider.models")
    assert [(each["id"], each["context_window_tokens"]) for each in listing["models"]] == [("fake-model", 5000)]
    assert {"openai", "gemini", "clarifai"} <= {profile["name"] for profile in listing["profiles"]}


async def test_with_no_provider_the_profiles_are_still_listed(client):
    listing = await client.call("provider.models")
    assert (listing["models"], bool(listing["profiles"])) == ([], True)
    assert "No model provider is configured" in listing["models_error"]


async def test_the_window_is_the_new_models_unless_it_is_set_again(session, model):
    model.context_window = 5000
    await session.use(model, context_window_tokens=7000, api_key=session.id)
    assert (await session.call("session.get"))["window_tokens"] == 7000
    await session.call("provider.update", model="fake-model")
    await session.send("Hello")

    async def is_discovered():  # A run waits only a moment for the list of models.
        return (await session.call("session.get"))["window_tokens"] == 5000

    await eventually(is_discovered)
    await session.call("provider.update", context_window_tokens=6000)
    assert (await session.call("session.get"))["window_tokens"] == 6000


async def test_a_server_that_never_answers_a_get_is_asked_once_and_holds_up_no_run(session):
    methods, writers = [], []

    async def answer_only_posts(reader, writer):
        writers.append(writer)
        methods.append((await reader.readuntil(b"\r\n\r\n")).split()[0])
        if methods[-1] == b"POST":
            body = b'{"choices": [{"message": {"content": "Hi"}}]}'
            writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))

    async with await asyncio.start_server(answer_only_posts, "127.0.0.1", 0) as server:
        await session.call(
            "provider.update", base_url=f"127.0.0.1:{server.sockets[0].getsockname()[1]}", model=session.id
        )
        for message in ("One", "Two"):
            assert (await session.send(message))["content"] == "Hi"
        for writer in writers:
            writer.transport.abort()
    assert sorted(methods) == [b"GET", b"POST", b"POST"]


async def test_a_profile_brings_its_key_and_headers_and_may_be_removed(new_kernel, connect, model, tmp_path):
    config = f"""
        [profiles.azure]
        base_url = "{model.url}"
        model = "deployment"
        context_window_tokens = 9000
        headers = {{ X-Team = "shop" }}
    """
    kernel = await configured_kernel(new_kernel, tmp_path, config, env={"AZURE_OPENAI_API_KEY": KEY})
    session = (await connect(kernel)).session()
    await session.call("provider.update", profile="azure")
    await session.send("Hello")
    request = model.requests[0]
    assert request.path == "/openai/v1/responses"
    assert (request.headers["api-key"], request.headers["x-team"]) == (KEY, "shop")

    (kernel.data_dir / "config.toml").write_text("")
    await kernel.crash_and_restart()
    failure = await (await connect(kernel)).refused("session.send", session.id, message="Hello")
    assert (failure["code"], "has no address" in failure["error"]) == ("provider_not_configured", True)
