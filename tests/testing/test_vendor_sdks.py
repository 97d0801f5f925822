"""The vendors' own clients read the replies, with their schema validation on, and send them back as history."""

import anthropic
import ollama
import openai
import pytest

from agentkernel_server.testing import Call, Failure, Reply, Search, Turn
from tests.testing.wire import assistant, result, tool, user

TEXT = "Let me  look: 天气 🌦\n"
CALLS = [Call("weather", {"city": "São Paulo"}), Call("ping")]
REPLY = Reply(TEXT, thinking="Two calls.", calls=CALLS, input_tokens=50, output_tokens=7, cache_read_tokens=20)
HISTORY = [Turn("user", "hi"), Turn("assistant", TEXT, CALLS), Turn("tool", "rain"), Turn("tool", "rain")]
SEARCHES = [Search(f"query {n}", f"https://example.com/{n}", f"Page {n}", f"Words {n}") for n in (1, 2)]
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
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


async def test_anthropic_reads_the_known_claudes_and_resolves_their_aliases(fake, anthropic_sdk):
    fake.list_claudes = True
    fake.behaves_like["nova"] = "claude-sonnet-5-6"
    listed = {model.id: model async for model in anthropic_sdk.models.list()}
    haiku, nova = [await anthropic_sdk.models.retrieve(name) for name in ("claude-haiku-4-5", "nova")]
    assert (next(iter(listed)), "claude-haiku-4-5" in listed) == ("fake-model", False)
    assert haiku.capabilities == listed[haiku.id].capabilities
    assert (haiku.id, haiku.max_input_tokens, haiku.max_tokens) == ("claude-haiku-4-5-20251001", 200_000, 64_000)
    assert [name for name, kind in haiku.capabilities.thinking.types if kind.supported] == ["disabled", "enabled"]
    assert (haiku.capabilities.effort.supported, nova.capabilities.effort.xhigh.supported) == (False, True)
    assert (nova.id, nova.capabilities) == ("nova", listed["claude-sonnet-5-6"].capabilities)


async def claude_message(sdk, stream, messages, **fields):
    request = {"model": "claude-sonnet-5-6", "max_tokens": 100, "messages": messages, **fields}
    if not stream:
        return await sdk.messages.create(**request)
    async with sdk.messages.stream(**request) as events:
        return await events.get_final_message()


async def chat_message(sdk, stream):
    request = {"model": "m", "messages": [user("hi")]}
    if not stream:
        return (await sdk.chat.completions.create(**request)).choices[0].message
    async with sdk.chat.completions.stream(**request) as events:
        return (await events.get_final_completion()).choices[0].message


@streamed_or_not
async def test_anthropic_reads_searches_and_citations_and_sends_them_back(fake, anthropic_sdk, stream):
    fake.script(Reply(TEXT, thinking="Look it up.", searches=SEARCHES, calls=CALLS[:1]))
    tools = [WEB_SEARCH, tool("claude")]
    message = await claude_message(anthropic_sdk, stream, [user("hi")], tools=tools)
    _, use, found, _, _, text, call = message.content
    assert (use.input, found.tool_use_id, found.content[0].url) == ({"query": "query 1"}, use.id, SEARCHES[0].url)
    assert (text.text, call.input, message.usage.server_tool_use.web_search_requests) == (TEXT, CALLS[0].input, 2)
    assert [(cited.url, cited.title, cited.cited_text) for cited in text.citations] == [
        (search.url, search.title, search.cited_text) for search in SEARCHES
    ]

    history = [user("hi"), assistant(message.content), result("claude", call.id)]
    await claude_message(anthropic_sdk, stream, history, tools=tools)
    assert (fake.requests[1].tools, fake.requests[1].turns[1]) == (["weather"], Turn("assistant", TEXT, CALLS[:1]))


