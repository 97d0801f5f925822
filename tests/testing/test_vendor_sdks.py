"""The vendors' own clients read the replies, with their schema validation on, and send them back as history."""

import anthropic
import ollama
import openai
import pytest

from agentkernel_server.testing import Call, Failure, Reply, Turn
from tests.testing.wire import assistant, result, tool, user

TEXT = "Let me  look: 天气 🌦\n"
CALLS = [Call("weather", {"city": "São Paulo"}), Call("ping")]
REPLY = Reply(TEXT, thinking="Two calls.", calls=CALLS, input_tokens=50, output_tokens=7, cache_read_tokens=20)
HISTORY = [Turn("user", "hi"), Turn("assistant", TEXT, CALLS), Turn("tool", "rain"), Turn("tool", "rain")]
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


@pytest.fixture
async def openai_sdk(fake):
    options = {"api_key": "k", "max_retries": 0, "_strict_response_validation": True}
    async with openai.AsyncOpenAI(base_url=f"{fake.url}/v1", **options) as sdk:
        yield sdk


@pytest.fixture
async def anthropic_sdk(fake):
    options = {"api_key": "k", "max_retries": 0, "_strict_response_validation": True}
    async with anthropic.AsyncAnthropic(base_url=fake.url, **options) as sdk:
        yield sdk


@pytest.fixture
async def ollama_sdk(fake):
    async with ollama.AsyncClient(fake.url) as sdk:
        yield sdk


@streamed_or_not
async def test_openai_reads_a_chat_completion_and_sends_it_back(fake, openai_sdk, stream):
    fake.script(REPLY)
    request = {"model": "m", "messages": [user("hi")]}
    if stream:
        async with openai_sdk.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            completion = await events.get_final_completion()
    else:
        completion = await openai_sdk.chat.completions.create(**request)
    choice, usage = completion.choices[0], completion.usage
    assert (choice.finish_reason, choice.message.reasoning_content) == ("tool_calls", "Two calls.")
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens) == (50, 20, 7)

    calls = [
        {"id": call.id, "type": call.type, "function": call.function.model_dump(include={"name", "arguments"})}
        for call in choice.message.tool_calls
    ]
    results = [result("openai", call["id"]) for call in calls]
    messages = [user("hi"), {**assistant(choice.message.content), "tool_calls": calls}, *results]
    await openai_sdk.chat.completions.create(model="m", messages=messages)
    assert fake.requests[1].turns == HISTORY


async def test_a_chat_stream_reports_usage_only_when_asked(openai_sdk):
    chunks = await openai_sdk.chat.completions.create(model="m", messages=[user("hi")], stream=True)
    assert {chunk.usage async for chunk in chunks} == {None}


@streamed_or_not
async def test_openai_reads_a_response_and_sends_it_back(fake, openai_sdk, stream):
    fake.script(REPLY)
    if stream:
        events = [event async for event in await openai_sdk.responses.create(model="m", input="hi", stream=True)]
        response = events[-1].response
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert [event.item for event in events if event.type == "response.output_item.done"] == response.output
    else:
        response = await openai_sdk.responses.create(model="m", input="hi")
    usage = response.usage
    assert (response.status, response.output[0].summary[0].text) == ("completed", "Two calls.")
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens) == (50, 20, 7)

    results = [result("openai_responses", item.call_id) for item in response.output[2:]]
    await openai_sdk.responses.create(model="m", input=[user("hi"), *response.output, *results], store=False)
    assert fake.requests[1].turns == HISTORY


async def test_the_deltas_of_a_response_add_up_in_the_sdk(fake, openai_sdk):
    fake.script(REPLY)
    async with openai_sdk.responses.stream(model="m", input="hi") as events:
        built = {event.output_index: event.snapshot async for event in events if hasattr(event, "snapshot")}
    assert built == {1: TEXT, 2: '{"city":"São Paulo"}', 3: "{}"}


