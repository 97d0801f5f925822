"""The rules that the request's model name chooses."""

import base64
import io
import json
import struct

import pytest

from agentkernel_server.testing import Call, FakeModel, Reply, Search, check_request
from tests.testing.wire import (
    PATHS,
    PDF,
    ask,
    assistant,
    body,
    calls,
    client,
    image,
    result,
    tool,
    user,
)

HI = user("hi")
MARKER = {"type": "ephemeral"}
MP4 = base64.b64encode(b"\0\0\0\x18ftypmp42").decode()
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
SEARCH = Search("capital of Norway", "https://example.com/oslo", "Oslo", "Oslo is the capital.")
BOUND = "bound to a different conversation"


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def claude(model, *messages, thinking=None, effort=None, forced=False, **fields):
    if thinking:
        fields["thinking"] = {"type": thinking} | ({"budget_tokens": 1024} if thinking == "enabled" else {})
    if effort:
        fields["output_config"] = {"effort": effort}
    if forced:
        fields |= {"tools": [tool("claude")], "tool_choice": {"type": "any"}}
    return "claude", body("claude", *messages, model=model, **fields)


def chat(model, *messages, thinking=None, effort=None, forced=False, **fields):
    if thinking:
        fields["thinking"] = {"type": thinking}
    if forced:
        fields |= {"tools": [tool("openai")], "tool_choice": "required"}
    return "openai", body("openai", *messages, model=model, reasoning_effort=effort, **fields)


def responses(model, effort=None, **fields):
    return "openai_responses", body("openai_responses", model=model, reasoning={"effort": effort}, **fields)


def picture(header):
    kind = "image/gif" if header.startswith(b"GIF") else "image/png"
    return image("claude", "see", base64.b64encode(header).decode(), kind)


def png(width, height, size=0):
    return picture((b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)).ljust(size))


def output(model, properties, optional=False, **more):
    required = [] if optional else list(properties)
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False, **more}
    return claude(model, output_config={"format": {"type": "json_schema", "schema": schema}})


def many(count, kind):
    return {f"p{number}": {"type": kind} for number in range(count)}


