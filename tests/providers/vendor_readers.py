"""Reads a response stream with the vendor's own SDK."""

import json

import anthropic
import httpx
import httpx2
import ollama
import openai

ASKED = [{"role": "user", "content": "Hello"}]
NOWHERE = {"api_key": "unused", "base_url": "http://sdk.invalid"}


def replaying(library, body):
    answer = library.Response(200, content=body, headers={"content-type": "text/event-stream"})
    return library.MockTransport(lambda request: answer)


def by_chat_sdk(body):
    with openai.OpenAI(**NOWHERE, http_client=httpx2.Client(transport=replaying(httpx2, body))) as client:
        with client.chat.completions.stream(model="m", messages=ASKED) as stream:
            stream.until_done()
        whole = stream.current_completion_snapshot
    message, usage = whole.choices[0].message, whole.usage
    calls = message.tool_calls or []
    return {
        "text": message.content,
        "calls": [(call.function.name, json.loads(call.function.arguments)) for call in calls],
        "ids": [call.id for call in calls],
        "usage": (usage.prompt_tokens, usage.completion_tokens, usage.prompt_tokens_details.cached_tokens),
    }


def by_responses_sdk(body):
    with (
        openai.OpenAI(**NOWHERE, http_client=httpx2.Client(transport=replaying(httpx2, body))) as client,
        client.responses.stream(model="m", input="Hello") as stream,
    ):
        whole = list(stream)[-1].response
    calls = [item for item in whole.output if item.type == "function_call"]
    return {
        "text": whole.output_text,
        "thinking": "".join(part.text for item in whole.output if item.type == "reasoning" for part in item.summary),
        "calls": [(call.name, json.loads(call.arguments)) for call in calls],
        "ids": [call.call_id for call in calls],
        "usage": (whole.usage.input_tokens, whole.usage.output_tokens, whole.usage.input_tokens_details.cached_tokens),
    }


def by_anthropic_sdk(body):
    with (
        anthropic.Anthropic(**NOWHERE, http_client=httpx2.Client(transport=replaying(httpx2, body))) as client,
        client.messages.stream(model="m", max_tokens=9, messages=ASKED) as stream,
    ):
        whole = stream.get_final_message()
    calls = [part for part in whole.content if part.type == "tool_use"]
    cached = whole.usage.cache_read_input_tokens or 0
    return {
        "text": "".join(part.text for part in whole.content if part.type == "text"),
        "thinking": "".join(part.thinking for part in whole.content if part.type == "thinking"),
        "calls": [(call.name, call.input) for call in calls],
        "ids": [call.id for call in calls],
        "stop": whole.stop_reason,
        "usage": (whole.usage.input_tokens + cached, whole.usage.output_tokens, cached),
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
