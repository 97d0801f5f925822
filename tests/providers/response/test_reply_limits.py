"""A reply that goes on past what was asked for is stopped, and a valid reply never is."""

import pytest

from agentkernel_server.model.messages import Message, ToolSpec
from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProfileSettings, ProviderConfig
from agentkernel_server.providers.types import ModelRequest, ProviderError
from agentkernel_server.testing import Call, Raw, Reply
from tests.harness import APIS
from tests.providers import endless, streams
from tests.providers.sessions import ITEM, retries, streamed

KIB, MIB = 1 << 10, 1 << 20
REQUEST = ModelRequest("", [Message("user", [{"type": "text", "text": "Go"}])], [ToolSpec("pay", "Pays.", ITEM)])


@pytest.fixture
async def call_model():
    """Calls a provider from this process, with no kernel."""
    providers = Providers(Catalog(ProfileSettings(), {}, {}), max_retries=3, retry_base_ms=1, stall_seconds=60)

    async def call(url, api, sink=None, **settings):
        config = ProviderConfig(protocol=api, base_url=url, model="m", **settings)
        return await providers.call(config, REQUEST, sink or streams.Sink())

    yield call
    await providers.aclose()


def characters(sink):
    return sum(len(delta) for _, delta in sink.deltas)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("body", "max_characters", "max_sent"),
    [
        ("words", 20 * KIB, 16 * MIB),
        ("letters", 20 * KIB, 16 * MIB),
        ("spaces", MIB, 16 * MIB),
        ("large deltas", 128 * KIB, 16 * MIB),
        ("chinese", 128 * KIB, 16 * MIB),
        ("thinking", MIB, 16 * MIB),
        ("text and thinking in turn", 40 * KIB, 16 * MIB),
        ("arguments", 20 * KIB, 16 * MIB),
        ("tagged call", 0, 16 * MIB),
        ("calls", 20 * KIB, 16 * MIB),
        ("signatures", KIB, 24 * MIB),
        ("empty events", 0, 48 * MIB),
        ("comments", 0, 48 * MIB),
        ("one line", 0, 24 * MIB),
        ("one document", 0, 24 * MIB),
    ],
)
async def test_an_endless_reply_is_stopped_and_not_asked_for_again(call_model, api, body, max_characters, max_sent):
    """`max_sent` includes what the sockets' buffers hold."""
    sink, tools_mode = streams.Sink(), "text_match" if body == "tagged call" else "standard"
    async with endless.Server(lambda: endless.BODIES[body](api), max_sent) as server:
        with pytest.raises(ProviderError, match="too long") as caught:
            await call_model(server.url, api, sink, max_tokens=1000, tools_mode=tools_mode)
    assert (caught.value.code, caught.value.retryable, server.requests) == ("provider_error", False, 1)
    assert characters(sink) <= max_characters


@pytest.mark.parametrize("body", ["large deltas", "arguments", "calls", "text and thinking in turn"])
async def test_with_no_max_tokens_a_reply_is_stopped_at_what_a_model_can_write(call_model, body):
    sink = streams.Sink()
    async with endless.Server(lambda: endless.BODIES[body]("openai"), 32 * MIB) as server:
        with pytest.raises(ProviderError, match="too long"):
            await call_model(server.url, "openai", sink)
    assert characters(sink) <= 8 * MIB


async def test_an_endless_error_body_is_not_read_to_its_end(call_model):
    async with endless.Server(lambda: endless.BODIES["one line"]("openai"), 64 * MIB, status=400) as server:
        with pytest.raises(ProviderError, match="HTTP 400"):
            await call_model(server.url, "openai")
    assert server.sent < 16 * MIB


@pytest.mark.parametrize("api", APIS)
async def test_one_huge_delta_is_refused_before_any_client_gets_it(call_model, model, api):
    sink = streams.Sink()
    model.script(Reply(["word " * 100_000]))
    with pytest.raises(ProviderError, match="max_tokens of 1000"):
        await call_model(model.url, api, sink, max_tokens=1000)
    assert sink.deltas == []