@streamed_or_not
async def test_anthropic_reads_a_message_and_sends_it_back(fake, anthropic_sdk, stream):
    fake.script(REPLY)
    request = {"model": "m", "max_tokens": 100, "tools": [tool("claude")]}
    if stream:
        async with anthropic_sdk.messages.stream(**request, messages=[user("hi")]) as events:
            message = await events.get_final_message()
    else:
        message = await anthropic_sdk.messages.create(**request, messages=[user("hi")])
    usage = message.usage
    assert (message.stop_reason, message.content[0].thinking) == ("tool_use", "Two calls.")
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (30, 20, 7)

    results = [result("claude", block.id) for block in message.content[2:]]
    await anthropic_sdk.messages.create(**request, messages=[user("hi"), assistant(message.content), *results])
    assert fake.requests[1].turns == HISTORY


@streamed_or_not
async def test_ollama_reads_a_chat_and_sends_it_back(fake, ollama_sdk, stream):
    fake.script(REPLY)
    answer = await ollama_sdk.chat("m", [user("hi")], tools=[tool("ollama")], stream=stream)
    parts = [part async for part in answer] if stream else [answer]
    last = parts[-1]
    assert (last.done, last.done_reason, last.prompt_eval_count, last.eval_count) == (True, "stop", 50, 7)
    assert "".join(part.message.thinking or "" for part in parts) == "Two calls."

    text = "".join(part.message.content for part in parts)
    calls = [call for part in parts for call in part.message.tool_calls or ()]
    results = [{"role": "tool", "tool_name": call.function.name, "content": "rain"} for call in calls]
    await ollama_sdk.chat("m", [user("hi"), {**assistant(text), "tool_calls": calls}, *results])
    assert fake.requests[1].turns == HISTORY


async def test_each_api_reports_the_output_limit_with_its_own_stop_reason(fake, openai_sdk, anthropic_sdk, ollama_sdk):
    fake.respond_with(lambda _: Reply("cut", calls=[Call("weather", '{"city": "Os')], stop_reason="max_tokens"))
    request = {"model": "m", "messages": [user("hi")]}
    chat = (await openai_sdk.chat.completions.create(**request)).choices[0]
    assert (chat.finish_reason, chat.message.tool_calls[0].function.arguments) == ("length", '{"city": "Os')
    last = [event async for event in await openai_sdk.responses.create(model="m", input="hi", stream=True)][-1]
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")
    assert (await anthropic_sdk.messages.create(**request, max_tokens=1)).stop_reason == "max_tokens"
    assert (await ollama_sdk.chat(**request)).done_reason == "length"


@streamed_or_not
async def test_ollama_turns_broken_arguments_into_an_error(fake, ollama_sdk, stream):
    fake.script(Reply(calls=[Call("weather", "{oops")]))
    with pytest.raises(ollama.ResponseError, match="error parsing tool call"):
        await anext(await ollama_sdk.chat("m", [user("hi")], stream=stream))


async def test_each_sdk_raises_its_own_error_for_a_failure(fake, openai_sdk, anthropic_sdk, ollama_sdk):
    fake.respond_with(lambda _: Failure(429, "Slow down.", headers={"Retry-After": "3"}))
    request = {"model": "m", "messages": [user("hi")]}
    with pytest.raises(openai.RateLimitError, match="Slow down") as raised:
        await openai_sdk.chat.completions.create(**request)
    assert (raised.value.code, raised.value.response.headers["retry-after"]) == ("rate_limit_exceeded", "3")
    with pytest.raises(anthropic.RateLimitError) as raised:
        await anthropic_sdk.messages.create(**request, max_tokens=1)
    assert raised.value.body["error"] == {"type": "rate_limit_error", "message": "Slow down."}
    with pytest.raises(ollama.ResponseError) as raised:
        await ollama_sdk.chat(**request)
    assert (raised.value.status_code, raised.value.error) == (429, "Slow down.")


async def test_listings_report_the_window_and_are_not_requests(fake, openai_sdk, anthropic_sdk, ollama_sdk):
    fake.context_window = 777
    assert [(model.id, model.context_length) async for model in openai_sdk.models.list()] == [("fake-model", 777)]
    assert [(model.id, model.max_input_tokens) async for model in anthropic_sdk.models.list()] == [("fake-model", 777)]
    assert (await anthropic_sdk.models.retrieve("other")).id == "other"
    assert [model.model for model in (await ollama_sdk.list()).models] == ["fake-model"]
    assert (await ollama_sdk.show("m")).modelinfo["fake.context_length"] == 777
    assert fake.requests == []