@streamed_or_not
@pytest.mark.parametrize("merged", [True, False])
async def test_anthropic_continues_a_paused_turn(fake, anthropic_sdk, stream, merged):
    fake.check_prefix = True
    fake.script(Reply(thinking="Look.", searches=SEARCHES, stop_reason="pause_turn"), Reply("Oslo.", thinking="Found."))
    paused = await claude_message(anthropic_sdk, stream, [user("hi")], tools=[WEB_SEARCH])
    rest = await claude_message(anthropic_sdk, stream, [user("hi"), assistant(paused.content)], tools=[WEB_SEARCH])
    use, found = paused.content[-1], rest.content[0]
    assert (paused.stop_reason, use.input, rest.stop_reason) == ("pause_turn", {"query": "query 2"}, "end_turn")
    assert (found.tool_use_id, found.content[0].url, found.content[0].title) == (use.id, SEARCHES[1].url, "Page 2")

    parts = [paused.content + rest.content] if merged else [paused.content, rest.content]
    await claude_message(anthropic_sdk, stream, [user("hi"), *map(assistant, parts), user("more")], tools=[WEB_SEARCH])
    assert fake.violations + fake.refusals == []


@streamed_or_not
async def test_openai_reads_commentary_searches_and_annotations_and_sends_them_back(fake, openai_sdk, stream):
    fake.script(Reply(TEXT, thinking="Look it up.", commentary="Let me see.", searches=SEARCHES))
    request = {"model": "m", "tools": [{"type": "web_search"}]}
    if stream:
        events = [event async for event in await openai_sdk.responses.create(**request, input="hi", stream=True)]
        output = events[-1].response.output
        assert [event.item for event in events if event.type == "response.output_item.done"] == output
        added = [event.annotation.url for event in events if event.type == "response.output_text.annotation.added"]
        assert added == [search.url for search in SEARCHES]
        assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == f"Let me see.{TEXT}"
    else:
        output = (await openai_sdk.responses.create(**request, input="hi")).output
    _, commentary, first, second, answer = output
    assert (commentary.phase, commentary.content[0].text, answer.phase) == ("commentary", "Let me see.", "final_answer")
    assert (first.action.query, second.action.query) == ("query 1", "query 2")
    assert [(cited.url, cited.start_index, cited.end_index) for cited in answer.content[0].annotations] == [
        (search.url, 0, len(TEXT)) for search in SEARCHES
    ]

    await openai_sdk.responses.create(**request, input=[user("hi"), *output, user("more")])
    assert (fake.requests[1].tools, fake.requests[1].turns[1].text) == ([], f"Let me see.\n{TEXT}")


@streamed_or_not
async def test_openai_reads_the_citations_of_a_chat_completion(fake, openai_sdk, stream):
    fake.script(Reply(TEXT, searches=SEARCHES))
    message = await chat_message(openai_sdk, stream)
    assert [annotation.url_citation.to_dict() for annotation in message.annotations] == [
        {"url": search.url, "title": search.title, "start_index": 0, "end_index": len(TEXT)} for search in SEARCHES
    ]


@streamed_or_not
async def test_each_sdk_reads_a_refusal(fake, openai_sdk, anthropic_sdk, ollama_sdk, stream):
    why = "I cannot help."
    fake.respond_with(lambda _: Reply(refusal=why))
    message = await claude_message(anthropic_sdk, stream, [user("hi")])
    assert (message.stop_reason, message.stop_details.explanation, message.content) == ("refusal", why, [])
    chat = await chat_message(openai_sdk, stream)
    assert (chat.refusal, chat.content or "") == (why, "")
    response = await openai_sdk.responses.create(model="m", input="hi", stream=stream)
    if stream:
        events = [event async for event in response]
        assert "".join(event.delta for event in events if event.type == "response.refusal.delta") == why
        response = events[-1].response
    assert (response.status, response.output[0].content[0].refusal) == ("completed", why)
    answer = await ollama_sdk.chat("m", [user("hi")], stream=stream)
    parts = [part async for part in answer] if stream else [answer]
    assert "".join(part.message.content for part in parts) == why
