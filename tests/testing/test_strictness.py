import copy
import json

import pytest

from agentkernel_server.testing import FakeModel, Raw, Reply, check_request
from tests.testing.wire import (
    APIS,
    PATHS,
    PDF,
    PNG,
    SCHEMA,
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
CLOSED = {**SCHEMA, "additionalProperties": False}
FREE_FORM = ("properties", "required", "input", "arguments", "city")
THINKING = {"type": "thinking", "thinking": "hm", "signature": "c2ln"}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def in_every_api(api):
    call, answer = calls(api, "a"), result(api, "a")
    unanswered = {"claude": "without `tool_result`", "openai_responses": "No tool output"}.get(api, "must be followed")
    orphan = {"claude": "Unexpected `tool_use_id`", "openai_responses": "No tool call"}.get(api, "must answer")
    return {
        "a call at the end": (body(api, HI, *call), unanswered),
        "a user turn before the result": (body(api, HI, *call, HI, answer), unanswered),
        "one result for two calls": (body(api, HI, *calls(api, "a", "b"), answer, HI), unanswered),
        "a result without a call": (body(api, HI, assistant("ok"), answer), orphan),
        "a result with another id": (body(api, HI, *call, result(api, "b")), orphan),
        "two results for a call": (body(api, HI, *call, answer, answer), orphan),
        "an id twice in a turn": (body(api, HI, *calls(api, "a", "a"), answer, answer), "unique"),
        "an id in two turns": (body(api, HI, *call, answer, *call, answer), "unique"),
        "an empty id": (body(api, HI, *calls(api, ""), result(api, "")), "The id ''"),
        "an empty user turn": (body(api, user("")), "non-empty"),
        "an empty assistant turn": (body(api, HI, assistant(""), HI), "non-empty"),
        "an empty result": (body(api, HI, *call, result(api, "a", "")), "non-empty"),
        "no messages": (body(api, **{"input" if api == "openai_responses" else "messages": []}), "at least 1"),
        "a nameless call": (body(api, HI, *calls(api, "a", name=""), answer), "tool name"),
        "a tool twice": (body(api, tools=[tool(api), tool(api)]), "unique"),
        "an array at the root": (body(api, tools=[tool(api, schema={"type": "array"})]), "type 'object'"),
        "a union at the root": (body(api, tools=[tool(api, schema={**SCHEMA, "anyOf": []})]), "'anyOf'"),
        "required as a flag": (body(api, tools=[tool(api, schema={**SCHEMA, "required": True})]), "an array"),
        "an unknown field": (body(api, colour="red"), "colour: Extra inputs"),
        "an unknown field of a message": (body(api, {**HI, "colour": "red"}), "colour: Extra inputs"),
        "an unknown role": (body(api, {"role": "robot", "content": "hi"}), "'robot'"),
        "no model": (body(api, model=""), "model:"),
        "a lone surrogate": (body(api, user("\ud83d")), "surrogate"),
        "broken base64": (body(api, image(api, "see", data="%%%")), "base64"),
        "a PDF as an image": (body(api, image(api, "see", PDF, "application/pdf")), "Unsupported media type"),
    }


def in_hosted_apis(api):
    auto = {"type": "auto"} if api == "claude" else "auto"
    named = {"type": "tool", "name": "x"} if api == "claude" else {"type": "function", "name": "x"}
    named = {"type": "function", "function": {"name": "x"}} if api == "openai" else named
    bad_id = "functions.weather:0" if api == "claude" else "x" * (41 if api == "openai" else 65)
    empty = {"type": "input_text" if api == "openai_responses" else "text", "text": ""}
    return {
        "a dotted tool name": (body(api, tools=[tool(api, "a.b")]), "tool name"),
        "a long tool name": (body(api, tools=[tool(api, "a" * 129)]), "tool name"),
        "a bad name in history": (body(api, HI, *calls(api, "a", name="a b"), result(api, "a")), "tool name"),
        "a foreign id": (body(api, HI, *calls(api, bad_id), result(api, bad_id)), "The id"),
        "an empty text block": (body(api, user([empty])), "blocks must be non-empty"),
        "a choice without tools": (body(api, tool_choice=auto), "only allowed when 'tools'"),
        "a choice of no such tool": (body(api, tools=[tool(api)], tool_choice=named), "not found"),
        "a mislabelled image": (body(api, image(api, "see", kind="image/jpeg")), "appears to be image/png"),
        "a wild temperature": (body(api, temperature=3), "temperature:"),
    }


def in_chat(api="openai"):
    cut = calls(api, "a")
    cut[0]["tool_calls"][0]["function"]["arguments"] = '{"city'
    picture = image(api, "see")["content"]

    def strict(schema):
        return {"type": "json_schema", "json_schema": {"name": "out", "schema": schema, "strict": True}}

    return {
        "an empty list of calls": (body(api, HI, {**assistant("ok"), "tool_calls": []}, HI), "at least 1"),
        "an empty list of tools": (body(api, tools=[]), "at least 1"),
        "cut arguments": (body(api, HI, *cut, result(api, "a")), "JSON object"),
        "a name that starts with a digit": (body(api, tools=[tool(api, "1st")]), "tool name"),
        "an enum at the root": (body(api, tools=[tool(api, schema={**SCHEMA, "enum": []})]), "'enum'"),
        "an image in a result": (body(api, HI, *calls(api, "a"), result(api, "a", picture)), "should be 'text'"),
        "a bare image": (body(api, user([{"type": "image_url", "image_url": {"url": PNG}}])), "data URL"),
        "a marker": (body(api, user([text("hi", cache_control=MARKER)])), "cache_control: Extra"),
        "Claude's thinking": (body(api, HI, assistant([THINKING]), HI), "should be 'text'"),
        "both caps": (body(api, max_tokens=1, max_completion_tokens=1), "together"),
        "parallel calls without tools": (body(api, parallel_tool_calls=True), "parallel_tool_calls"),
        "stream options alone": (body(api, stream=False, stream_options={"include_usage": True}), "stream_options"),
        "a format without its schema": (body(api, response_format={"type": "json_schema"}), "Field required"),
        "an open strict schema": (body(api, response_format=strict(SCHEMA)), "additionalProperties"),
        "an optional strict property": (body(api, response_format=strict({**CLOSED, "required": []})), "'city'"),
    }


def in_responses(api="openai_responses"):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    said = {**assistant("ok"), "id": "msg_1"}
    return {
        "reasoning by id alone": (body(api, HI, reasoning, said, HI), "encrypted_content"),
        "foreign reasoning": (body(api, HI, {**reasoning, "encrypted_content": "x"}, said, HI), "not be verified"),
        "reasoning that leads nowhere": (body(api, HI, reasoning, HI), "required following item"),
        "an item twice": (body(api, HI, said, HI, said, HI), "Duplicate item"),
        "a foreign item id": (body(api, HI, {**said, "id": "x"}, HI), "^msg"),
        "input text from the assistant": (
            body(api, HI, assistant([{"type": "input_text", "text": "x"}])),
            "output_text",
        ),
        "an image in a system message": (body(api, {**image(api, "see"), "role": "system"}, HI), "only text"),
        "a stored response": (body(api, previous_response_id="resp_1"), "stores nothing"),
        "a chat tool": (body(api, tools=[tool("openai")]), "function: Extra"),
        "an open strict tool": (body(api, tools=[{**tool(api), "strict": True}]), "additionalProperties"),
        "a tiny cap": (body(api, max_output_tokens=15), "max_output_tokens"),
    }


def in_claude(api="claude"):
    marked = text("x", cache_control=MARKER)
    late = user([text("first"), *result(api, "a")["content"]])
    budget = {"type": "enabled", "budget_tokens": 1024}
    forced = {"tools": [tool(api)], "tool_choice": {"type": "any"}}
    open_format = {"format": {"type": "json_schema", "schema": SCHEMA}}

    def after(*blocks):
        return body(api, HI, assistant(list(blocks)), HI)

    return {
        "an assistant first": (body(api, assistant("hi"), HI), "first message"),
        "an assistant last": (body(api, HI, assistant("hi")), "prefill"),
        "blank text": (body(api, user(" \n")), "non-whitespace"),
        "text before a result": (body(api, HI, *calls(api, "a"), late), "must come before"),
        "unsigned thinking": (after({"type": "thinking", "thinking": "hm"}, text("ok")), "signature: Field required"),
        "foreign thinking": (after(THINKING, text("ok")), "Invalid `signature`"),
        "foreign redacted thinking": (after({"type": "redacted_thinking", "data": "x"}, text("ok")), "Invalid `data`"),
        "thinking alone": (after(THINKING), "final block"),
        "a marker on thinking": (after({**THINKING, "cache_control": MARKER}, text("ok")), "cache_control: Extra"),
        "a marker on a message": (body(api, {**HI, "cache_control": MARKER}), "cache_control: Extra"),
        "five markers": (body(api, user([marked] * 3), system=[marked], cache_control=MARKER), "Found 5"),
        "a long marker last": (body(api, user([marked]), cache_control={**MARKER, "ttl": "1h"}), "ttl '1h'"),
        "no cap": ({"model": "m", "messages": [HI]}, "max_tokens: Field required"),
        "a small budget": (body(api, thinking={**budget, "budget_tokens": 1023}), "budget_tokens"),
        "a budget above the cap": (body(api, thinking=budget, max_tokens=1024), "greater than thinking"),
        "thinking with a forced tool": (body(api, thinking=budget, **forced), "forces tool use"),
        "thinking with a temperature": (body(api, thinking=budget, temperature=0), "only be set to 1"),
        "a choice without its name": (body(api, tools=[tool(api)], tool_choice={"type": "tool"}), "tool_choice.name"),
        "an open output schema": (body(api, output_config=open_format), "additionalProperties"),
    }


def in_ollama(api="ollama"):
    misnamed = {"role": "tool", "tool_name": "other", "content": "x"}
    return {
        "arguments as text": (body(api, HI, *calls("openai", "a"), result(api, "a")), "valid dictionary"),
        "an empty list of calls": (body(api, HI, {**assistant("ok"), "tool_calls": []}, HI), "at least 1"),
        "a result under another name": (body(api, HI, *calls(api, "a"), misnamed), "must answer"),
        "content in parts": (body(api, user([text("hi")])), "valid string"),
        "a data URL": (body(api, image(api, "see", f"data:image/png;base64,{PNG}")), "base64"),
        "a tool choice": (body(api, tools=[tool(api)], tool_choice="auto"), "tool_choice: Extra"),
        "an unknown option": (body(api, options={"max_tokens": 5}), "max_tokens: Extra"),
    }


FAULTS = [
    pytest.param(api, *fault, id=f"{api}: {name}")
    for api, own in zip(APIS, [in_chat, in_responses, in_claude, in_ollama], strict=True)
    for name, fault in (in_every_api(api) | (in_hosted_apis(api) if api != "ollama" else {}) | own()).items()
]


def sound_body(api):
    turns = [image(api, "see"), *calls(api, "a", "b"), result(api, "b"), result(api, "a"), assistant("ok"), HI, HI]
    return body(api, *turns, system="Be brief.", tools=[tool(api), tool(api, "ping", {"type": "object"})])


def test_a_valid_history_passes(api):
    assert check_request(api, sound_body(api)) == []


@pytest.mark.parametrize(("api", "request_body", "words"), FAULTS)
def test_a_fault_is_named(api, request_body, words):
    assert words in "\n".join(check_request(api, request_body))


def test_no_wrong_value_anywhere_crashes_the_check(api):
    def places(value, path=()):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield (*path, key)
            yield from places(value[key], (*path, key))

    sound = sound_body(api)
    for *path, last in places(sound):
        for wrong in (None, 7, "", [], [[]], {}, {"type": []}):
            parent = changed = copy.deepcopy(sound)
            for key in path:
                parent = parent[key]
            parent[last] = wrong
            problems = check_request(api, changed)
            # Inside a schema or a call's input, anything goes.
            if wrong in ([[]], {"type": []}) and "properties" not in path and last not in FREE_FORM:
                assert problems or "required" in path, (path, last, wrong)


def test_an_unknown_api_is_an_error_that_lists_the_known_ones():
    with pytest.raises(ValueError, match="openai, openai_responses, claude, ollama"):
        check_request("anthropic", {})


async def test_a_refusal_is_a_400_and_one_violation_and_uses_no_reply(fake, http, api):
    fake.script("kept")
    status, answer = await ask(http, api, user(""), user(""))
    error = json.loads(answer)["error"]
    assert status == 400
    assert "non-empty" in (error if api == "ollama" else error["message"])
    assert "kept" in (await ask(http, api))[1]
    [violation] = fake.violations
    assert violation.startswith(f"Request 1 ({api}) was refused: ")


@pytest.mark.parametrize("raw", [b"", b"{", b"[]", b"\xff"])
async def test_a_body_that_is_no_json_object_is_refused(http, api, raw):
    async with http.post(PATHS[api], data=raw) as response:
        assert (response.status, "JSON object" in await response.text()) == (400, True)


async def test_claude_needs_its_version_header(http):
    del http.headers["anthropic-version"]
    status, answer = await ask(http, "claude")
    assert (status, "anthropic-version" in answer) == (400, True)


@pytest.mark.parametrize("api", ["claude", "openai_responses"])
async def test_any_instance_accepts_thinking_but_only_unchanged_and_for_the_same_model(api):
    async with FakeModel() as other, client(other.url) as http:
        other.script(Reply("ok", thinking="Ponder."))
        answer = json.loads((await ask(http, api, stream=False))[1])
    turn = [assistant(answer["content"])] if api == "claude" else answer["output"]
    replayed = body(api, HI, *turn, HI)
    assert check_request(api, replayed) == []
    assert len(check_request(api, json.dumps(replayed).replace("Ponder.", "Ponder!"))) == 1
    assert len(check_request(api, {**replayed, "model": "another"})) == 1


async def test_signatures_and_ids_from_a_raw_reply_are_accepted_in_later_requests(fake, http):
    loop = [*calls("claude", "f.x:0"), result("claude", "f.x:0")]
    history = [HI, assistant([THINKING, {"type": "redacted_thinking", "data": "cmVk"}, text("ok")]), HI, *loop, *loop]
    assert (await ask(http, "claude", *history))[0] == 400
    fake.script(Raw(['{"signature":"c2', 'ln","data":"cmVk","id":"f.x:0"}']))
    await ask(http, "claude")
    assert (await ask(http, "claude", *history))[0] == 200