HONEST = {
    "whitespace runs": Reply(["a", *[" " * 256] * 1999]),
    "rules": Reply(["-" * 128] * 2000),
    "long words": Reply([".translatesAutoresizingMaskIntoConstraints"] * 2000),
    "chinese": Reply(["中华人民共和国"] * 2000),
    "letter by letter": Reply(list("answer " * 2000)),
    "thinking that is not counted": Reply("Yes.", thinking=["hmm " * 1000] * 128),
    "many calls": Reply(calls=[Call("pay", {"item": "nails"})] * 200),
}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("name", HONEST)
async def test_a_valid_reply_of_max_tokens_is_whole(call_model, model, api, name):
    model.script(scripted := HONEST[name])
    reply = await call_model(model.url, api, sink := streams.Sink(), max_tokens=2000)
    assert (sink.joined("text"), sink.joined("thinking")) == ("".join(scripted.text), "".join(scripted.thinking))
    assert sum(block["type"] == "tool_use" for block in reply.content) == len(scripted.calls)


@pytest.mark.parametrize(
    ("api", "ending"),
    [("openai", streams.chat("Hi")), ("openai_responses", streams.responses()), ("claude", streams.claude())],
    ids=lambda value: value[:16],
)
async def test_signatures_and_encrypted_reasoning_do_not_count_as_tokens(call_model, model, api, ending):
    model.script(Raw(endless.signature(api, 0, "s" * 2 * MIB) + endless.text(api, "Hi") + ending))
    reply = await call_model(model.url, api, max_tokens=16)
    assert "s" * 2 * MIB in str([reply.content, reply.replay])


@pytest.mark.parametrize(
    ("api", "field"),
    [
        ("openai", lambda value: {"max_tokens": value}),
        ("openai", lambda value: {"max_tokens": None, "max_completion_tokens": value}),
        ("openai_responses", lambda value: {"max_output_tokens": value}),
        ("claude", lambda value: {"max_tokens": value}),
        ("ollama", lambda value: {"options": {"num_predict": value}}),
    ],
)
async def test_the_limit_is_the_one_that_extra_body_sets(call_model, model, api, field):
    model.respond_with(lambda request: Reply(["word " * 5000]))
    assert (await call_model(model.url, api, max_tokens=16, extra_body=field(5000))).stop_reason == "end_turn"
    with pytest.raises(ProviderError, match="max_tokens of 16"):
        await call_model(model.url, api, max_tokens=5000, extra_body=field(16))


@pytest.mark.parametrize(
    "settings",
    [
        {"max_tokens": 10, "extra_body": {"max_tokens": None}},
        {"max_tokens": 10, "extra_body": {"max_tokens": -1}},
        {"max_tokens": 10, "extra_body": {"n_predict": 5000}},
        {"extra_body": {"reasoning": {"max_tokens": 10}}},
        {"extra_body": {"max_output_tokens": 10}},
    ],
)
async def test_a_limit_that_the_server_would_not_apply_stops_nothing(call_model, settings):
    async with endless.Server(lambda: [streams.chat("word " * 5000)], MIB) as server:
        assert (await call_model(server.url, "openai", **settings)).stop_reason == "end_turn"


async def test_each_part_of_a_paused_turn_has_its_own_max_tokens(call_model, model):
    words = ["word " * 2000]
    model.check_prefix = False
    model.script(*[Reply(words, stop_reason="pause_turn")] * 3, Reply(words))
    await call_model(model.url, "claude", sink := streams.Sink(), max_tokens=2000)
    assert sink.joined("text") == "word " * 8000


@pytest.mark.parametrize("api", APIS)
async def test_a_run_whose_reply_has_no_end_fails_and_leaves_its_session_usable(session, model, api):
    async with endless.Server(lambda: endless.BODIES["words"](api), 4 * MIB) as server:
        await session.use(model, api, base_url=server.url, max_tokens=1000)
        failure = await session.refused("session.send", message="Go")
    assert (failure["code"], "max_tokens of 1000" in failure["error"], retries(session)) == ("provider_error", True, [])
    assert len(streamed(session)) < 20 * KIB
    await session.use(model, api)
    model.script("Short.")
    await session.call("session.retry")
    assert await session.transcript() == [("user", "Go"), ("assistant", "Short.")]