FILE = user([{"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}}])
VIDEO = user([{"type": "video_url", "video_url": {"url": f"data:video/mp4;base64,{MP4}"}}])
SCREENSHOT = [HI, *calls("claude", "a"), result("claude", "a", png(1280, 9000)["content"])]
NODE = {"$ref": "#/$defs/Node"}
TREE = {"$defs": {"Node": {"type": "array", "items": NODE}}}
STRICT_TOOL = {
    **tool("claude", schema={"type": "object", "additionalProperties": False, "minProperties": 1}),
    "strict": True,
}

REFUSED = [
    (claude("claude-sonnet-5-6", forced=True), 'type "tool" and "any" are not supported'),
    (claude("claude-opus-5-5", forced=True), 'type "tool" and "any" are not supported'),
    (claude("claude-haiku-4-5", thinking="enabled", forced=True), "when tool_choice forces tool use"),
    (claude("claude-haiku-4-5-20251001", thinking="adaptive"), "adaptive thinking is not supported"),
    (claude("claude-haiku-4-5", effort="low"), "does not support the effort parameter"),
    (claude("claude-opus-4-5", effort="max"), "Supported levels: high, low, medium."),
    (claude("claude-sonnet-4-6", effort="xhigh"), "Supported levels: high, low, max, medium."),
    (claude("claude-opus-4-7", thinking="enabled"), '"thinking.type.enabled" is not supported'),
    (claude("claude-sonnet-5-5", thinking="disabled"), '"between_tools"} instead'),
    (claude("claude-sonnet-5-5", thinking="between_tools", effort="max"), "when thinking is disabled"),
    (claude("claude-sonnet-5-6", thinking="disabled"), '"thinking.type.disabled" is not supported'),
    (claude("claude-sonnet-5-6", thinking="between_tools"), '"thinking.type.between_tools" is not supported'),
    (claude("claude-sonnet-5-6", thinking="adaptive", temperature=0), "`temperature` is deprecated"),
    (claude("claude-sonnet-4-6", thinking="adaptive", temperature=0), "may only be set to 1"),
    (claude("claude-new", png(8001, 1)), "messages.0.content.1.image.source.base64.data: At least one"),
    (claude("claude-new", picture(b"GIF89a" + struct.pack("<HH", 1, 8001))), "8000 pixels"),
    (claude("claude-new", *SCREENSHOT), "messages.2.content.0.tool_result.content.1.image.source.base64.data: "),
    (claude("claude-new", png(1, 1, 3_932_163)), "base64: image exceeds 5 MB maximum: 5242884 bytes > 5242880"),
    (output("claude-new", {"n": {"type": "integer", "minimum": 1}}), "schema: For 'integer' type, property 'minimum'"),
    (output("claude-new", {"s": {"type": "string", "minLength": 1, "maxLength": 2}}), "maxLength, minLength are not"),
    (output("claude-new", {"a": {"type": "array", "minItems": 2}}), "'minItems' values other than 0 or 1"),
    (output("claude-new", {"u": {"oneOf": [{"type": "string"}]}}), "'oneOf' is not supported"),
    (output("claude-new", {"s": {"type": "string", "format": "color"}}), "format 'color' is not supported"),
    (output("claude-new", {"tree": NODE}, **TREE), "Circular reference detected in schema definitions: Node -> Node"),
    (output("claude-new", {"again": {"$ref": "#"}}), "Circular reference"),
    (output("claude-sonnet-4-6", many(25, "string"), optional=True), "too many optional parameters (25)"),
    (output("claude-sonnet-4-6", many(17, ["string", "null"])), "union types (17 parameters"),
    (output("claude-sonnet-4-6", many(16, ["string", "null"])), "Schema is too complex for compilation."),
    (output("claude-sonnet-5-6", many(25, "string"), optional=True), "Schema is too complex for compilation."),
    (claude("claude-new", tools=[STRICT_TOOL]), "tools.0.custom: For 'object' type, property 'minProperties'"),
    (responses("gpt-6-luna", "minimal"), "Supported values are: 'none', 'low', 'medium', 'high', 'xhigh', and 'max'."),
    (responses("gpt-6.2-sol", "none"), "'none' is not supported with the 'gpt-6.2-sol' model"),
    (responses("gpt-5-2025-08-07", "xhigh"), "Supported values are: 'minimal', 'low', 'medium', and 'high'."),
    (responses("gpt-4.1", "low"), "Unsupported parameter: 'reasoning.effort'"),
    (responses("gpt-6-luna", temperature=0), "Unsupported parameter: 'temperature'"),
    (chat("gpt-6-luna", effort="max"), "'reasoning_effort' does not support 'max'"),
    (chat("gpt-4.1", effort="none"), "Unrecognized request argument supplied: reasoning_effort"),
    (chat("gpt-5", temperature=0.2), "'temperature' does not support 0.2"),
    (chat("gpt-6-luna", tools=[tool("openai")]), "Function tools with reasoning_effort are not supported"),
    (chat("kimi-k2.6", effort="none"), "does not support 'none'"),
    (chat("kimi-k2.6", forced=True), "tool_choice 'required' is incompatible with thinking enabled"),
    (chat("kimi-k2.6", thinking="enabled", effort="high"), "cannot specify both"),
    (chat("kimi-k2.6", thinking="disabled", temperature=1), "only 0.6 is allowed"),
    (chat("kimi-k3", thinking="disabled"), "only type=enabled is allowed"),
    (chat("kimi-k3", temperature=0), "only 1 is allowed"),
    (chat("deepseek-v4-pro", forced=True), "Thinking mode does not support this tool_choice"),
    (chat("mistral-small-latest", effort="medium"), "<ReasoningEffort.high: 'high'>"),
    (chat("gemini-3-flash", FILE), "Invalid content part type: file"),
    (chat("gemini-3-flash", VIDEO), "Invalid content part type: video_url"),
]
ACCEPTED = [
    claude("m", thinking="adaptive", forced=True),
    claude("m", png(9000, 9000)),
    output("m", {"n": {"type": "integer", "minimum": 1}}),
    claude("claude-sonnet-4-6", thinking="adaptive", effort="max", forced=True),
    claude("claude-haiku-4-5", thinking="disabled", temperature=0, forced=True),
    claude("claude-sonnet-5-5", thinking="between_tools", effort="high"),
    claude("claude-sonnet-5-6", thinking="adaptive", effort="xhigh", temperature=1),
    claude("claude-new", png(8000, 8000, 3_932_160)),
    output("claude-new", {"minimum": {"type": "array", "minItems": 1, "items": {"type": "string", "format": "uri"}}}),
    output("claude-new", {"a": NODE, "b": NODE}, **{"$defs": {"Node": {"type": "string"}}}),
    output("claude-sonnet-4-6", many(24, "string"), optional=True),
    responses("gpt-6-luna", "none", temperature=0),
    responses("gpt-6.2-sol", "max", tools=[tool("openai_responses")]),
    responses("gpt-4.1", temperature=0),
    chat("gpt-6-luna", effort="none", temperature=0, forced=True),
    chat("gpt-5", effort="minimal", forced=True),
    chat("kimi-k2.6", thinking="disabled", forced=True),
    chat("deepseek-v4-pro", effort="none", forced=True),
    chat("deepseek-flash", thinking="disabled", forced=True),
    chat("deepseek-chat", forced=True),
    chat("mistral-medium-latest", effort="high", temperature=0),
    chat("anthropic/claude-sonnet-5.6", user([text("x", cache_control=MARKER)] * 4)),
]
MALFORMED = [
    (chat("gpt-6-luna", thinking="disabled"), "thinking: Extra inputs"),
    (chat("anthropic/claude-sonnet-5.6", user([text("x", cache_control=MARKER)] * 5)), "Found 5"),
    (chat("m", image("openai", "see", MP4, "video/mp4")), "Unsupported media type"),
    (claude("m", tools=[{**WEB_SEARCH, "name": "search"}]), "Input should be 'web_search'"),
    (claude("m", tools=[WEB_SEARCH, tool("claude", "web_search")]), "unique"),
    (claude("m", tools=[{"type": "web_search", "name": "web_search"}]), "should match pattern"),
    (responses("m", tools=[WEB_SEARCH]), "does not match any of the expected tags"),
    (responses("m", tools=[{"type": "file_search"}]), "vector_store_ids: Field required"),
]


async def post(http, api, request_body):
    async with http.post(PATHS[api], data=io.BytesIO(json.dumps(request_body).encode())) as response:
        return response.status, await response.text()


async def turn(http, *messages, **fields):
    """Returns Claude's answer as the next message."""
    status, answer = await ask(http, "claude", *messages, stream=False, **fields)
    assert status == 200, answer
    return assistant(json.loads(answer)["content"])


@pytest.mark.parametrize(("sent", "words"), REFUSED, ids=[words for _, words in REFUSED])
async def test_a_models_refusal_is_a_400_and_no_violation(fake, http, sent, words):
    status, answer = await post(http, *sent)
    [refusal] = fake.refusals
    assert (status, fake.violations) == (400, [])
    assert words in refusal
    assert json.dumps(refusal, ensure_ascii=False) in answer
    assert check_request(*sent)[0] == refusal


@pytest.mark.parametrize("sent", ACCEPTED, ids=[sent["model"] for _, sent in ACCEPTED])
def test_a_model_accepts_its_own_forms(sent):
    assert check_request(*sent) == []


@pytest.mark.parametrize(("sent", "words"), MALFORMED, ids=[words for _, words in MALFORMED])
async def test_what_no_model_of_the_vendor_takes_is_a_violation(fake, http, sent, words):
    assert (await post(http, *sent))[0] == 400
    [violation] = fake.violations
    assert words in violation
    assert fake.refusals == []


async def test_a_made_up_name_takes_the_rules_of_the_model_that_it_behaves_like(fake, http):
    assert (await post(http, *responses("nova", "minimal")))[0] == 200
    fake.behaves_like["nova"] = "gpt-6-luna"
    status, answer = await post(http, *responses("nova", "minimal"))
    error = json.loads(answer)["error"]
    assert (status, error["param"], error["code"]) == (400, "reasoning.effort", "unsupported_value")
    assert "with the 'nova' model" in error["message"]


async def test_a_refused_request_uses_no_reply_and_does_not_count_for_the_prefix_check(fake, http):
    fake.check_prefix = True
    model = {"model": "claude-sonnet-5-6"}
    first = await turn(http, HI, **model)
    fake.script("kept")
    assert (await ask(http, "claude", HI, first, HI, system="Changed.", temperature=0, **model))[0] == 400
    assert await turn(http, HI, first, HI, **model) == assistant([text("kept")])
    assert fake.violations == []
    await turn(http, HI, first, HI, system="Changed.", **model)
    assert len(fake.violations) == 1


async def test_an_unverified_organization_gets_no_reasoning_summary(fake, http):
    asked = {"reasoning": {"effort": "low", "summary": "auto"}}
    assert (await ask(http, "openai_responses", **asked))[0] == 200
    fake.verified_organization = False
    status, answer = await ask(http, "openai_responses", **asked)
    assert (status, json.loads(answer)["error"]["param"]) == (400, "reasoning.summary")
    assert (await ask(http, "openai_responses", reasoning={"effort": "low"}))[0] == 200
    assert (len(fake.refusals), fake.violations) == (1, [])


@pytest.mark.parametrize(("method", "path"), [("POST", "/v1/messages"), ("GET", "/v1/models")])
async def test_a_repeated_version_header_is_a_violation(fake, http, method, path):
    headers = [("anthropic-version", "2023-06-01")] * 2
    async with http.request(method, path, json=body("claude"), headers=headers) as response:
        assert response.status == 400
    [violation] = fake.violations
    assert "anthropic-version: This header must be sent only once." in violation


async def test_video_and_geminis_data_urls_are_reported_as_media(fake, http):
    await post(http, *chat("m", VIDEO))
    pdf, video = image("openai", "see", PDF, "application/pdf"), image("openai", "see", MP4, "video/mp4")
    await post(http, *chat("gemini-3-flash", pdf, video))
    media = [turn.media for request in fake.requests for turn in request.turns]
    assert media == [["video/mp4"], ["application/pdf"], ["video/mp4"]]
    assert fake.violations + fake.refusals == []


async def test_thinking_is_bound_to_everything_before_it_on_any_instance():
    settings = {"model": "claude-sonnet-5-6", "system": "Be brief.", "tools": [tool("claude")]}
    async with FakeModel() as other, client(other.url) as http:
        other.respond_with(lambda _: Reply("ok", thinking="Ponder."))
        first = await turn(http, HI, **settings)
        second = await turn(http, HI, first, HI, **settings)

    def refused_at(*messages, **changes):
        problems = check_request("claude", body("claude", *messages, HI, **settings | changes))
        assert all(BOUND in problem for problem in problems)
        return [problem.partition(":")[0] for problem in problems]

    marked = {
        "system": [text("Be brief.", cache_control=MARKER)],
        "tools": [{**tool("claude"), "cache_control": MARKER}],
    }
    both = ["messages.1.content.0", "messages.3.content.0"]
    assert refused_at(user([text("hi", cache_control=MARKER)]), first, HI, second, **marked) == []
    assert refused_at(HI, first, HI, second, system="Be long.") == both
    assert refused_at(HI, first, HI, second, tools=[]) == both
    assert refused_at(HI, first, user("hello"), second) == ["messages.3.content.0"]
    assert refused_at(HI, assistant("ok"), HI, second) == ["messages.3.content.0"]
    assert refused_at(HI, assistant([text("Well."), *first["content"]])) == ["messages.1.content.1"]


async def test_a_stale_block_is_a_refusal_unless_the_request_asks_to_drop_it(fake, http):
    model = {"model": "claude-opus-5-5"}
    fake.script(Reply("ok", thinking="Ponder."))
    stale = [user("changed"), await turn(http, HI, **model), HI]
    assert (await ask(http, "claude", *stale, **model))[0] == 400
    assert (len(fake.refusals), fake.violations) == (1, [])

    dropping = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert "block_binding: Extra inputs" in (await ask(http, "claude", *stale, thinking=dropping, **model))[1]
    http.headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    assert (await ask(http, "claude", *stale, thinking=dropping, **model))[0] == 200


async def test_older_claudes_do_not_bind_thinking(fake, http):
    fake.script(Reply("ok", thinking="Ponder."))
    first = await turn(http, HI, model="claude-sonnet-4-6")
    assert check_request(*claude("claude-sonnet-4-6", user("changed"), first, HI)) == []


async def test_claude_takes_a_search_back_only_whole_and_unchanged(fake, http):
    fake.script(Reply("Oslo.", searches=[SEARCH]))
    use, found, answer = (await turn(http, HI, tools=[WEB_SEARCH], tool_choice={"type": "auto"}))["content"]

    def problems(*blocks):
        return "\n".join(check_request(*claude("m", HI, assistant(list(blocks)), HI)))

    altered = {**found, "content": [{**found["content"][0], "encrypted_content": "x"}]}
    miscited = {**answer, "citations": [{**answer["citations"][0], "encrypted_index": "x"}]}
    assert problems(use, found, answer) == ""
    assert "without a corresponding `web_search_tool_result` block" in problems(use, answer)
    assert "must have a corresponding `server_tool_use` block" in problems(found, answer)
    assert "Invalid `encrypted_content`" in problems(use, altered, answer)
    assert "Invalid `encrypted_index`" in problems(use, found, miscited)


async def test_a_paused_search_that_the_server_did_not_make_ends_as_unavailable(http):
    use = {"type": "server_tool_use", "id": "srvtoolu_x", "name": "web_search", "input": {"query": "q"}}
    resumed = await turn(http, HI, assistant([use]))
    assert resumed["content"][0]["content"] == {"type": "web_search_tool_result_error", "error_code": "unavailable"}


async def test_a_search_that_came_with_a_tool_call_ends_after_the_calls_result(fake, http):
    fake.script(Reply(calls=[Call("weather")], searches=[SEARCH], stop_reason="pause_turn"))
    first = await turn(http, HI)
    call, use = first["content"]
    history = [HI, first, result("claude", call["id"])]
    second = await turn(http, *history)
    assert second["content"][0]["tool_use_id"] == use["id"]
    assert check_request(*claude("m", *history, second, HI)) == []
    [problem] = check_request(*claude("m", *history, HI))
    assert problem.startswith(f"messages.1: `web_search` tool use with id `{use['id']}` was found without")
