"""What a fallback says is about that fallback, and never about the session's own model."""

import pytest

from agentkernel_server.testing import Failure, FakeModel, Gate, Reply
from tests.providers.sessions import configured_kernel, retries

TOO_LONG = Failure(400, "prompt is too long")
REFUSALS = [TOO_LONG, Failure(401), Failure(404, "No such model"), Failure(400, "image input is not supported")]


@pytest.fixture
async def spare():
    async with FakeModel() as spare:
        yield spare


@pytest.fixture
async def session(new_kernel, connect, model, spare, tmp_path):
    config = f"""
        [profiles.small]
        base_url = "{spare.url}"
        model = "small"
        [profiles.large]
        base_url = "{spare.url}"
        model = "large"
        [profiles.other_route]
        base_url = "{model.url}/other/v1"
        model = "scripted"
    """
    kernel = await configured_kernel(new_kernel, tmp_path, config, "--provider-max-retries", 0)
    return await (await connect(kernel)).session().use(model, fallbacks=["small", "large"])


async def test_the_next_fallback_is_asked_whatever_a_fallback_refuses(session, model, spare):
    model.respond_with(lambda request: Failure(500))
    for refusal in REFUSALS:
        spare.script(refusal, "From the large one")
        assert (await session.send("Hello"))["content"] == "From the large one"
    assert [retry["model"] for retry in retries(session)] == ["small", "large"] * len(REFUSALS)


async def test_when_all_fail_the_run_has_the_error_of_its_own_model_and_names_the_others(session, model, spare):
    model.respond_with(lambda request: Failure(500, "Out of cheese"))
    for refusal in REFUSALS:
        spare.script(Failure(402), refusal)
        failure = await session.refused("session.send", message="Hello")
        assert (failure["code"], failure["retryable"]) == ("provider_error", True)
        assert failure["error"].startswith(f"The provider at {model.url} failed (HTTP 500: Out of cheese)")
        assert all(words in failure["error"] for words in ("'small'", "HTTP 402", "'large'", f"HTTP {refusal.status}"))
    assert session.events("context.overflow") == []


async def test_a_fallbacks_token_count_does_not_correct_the_estimate(session, model, spare):
    model.script(Reply("One", input_tokens=500), Failure(500))
    spare.script(Reply("Two", input_tokens=90_000))
    await session.send("Hello")
    await session.send("Again")
    assert 500 < (await session.call("session.get"))["estimated_tokens"] < 600


async def test_the_token_count_of_a_model_that_was_replaced_in_mid_call_is_not_kept(session, model):
    model.script(Reply(["One", gate := Gate()], input_tokens=90_000))
    run_id = await session.begin("Hello")
    await gate.reached()
    await session.call("provider.update", model="another")
    gate.open()
    await session.end_of(run_id)
    assert (await session.call("session.get"))["estimated_tokens"] < 500


async def test_a_field_that_a_fallback_on_the_same_host_refuses_still_goes_to_the_first_provider(session, model):
    await session.call("provider.update", fallbacks=["other_route"])
    model.script(Failure(500), Failure(400, "Unknown field stream_options"))
    await session.send("One")
    await session.send("Two")
    sent = [("/other/" in request.path, "stream_options" in request.body) for request in model.requests]
    assert sent == [(False, True), (True, True), (True, False), (False, True)]
