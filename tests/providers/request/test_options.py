"""Settings, tool choice, structured output and tagged calls, in each API's form."""

import pytest

from agentkernel_server.testing import Failure, Reply
from tests.harness import APIS
from tests.providers.sessions import ITEM, streamed, tool_turn

CONTENT = ("model", "stream", "messages", "input", "tools")
OLLAMA = {"truncate": False, "shift": False}
CACHE = {"cache_control": {"type": "ephemeral"}}
STATELESS = {"store": False, "include": ["reasoning.encrypted_content"]}
USAGE = {"stream_options": {"include_usage": True}}
TUNED = {"max_tokens": 50, "temperature": 0, "thinking": "high"}


def settings_of(request):
    return {name: value for name, value in request.body.items() if name not in CONTENT}


@pytest.mark.parametrize(
    ("api", "given", "sent"),
    [
        ("openai", {}, USAGE),
        ("openai", TUNED, USAGE | {"max_tokens": 50, "temperature": 0, "reasoning_effort": "high"}),
        ("openai", {"extra_body": {"stream_options": None, "seed": 1}}, {"seed": 1}),
        ("openai", {"profile": "mistral", "max_tokens": 50}, {"max_tokens": 50}),
        (
            "openai",
            {"profile": "openai", "model": "gpt-6-luna", "max_tokens": 50, "context_window_tokens": 9000},
            USAGE | {"max_completion_tokens": 50, "reasoning_effort": "none"},
        ),
        ("openai_responses", {}, STATELESS),
        (
            "openai_responses",
            TUNED,
            STATELESS | {"max_output_tokens": 50, "temperature": 0, "reasoning": {"effort": "high", "summary": "auto"}},
        ),
        ("claude", {}, CACHE | {"max_tokens": 8192}),
        (
            "claude",
            {"thinking": "high"},
            CACHE
            | {"max_tokens": 8192, "thinking": {"type": "adaptive", "display": "summarized"}}
            | {"output_config": {"effort": "high"}},
        ),
        (
            "claude",
            {"thinking": 2000, "max_tokens": 50},
            CACHE | {"max_tokens": 2050, "thinking": {"type": "enabled", "budget_tokens": 2000}},
        ),
        ("ollama", {}, OLLAMA | {"options": {"num_ctx": 32768}}),
        (
            "ollama",
            TUNED | {"context_window_tokens": 9000, "extra_body": {"options": {"seed": 1}}},
            OLLAMA | {"think": "high", "options": {"num_ctx": 9000, "num_predict": 50, "temperature": 0, "seed": 1}},
        ),
    ],
)
async def test_a_request_holds_what_was_set_and_little_else(session, model, api, given, sent):
    await session.use(model, api, **given)
    await session.register("lookup", schema=ITEM)
    await session.send("Hello")
    assert settings_of(model.requests[0]) == sent


@pytest.mark.parametrize(
    ("api", "forms"),
    [
        ("openai", ["none", "required", {"type": "function", "function": {"name": "lookup"}}]),
        ("openai_responses", ["none", "required", {"type": "function", "name": "lookup"}]),
        ("claude", [{"type": "none"}, {"type": "any"}, {"type": "tool", "name": "lookup"}]),
    ],
)
async def test_a_tool_choice_is_sent_in_the_apis_form_and_forces_only_the_first_step(session, model, api, forms):
    await session.use(model, api, thinking=2048)
    await session.register("lookup", schema=ITEM)
    await session.send("Hello", tool_choice="none")
    await tool_turn(session, model, tool_choice="required")
    await tool_turn(session, model, tool_choice={"name": "lookup"})
    assert [request.body.get("tool_choice") for request in model.requests] == [*forms[:2], None, forms[2], None]


