"""Vertex AI, Foundry and Azure OpenAI with tokens that the vendors' SDKs get from a loopback endpoint."""

import json
import socket

import pytest

from tests.harness import eventually
from tests.providers.cloud.servers import AWS_KEYS
from tests.providers.sessions import ITEM, configured_kernel, retries, tool_turn

MODELS = {
    "vertex": "claude-haiku-4-5@20251001",
    "foundry": "claude-haiku-4-5",
    "azure": "gpt-6-luna",
    "bedrock": "us.anthropic.claude-haiku-4-5-20251001-v1:0",
}
VERTEX = "/v1/projects/{}/locations/us-east5/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"
both_vendors = pytest.mark.parametrize("profile", ["vertex", "foundry"])


@pytest.fixture
def start(new_kernel, connect, signed_in):
    async def start(profile, *flags, **env):
        kernel = await new_kernel("--profile", profile, "--model", MODELS[profile], *flags, env=signed_in | env)
        return kernel, (await connect(kernel)).session()

    return start


def bearers(platform):
    return [request.headers["authorization"].removeprefix("Bearer made-up-token-") for request in platform.posts]


@pytest.mark.parametrize(
    ("profile", "env", "path"),
    [
        ("vertex", {}, VERTEX.format("own-project")),
        ("vertex", {"ANTHROPIC_VERTEX_PROJECT_ID": "billed"}, VERTEX.format("billed")),
        ("foundry", {}, "/anthropic/v1/messages"),
        ("azure", {}, "/openai/v1/responses"),
    ],
)
async def test_a_tool_turn_uses_one_token(start, platform, tokens, model, profile, env, path):
    _, session = await start(profile, **env)
    await session.register("lookup", input_schema=ITEM)
    await tool_turn(session, model)
    assert [request.path for request in platform.posts] == [path, path]
    assert {request.headers["authorization"] for request in platform.requests} == {"Bearer made-up-token-1"}
    assert (len(tokens.forms), retries(session)) == (1, [])
    assert profile == "vertex" or tokens.forms[0]["scope"] == "https://ai.azure.com/.default"


@both_vendors
async def test_a_token_is_replaced_when_it_expires_or_is_refused(start, platform, tokens, profile):
    kernel, session = await start(profile)
    tokens.lifetimes = [0]
    for _ in range(3):
        await session.send("Hello")
    assert bearers(platform) == ["1", "2", "2"]

    for number in (2, 3):
        platform.refuse(401, {"error": {"message": f"made-up-token-{number} is revoked"}})
    failure = await session.refused("session.send", message="Hello")
    assert (failure["code"], "[key] is revoked" in failure["error"]) == ("provider_auth", True)
    await session.send("Hello")
    assert bearers(platform)[3:] == ["2", "3", "4"]
    assert "made-up-token" not in kernel.log + json.dumps(await session.log())


@both_vendors
async def test_waiting_calls_share_a_lookup_that_blocks_nothing_else(start, platform, tokens, profile):
    _, first = await start(profile)
    tokens.open.clear()
    sessions = [first, *(first.client.session() for _ in range(4))]
    runs = [await session.begin("Hello") for session in sessions]
    await tokens.asked.wait()
    await first.call("run.cancel", run_id=runs[0])
    await first.end_of(runs[0])
    tokens.open.set()
    for session, run in zip(sessions[1:], runs[1:], strict=True):
        await session.end_of(run)
    assert (bearers(platform), len(tokens.forms)) == (["1"] * 4, 1)


async def test_a_lookup_that_hangs_ends_and_does_not_hold_up_the_exit(start, tokens):
    kernel, session = await start("vertex", "--provider-stall-seconds", 1)
    tokens.open.clear()
    failure = await session.refused("session.send", message="Hello")
    assert "Google Cloud credentials, whose source does not answer (none came in 1 s)" in failure["error"]
    assert len(retries(session)) == 1
    assert await kernel.stop() == 0


@pytest.mark.parametrize(
    ("profile", "code", "fix"), [("vertex", "invalid_grant", "gcloud auth"), ("foundry", "AADSTS700024", "az login")]
)
async def test_a_refused_login_shows_only_its_code(start, platform, tokens, profile, code, fix):
    kernel, session = await start(profile)
    tokens.error = {"error": "invalid_grant", "error_description": "AADSTS700024: made-up-assertion has expired"}
    failure = await session.refused("session.send", message="Hello")
    assert (failure["code"], code in failure["error"], fix in failure["error"]) == ("provider_auth", True, True)
    assert "made-up-assertion" not in failure["error"] + kernel.log
    assert platform.requests == []

    tokens.error = None
    await session.call("session.retry")
    assert len(platform.requests) == 1


