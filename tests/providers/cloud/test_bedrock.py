import json
import sys

import pytest

from agentkernel_server.testing import Reply
from tests.providers.cloud.servers import (
    ACCESS_KEY,
    AWS_KEYS,
    SECRET_KEY,
    SESSION_TOKEN,
    exception,
    frame,
    framed,
)
from tests.providers.sessions import ITEM, configured_kernel, retries, streamed, tool_turn, warnings
from tests.providers.streams import claude, text_block

HAIKU = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-opus-4-8"
HALF = framed(claude(*text_block(0, "Half")))[:3]


@pytest.fixture
def bedrock(new_kernel, connect, platform):
    """Starts a kernel whose default provider is Bedrock, and returns the kernel and a session."""

    async def start(*flags, env=AWS_KEYS):
        env = {"AWS_REGION": "eu-west-1", "ANTHROPIC_BEDROCK_BASE_URL": platform.url} | env
        kernel = await new_kernel("--profile", "bedrock", "--model", HAIKU, *flags, env=env)
        return kernel, (await connect(kernel)).session()

    return start


async def test_a_tool_turn_with_thinking_is_signed_and_streamed(bedrock, platform, model):
    _, session = await bedrock()
    await session.call("provider.update", thinking=True)
    await session.register("lookup", input_schema=ITEM)
    await tool_turn(session, model, thinking="Let me look.")

    assert (streamed(session, "thinking"), streamed(session), retries(session)) == ("Let me look.", "Stocked.", [])
    assert [request.path for request in platform.requests] == [f"/model/{HAIKU}/invoke-with-response-stream"] * 2
    for request in platform.requests:
        assert request.signer(SECRET_KEY) == (ACCESS_KEY, "eu-west-1", "bedrock")
        assert request.headers["x-amz-security-token"] == SESSION_TOKEN
        assert request.body["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}
    assert "has no list of models" in (await session.call("provider.models"))["models_error"]


async def test_a_models_rules_apply_and_what_only_bedrock_refuses_is_left_out(bedrock, platform, model):
    _, session = await bedrock()
    await session.call("provider.update", model="global.anthropic.claude-sonnet-5-6", thinking=False, temperature=0.2)
    await session.register("lookup", input_schema=ITEM)
    await tool_turn(session, model, tool_choice="required")
    assert {warning["parameter"] for warning in warnings(session)} == {"thinking", "temperature", "tool_choice"}
    assert (model.refusals, len(platform.requests)) == ([], 2)

    other = session.client.session()
    platform.refuse(400, {"message": "output_config.format: Extra inputs are not permitted"})
    model.script('{"item": "nails"}')
    assert (await other.send("Which item?", output_schema=ITEM))["output"] == {"item": "nails"}
    assert ["output_config" in request.body for request in platform.requests[2:]] == [True, False]


async def test_an_arn_is_one_segment_of_the_path_and_a_large_body_is_signed(bedrock, platform, model):
    _, session = await bedrock()
    await session.call("provider.update", model=ARN, context_window_tokens=1_000_000)
    model.script(Reply("Grüße\naus Köln"))
    assert (await session.send("nail " * 120_000))["content"] == "Grüße\naus Köln"
    (request,) = platform.requests
    assert request.path == f"/model/{ARN.replace('/', '%2F')}/invoke-with-response-stream"
    assert request.signer(SECRET_KEY)[0] == ACCESS_KEY


async def test_an_api_key_is_a_bearer_token_and_betas_go_in_the_body(new_kernel, connect, platform, tmp_path):
    config = f"""
        profile = "bedrock"
        [profiles.bedrock]
        base_url = "{platform.url}"
        model = "{HAIKU}"
        headers = {{ Anthropic-Beta = "first-beta, second-beta" }}
    """
    env = AWS_KEYS | {"AWS_BEARER_TOKEN_BEDROCK": "made-up-api-key"}
    await (await connect(await configured_kernel(new_kernel, tmp_path, config, env=env))).session().send("Hello")
    (request,) = platform.requests
    assert request.headers["authorization"] == "Bearer made-up-api-key"
    assert not request.headers.keys() & {"x-amz-security-token", "x-api-key", "anthropic-version"}
    assert request.body["anthropic_beta"] == ["first-beta", "second-beta"]


async def test_errors_inside_the_stream_and_damaged_streams_are_noticed(bedrock, platform, model):
    _, session = await bedrock()
    whole = b"".join(framed(claude(*text_block(0, "Half"))))
    for frames, sentence in [
        ([*HALF, exception("throttlingException", "Too many tokens, please wait.")], "is limiting the rate"),
        ([*HALF, exception("modelStreamErrorException", "Try your request again.")], "Try your request again"),
        ([frame({":message-type": "error", ":error-code": "InternalError", ":error-message": "Oops"}, b"")], "Oops"),
        (HALF, "ended before the reply did"),
        ([*HALF, HALF[-1][:40]], "ended before the reply did"),
        ([whole.replace(b"abcdef", b"abcdeg", 1)], "damaged frame"),
        ([frame({":message-type": "event", ":event-type": "chunk"}, b'{"bytes": "?"}')], "damaged frame"),
    ]:
        platform.answer(*frames)
        model.script("Whole")
        assert (await session.send("Hello"))["content"] == "Whole"
        assert sentence in json.dumps(retries(session)[-1])
    assert len(retries(session)) == 7

    for message, code in [("Malformed input request", "provider_error"), ("Input is too long.", "context_overflow")]:
        other = session.client.session()
        platform.answer(exception("validationException", message))
        failure = await other.refused("session.send", message="Hello")
        assert (failure["code"], message[:-1] in failure["error"], retries(other)) == (code, True, [])


async def test_a_refusal_says_what_to_check_and_shows_no_credentials(bedrock, platform):
    kernel, session = await bedrock()
    platform.refuse(403, {"Message": f"{ACCESS_KEY} may not invoke this model. Sent: {SESSION_TOKEN}"})
    failure = await session.refused("session.send", message="Hello")
    assert (failure["code"], len(platform.requests)) == ("provider_auth", 1)
    assert "refused the AWS credentials (HTTP 403: [key] may not invoke this model. Sent: [key])" in failure["error"]
    assert "bedrock:InvokeModelWithResponseStream" in failure["error"]
    assert SESSION_TOKEN not in kernel.log


async def test_credentials_that_appear_or_are_replaced_are_used_without_a_restart(bedrock, platform, tmp_path):
    file = tmp_path / "credentials"
    _, session = await bedrock(env={"AWS_SHARED_CREDENTIALS_FILE": str(file)})
    failure = await session.refused("session.send", message="Hello")
    assert (failure["code"], "aws sso login" in failure["error"], platform.requests) == ("provider_auth", True, [])

    file.write_text("[default]\naws_access_key_id = FIRST\naws_secret_access_key = first-secret")
    await session.send("Hello")
    file.write_text("[default]\naws_access_key_id = SECOND\naws_secret_access_key = second-secret")
    platform.refuse(403, {"message": "The security token included in the request is expired"})
    await session.send("Hello")
    secrets = ["first-secret", "first-secret", "second-secret"]
    signers = [request.signer(secret)[0] for request, secret in zip(platform.requests, secrets, strict=True)]
    assert signers == ["FIRST", "FIRST", "SECOND"]


async def test_credentials_are_refreshed_before_they_expire(bedrock, platform, tmp_path):
    (tmp_path / "issue.py").write_text(
        f"""
import datetime, json, pathlib
count = pathlib.Path({str(tmp_path / "count")!r})
number = len(count.read_text()) + 1 if count.exists() else 1
count.write_text("x" * number)
end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=1 if number == 1 else 60)
keys = {{"AccessKeyId": f"KEY{{number}}", "SecretAccessKey": "secret", "SessionToken": "token"}}
print(json.dumps({{"Version": 1, "Expiration": end.isoformat(), **keys}}))
"""
    )
    (tmp_path / "config").write_text(f"[profile work]\ncredential_process = {sys.executable} {tmp_path / 'issue.py'}")
    _, session = await bedrock(env={"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_PROFILE": "work"})
    await session.send("One")
    await session.send("Two")
    assert [request.signer("secret")[0] for request in platform.requests] == ["KEY2", "KEY2"]