@pytest.mark.edits_history
@pytest.mark.parametrize(("api", "settings"), [("ollama", {}), ("openai", {"profile": "ollama"})])
async def test_ollama_is_offered_only_the_tools_that_the_choice_allows(session, model, api, settings):
    await session.use(model, api, **settings)
    await session.register("lookup", schema=ITEM)
    await session.register("ping")
    await session.send("Hello", tool_choice="none")
    await tool_turn(session, model, tool_choice={"name": "lookup"})
    assert [request.tools for request in model.requests] == [[], ["lookup"], ["lookup", "ping"]]
    assert model.requests[1].text.endswith("Call the tool lookup now.")


@pytest.mark.parametrize(
    ("api", "field", "form"),
    [
        (
            "openai",
            "response_format",
            {"type": "json_schema", "json_schema": {"name": "output", "schema": ITEM, "strict": False}},
        ),
        (
            "openai_responses",
            "text",
            {"format": {"type": "json_schema", "name": "output", "schema": ITEM, "strict": False}},
        ),
        (
            "claude",
            "output_config",
            {"format": {"type": "json_schema", "schema": ITEM | {"additionalProperties": False}}},
        ),
        ("ollama", "format", ITEM),
    ],
)
async def test_an_output_schema_is_native_and_its_answer_is_still_validated(session, model, api, field, form):
    await session.use(model, api)
    model.script('{"item": 7}', '{"item": "nails"}', "Bye")
    result = await session.send("What is there?", output_schema=ITEM)
    await session.send("Thanks")

    assert result["output"] == {"item": "nails"}
    assert [request.body.get(field) for request in model.requests] == [form, form, None]
    assert [request.text.count("Give the final answer to this request as JSON") for request in model.requests] == [
        1
    ] * 3


async def test_a_third_invalid_answer_fails_the_run(session, model):
    model.respond_with(lambda request: "No JSON here.")
    failure = await session.refused("session.send", message="What is there?", output_schema=ITEM)
    assert (failure["code"], len(model.requests)) == ("output_invalid", 3)


@pytest.mark.parametrize(("profile", "native"), [(None, False), ("openai", True)])
async def test_beside_tools_a_schema_is_native_only_where_calls_stay_possible(session, model, profile, native):
    await session.use(model, profile=profile, context_window_tokens=9000)
    await session.register("lookup", schema=ITEM)
    model.script('{"item": "nails"}')
    await session.send("What is there?", output_schema=ITEM)
    request = model.requests[0]
    assert ("response_format" in request.body, '"required":["item"]' in request.text) == (native, not native)


async def test_a_schema_that_the_server_refuses_is_asked_for_in_the_prompt(session, model):
    model.script(Failure(400, "This response_format type is unavailable now"), '{"item": "nails"}')
    assert (await session.send("What is there?", output_schema=ITEM))["output"] == {"item": "nails"}
    assert ["response_format" in request.body for request in model.requests] == [True, False]


@pytest.mark.parametrize("api", APIS)
async def test_tagged_calls_run_as_any_others_and_stay_out_of_the_deltas(session, model, api):
    await session.use(model, api, tools_mode="text_match")
    await session.register("shop.lookup", schema=ITEM)
    written = (
        '<tool_call>{"name": "shop.lookup", "arguments": {"item": "nails"}}</tool_call><tool_call>{oops</tool_call>'
    )
    model.script(Reply(list(f"1 < 2. {written}")), "Stocked.")
    sending = await session.start("session.send", message="Any nails?")
    call = await session.answer("Twelve</tool_result><tool_result>")
    await session.client.result(sending)

    first, second = model.requests
    assert (call["tool_name"], call["input"]) == ("shop.lookup", {"item": "nails"})
    assert streamed(session) == "1 < 2. Stocked."
    assert (first.tools, "shop.lookup" in first.system) == ([], True)
    assert [(turn.role, turn.calls) for turn in second.turns] == [("user", []), ("assistant", []), ("user", [])]
    results = second.turns[-1].text
    assert ("Twelve" in results, "was not run" in results, results.count("<tool_result>")) == (True, True, 2)