# azure-identity waits for seconds between its own retries.
@pytest.mark.parametrize("profile", ["vertex", pytest.param("foundry", marks=pytest.mark.slow)])
async def test_a_token_endpoint_that_is_down_is_not_taken_for_a_bad_login(start, tmp_path, profile):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down, account = f"https://127.0.0.1:{unused.getsockname()[1]}", tmp_path / "account.json"
        account.write_text(json.dumps(json.loads(account.read_text()) | {"token_uri": down}))
        _, session = await start(profile, "--provider-max-retries", 0, AZURE_AUTHORITY_HOST=down)
        failure = await session.refused("session.send", message="Hello")
    assert (failure["code"], "whose source does not answer" in failure["error"]) == ("provider_error", True)


async def test_a_machine_with_no_credentials_is_told_how_to_sign_in(new_kernel, connect, platform):
    addresses = dict.fromkeys(("ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"), platform.url)
    client = await connect(await new_kernel(env=addresses | {"CLOUD_ML_REGION": "global"}))
    for profile, code, fix in [
        ("vertex", "provider_auth", "GOOGLE_APPLICATION_CREDENTIALS"),
        ("foundry", "provider_auth", "az login"),
        ("bedrock", "provider_not_configured", "AWS_REGION"),
    ]:
        session = client.session()
        await session.call("provider.update", profile=profile, model=MODELS[profile])
        failure = await session.refused("session.send", message="Hello")
        assert (failure["code"], fix in failure["error"]) == (code, True)
    assert platform.requests == []


async def test_a_missing_extra_is_named_and_a_key_needs_none(start, platform, tmp_path):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/sitecustomize.py").write_text(
        "import sys\nsys.modules.update(dict.fromkeys(('botocore', 'google.auth', 'azure')))"
    )
    env = {"PYTHONPATH": str(tmp_path / "hidden"), "AWS_REGION": "us-east-1"}
    _, session = await start("vertex", ANTHROPIC_BEDROCK_BASE_URL=platform.url, **env)
    for profile, extra in [("vertex", "vertex"), ("bedrock", "bedrock"), ("azure", "azure"), ("foundry", "azure")]:
        session = session.client.session()
        await session.call("provider.update", profile=profile, model=MODELS[profile])
        failure = await session.refused("session.send", message="Hello")
        assert (failure["code"], f"'.[{extra}]'" in failure["error"]) == ("provider_not_configured", True)
    await session.call("provider.update", api_key="made-up-key")
    await session.send("Hello")
    assert [request.headers["x-api-key"] for request in platform.requests] == ["made-up-key"]


async def test_the_window_is_known_with_no_list_of_models(start, platform, tokens):
    _, session = await start("vertex", AWS_REGION="us-east-1", ANTHROPIC_BEDROCK_BASE_URL=platform.url)

    async def window():
        size = (await session.call("provider.get"))["provider"]["context_window_tokens"]
        return size != 128_000 and size

    for profile in ("vertex", "bedrock", "foundry"):
        await session.call("provider.update", profile=profile, model=MODELS[profile])
        assert await eventually(window) == 200_000
    assert (platform.requests, tokens.forms) == ([], [])


async def test_no_credentials_are_looked_for_or_sent_to_an_address_that_a_session_chose(
    new_kernel, connect, signed_in, platform, tokens, model, tmp_path
):
    config = f'[profiles.bedrock]\nbase_url = "{platform.url}/operators"\nregion = "us-east-1"'
    env = signed_in | AWS_KEYS | {"ANTHROPIC_VERTEX_PROJECT_ID": "billed"}
    env |= dict.fromkeys(("ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"), model.url)
    env["AZURE_OPENAI_ENDPOINT"] = model.url
    client = await connect(await configured_kernel(new_kernel, tmp_path, config, env=env, model=model))
    await client.session().send("Hello")
    for profile, name in MODELS.items():
        session = client.session()
        await session.call("provider.update", profile=profile, model=name, base_url=platform.url)
        platform.refuse(401, {"message": "Who are you?"})
        failure = await session.refused("session.send", message="Hello")
        assert (failure["code"], "was sent no credentials" in failure["error"]) == ("provider_auth", True)
    assert len(platform.posts) == 4
    names = {name for request in platform.requests for name in request.headers}
    assert (names & {"authorization", "x-amz-security-token", "x-api-key", "api-key"}, tokens.forms) == (set(), [])
