"""What the model reports as usage, and its own account of each request."""

import json
from dataclasses import replace

import aiohttp
import pytest

from agentkernel_server.testing import Call, Failure, Gate, Raw, Reply, Usage
from tests.testing.wire import PATHS, ask, body

REPLY = Reply("Hi", input_tokens=90, output_tokens=40, cache_read_tokens=20, cache_write_tokens=7, reasoning_tokens=11)
CACHE = {"cached_tokens": 20, "cache_write_tokens": 7}
ON_THE_WIRE = {
    "openai": {
        "prompt_tokens": 90,
        "completion_tokens": 40,
        "total_tokens": 130,
        "prompt_tokens_details": CACHE,
        "completion_tokens_details": {"reasoning_tokens": 11},
    },
    "openai_responses": {
        "input_tokens": 90,
        "output_tokens": 40,
        "total_tokens": 130,
        "input_tokens_details": CACHE,
        "output_tokens_details": {"reasoning_tokens": 11},
    },
    "claude": {
        "input_tokens": 63,
        "output_tokens": 40,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 7,
        "output_tokens_details": {"thinking_tokens": 11},
    },
}


def served(fake):
    return [(request.outcome, request.usage) for request in fake.requests]


async def test_a_request_keeps_the_usage_that_its_api_reported(fake, http, api):
    fake.script(REPLY)
    answer = json.loads((await ask(http, api, stream=False))[1])
    if api == "ollama":
        assert (answer["prompt_eval_count"], answer["eval_count"]) == (90, 40)
        assert served(fake) == [("answered", Usage(90, 40))]
    else:
        assert answer["usage"] == ON_THE_WIRE[api]
        assert served(fake) == [("answered", Usage(90, 40, 20, 7, 11))]


@pytest.mark.parametrize("stream", [True, False])
async def test_a_reply_can_report_no_usage(fake, http, api, stream):
    fake.script(replace(REPLY, report_usage=False))
    options = {"stream_options": {"include_usage": True}} if stream and api == "openai" else {}
    status, text = await ask(http, api, stream=stream, **options)
    assert (status, "Hi" in text, "_tokens" in text, "eval_count" in text) == (200, True, False, False)
    assert served(fake) == [("answered", None)]


async def test_a_chat_stream_that_did_not_ask_for_usage_has_none(fake, http):
    fake.script(REPLY)
    await ask(http, "openai")
    assert served(fake) == [("answered", None)]


async def test_a_request_says_why_it_got_no_whole_reply(fake, http, api):
    gate = Gate()
    fake.script(Failure(500), Raw("bytes"), replace(REPLY, cut=True), Reply(["Once ", gate, "more"]))
    await ask(http, api)
    await ask(http, api)
    with pytest.raises(aiohttp.ClientPayloadError):
        await ask(http, api)
    async with http.post(PATHS[api], json=body(api)) as response:
        await gate.reached()
        assert fake.requests[-1].outcome == "pending"
        response.close()
    await fake.requests[-1].disconnected()
    assert served(fake) == [("failed", None), ("raw", None), ("cut", None), ("left", None)]


async def test_an_error_in_an_ollama_stream_is_a_failure(fake, http):
    fake.script(Reply(calls=[Call("weather", "{broken")]))
    await ask(http, "ollama")
    assert served(fake) == [("failed", None)]


@pytest.mark.parametrize("part", [{"cache_write_tokens": 71}, {"reasoning_tokens": 41}])
def test_a_part_cannot_be_more_than_its_whole(part):
    with pytest.raises(ValueError, match=f"cannot be less than .*{next(iter(part))}"):
        replace(REPLY, **part)
