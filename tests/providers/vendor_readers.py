"""Reads a response stream with the vendor's own SDK."""

import json

import anthropic
import httpx
import httpx2
import ollama
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

ASKED = [{"role": "user", "content": "Hello"}]
NOWHERE = {"api_key": "unused", "base_url": "http://sdk.invalid"}


def replaying(library, body):
    answer = library.Response(200, content=body, headers={"content-type": "text/event-stream"})
    return library.MockTransport(lambda request: answer)


def parsed(arguments):
    """Returns None for arguments that were cut short."""
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return None


def by_chat_sdk(body):
    with openai.OpenAI(**NOWHERE, http_client=httpx2.Client(transport=replaying(httpx2, body))) as client:
        chunks = list(client.chat.completions.create(model="m", messages=ASKED, stream=True))
    state, urls = ChatCompletionStreamState(), set()
    for chunk in chunks:
        # The SDK skips a chunk without this field, and cannot join annotations.
        chunk.object = "chat.completion.chunk"
        urls.update(chunk.model_extra.get("citations") or ())
        for choice in chunk.choices:
            urls.update(each["url_citation"]["url"] for each in choice.delta.model_extra.pop("annotations", None) or ())
        state.handle_chunk(chunk)
    choice = state.current_completion_snapshot.choices[0]
    calls = choice.message.tool_calls or []
    usage = next((chunk.usage for chunk in reversed(chunks) if chunk.usage), None)
    read = {
        "text": choice.message.content or choice.message.refusal or "",
        "thinking": getattr(choice.message, "reasoning_content", "") or getattr(choice.message, "reasoning", "") or "",
        "calls": [(call.function.name, parsed(call.function.arguments)) for call in calls],
        "ids": [call.id for call in calls],
        "urls": urls,
        "stop": {"length": "max_tokens"}.get(choice.finish_reason, "tool_use" if calls else "end_turn"),
    }
    if usage is None:
        return read
    cached = getattr(usage.prompt_tokens_details, "cached_tokens", 0) or 0
    return read | {"usage": (usage.prompt_tokens, usage.total_tokens - usage.prompt_tokens, cached)}


def by_responses_sdk(body):
    with openai.OpenAI(**NOWHERE, http_client=httpx2.Client(transport=replaying(httpx2, body))) as client:
        events = list(client.responses.create(model="m", input="Hello", stream=True))
    whole = events[-1].response
    # Some gateways close with an empty `output`.
    items = whole.output or [event.item for event in events if event.type == "response.output_item.done"]
    messages = [item for item in items if item.type == "message"]
    parts = [
        part
        for item in [each for each in messages if each.phase == "final_answer"] or messages
        for part in item.content
    ]
    calls = [item for item in items if item.type == "function_call"]
    usage = whole.usage
    return {
        "text": "".join(part.refusal if part.type == "refusal" else part.text for part in parts),
        "thinking": "".join(
            part.text for item in items if item.type == "reasoning" for part in item.summary or item.content or ()
        ),
        "calls": [(call.name, parsed(call.arguments)) for call in calls],
        "ids": [call.call_id for call in calls],
        "urls": {
            each.url
            for part in parts
            for each in getattr(part, "annotations", None) or ()
            if each.type == "url_citation"
        },
        "usage": (
            usage.input_tokens,
            usage.total_tokens - usage.input_tokens,
            usage.input_tokens_details.cached_tokens,
        ),
    }


def by_anthropic_sdk(body):
    with (
        anthropic.Anthropic(**NOWHERE, http_client=httpx2.Client(transport=replaying(httpx2, body))) as client,
        client.messages.stream(model="m", max_tokens=9, messages=ASKED) as stream,
    ):
        whole = stream.get_final_message()
    calls = [part for part in whole.content if part.type == "tool_use"]
    texts = [part for part in whole.content if part.type == "text"]
    usage = whole.usage
    cached = usage.cache_read_input_tokens or 0
    return {
        "text": "".join(part.text for part in texts),
        "thinking": "".join(part.thinking for part in whole.content if part.type == "thinking"),
        "calls": [(call.name, call.input) for call in calls],
        "ids": [call.id for call in calls],
        "urls": {each.url for part in texts for each in part.citations or () if hasattr(each, "url")},
        "stop": "end_turn" if whole.stop_reason == "stop_sequence" else whole.stop_reason,
        "usage": (usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0), usage.output_tokens, cached),
    }


def by_ollama_sdk(body):
    parts = list(ollama.Client(NOWHERE["base_url"], transport=replaying(httpx, body)).chat("m", ASKED, stream=True))
    calls = [call.function for part in parts for call in part.message.tool_calls or ()]
    return {
        "text": "".join(part.message.content or "" for part in parts),
        "thinking": "".join(part.message.thinking or "" for part in parts),
        "calls": [(call.name, call.arguments) for call in calls],
        "usage": (parts[-1].prompt_eval_count, parts[-1].eval_count, 0),
    }


SDKS = {
    "openai": by_chat_sdk,
    "openai_responses": by_responses_sdk,
    "claude": by_anthropic_sdk,
    "ollama": by_ollama_sdk,
}
