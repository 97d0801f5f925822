"""Streams and errors that were recorded from real providers, through a real kernel.

The expected values come from the vendors' SDKs. The recordings are not ours to commit, so a variable names their file.
"""

import asyncio
import json
import os
from pathlib import Path

import pytest

from agentkernel_server.testing import Raw
from tests.providers.sessions import retries
from tests.providers.vendor_readers import SDKS

PATH = os.environ.get("AGENTKERNEL_TEST_RECORDINGS")
if not PATH:
    pytest.skip("set AGENTKERNEL_TEST_RECORDINGS to the file of recorded responses", allow_module_level=True)
RECORDINGS = [json.loads(line) for line in Path(PATH).read_text(encoding="utf-8").split("\n") if line]


def of_kind(kind):
    return [pytest.param(each, id=each["id"].rpartition("/")[2][-70:]) for each in RECORDINGS if each["kind"] == kind]


# Streams that the SDKs misread or cannot read, by the end of their id. These values were read from the bodies.
MISREAD = {
    "mistral-reasoning.chunks.txt#0": {"text": "2 + 2 = 4", "calls": [], "usage": (10, 46, 0)},
    "streams_thinking_separately_from_content.yml#0 mistral": {"text": "144", "calls": []},
    "anthropic-fallback-tool-call.sse#0": {"text": "Reading it.", "calls": [("read_file", {"path": "a.txt"})]},
    # The limit cut this call before its arguments began.
    "tool_truncation_matrix/streaming_ministral_3b_low_model.yaml#0": {"text": "", "calls": [("file_report", {})]},
    "spliced-message-start.chunks.txt#0": None,
}
# By words in the body: the error's code, and whether the request is sent again.
ERRORS = {
    "maximum context length": ("context_overflow", False),
    "too long": ("context_overflow", False),
    "RateLimitReached": ("provider_error", True),
    "tool_use_failed": ("provider_error", True),
    "Incorrect API key": ("provider_auth", False),
}


def expected_from(recording):
    for end, expected in MISREAD.items():
        if recording["id"].endswith(end) or f"{recording['id']} {recording['provider']}".endswith(end):
            return expected
    return SDKS[recording["protocol"]](recording["body"].encode())


def as_sent(recording):
    headers = {"content-type": recording["type"]} if recording["type"] else {}
    return Raw(recording["body"].encode(), recording["status"], headers)


def can_be_sent_back(recording):
    """The scripted model checks Responses by OpenAI's rules, and does not know the tool search of either vendor."""
    is_other_dialect = recording["protocol"] == "openai_responses" and recording["provider"] in (
        "deepseek",
        "bedrock",
        "openrouter",
    )
    return not is_other_dialect and "tool-search" not in recording["id"]


def without_spaces(text):
    return "".join(text.split())


@pytest.mark.parametrize("recording", of_kind("stream"))
async def test_a_stream_is_stored_as_the_vendors_sdk_reads_it(session, model, recording):
    expected = expected_from(recording)
    await session.use(model, recording["protocol"])
    for name in {name for name, _ in (expected or {}).get("calls", ())}:
        await session.register(name)
    model.script(as_sent(recording), "Next.")

    async def answer_every_call():
        while True:
            await session.answer("ok")

    answering = asyncio.create_task(answer_every_call())
    try:
        await session.end_of(await session.begin("Hello", limits={"max_steps": 1}))
    finally:
        answering.cancel()

    if expected is None:
        assert (len(retries(session)), (await session.transcript())[-1]) == (1, ("assistant", "Next."))
        return
    reply = (await session.messages())[1]
    blocks = {
        kind: [each for each in reply["content"] if each["type"] == kind] for kind in ("text", "thinking", "tool_use")
    }
    step = session.events("model.step")[0]["payload"]
    usage = step["usage"]
    seen = {
        "text": "".join(block["text"] for block in blocks["text"]),
        "calls": [(block["name"], block["input"]) for block in blocks["tool_use"]],
        "urls": {each["url"] for block in blocks["text"] for each in block.get("citations", ()) if "url" in each},
        "stop": step["stop_reason"],
        "usage": (usage["input_tokens"], usage["output_tokens"], usage["cache_read_tokens"]),
    }
    # A call whose arguments were cut is stored with no input.
    expected["calls"] = [(name, arguments or {}) for name, arguments in expected["calls"]]
    assert retries(session) == []
    assert {name: seen[name] for name in seen.keys() & expected} == {
        name: expected[name] for name in seen.keys() & expected
    }
    # The kernel also finds thinking in places that the SDKs skip, and separates summaries with blank lines.
    thinking = "".join(block["thinking"] for block in blocks["thinking"])
    assert without_spaces(expected.get("thinking", "")) in without_spaces(thinking)
    if can_be_sent_back(recording):
        assert (await session.send("And then?"))["content"] == "Next."


@pytest.mark.parametrize("recording", of_kind("error"))
async def test_an_error_gets_its_code_and_the_providers_words(session, model, recording):
    by_status = ("provider_auth" if recording["status"] in (401, 403) else "provider_error", False)
    code, is_retried = next((each for words, each in ERRORS.items() if words in recording["body"]), by_status)
    await session.use(model, recording["protocol"], api_key=session.id)
    model.respond_with(lambda request: as_sent(recording))
    failure = await session.refused("session.send", message="Hello")

    body = json.loads(recording["body"])
    error = body.get("error") or body.get("detail") or body
    message = error if isinstance(error, str) else error["message"]
    assert (failure["code"], failure["retryable"]) == (code, is_retried)
    assert " ".join(message.split())[:60].rstrip(".") in failure["error"]
