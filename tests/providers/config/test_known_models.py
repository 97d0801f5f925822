"""Options that known models refuse. The scripted model has each model's rules, and no request may break one."""

import pytest

from agentkernel_server.testing import Reply
from tests.providers.sessions import ITEM, PDF, VIDEO, tool_turn, warnings

RESPONSES = "openai_responses"
SUMMARISED = {"type": "adaptive", "display": "summarized"}
THINKING_FIELDS = ("thinking", "output_config", "reasoning", "reasoning_effort")


@pytest.fixture
async def model(model):
    yield model
    assert model.refusals == []


@pytest.mark.parametrize(
    ("api", "name", "thinking", "sent", "is_changed"),
    [
        ("claude", "claude-sonnet-5-6", False, {"output_config": {"effort": "low"}}, True),
        ("claude", "claude-sonnet-5-6", 4000, {"thinking": SUMMARISED, "output_config": {"effort": "low"}}, False),
        ("claude", "claude-sonnet-5-5", False, {"thinking": {"type": "between_tools"}}, False),
        ("claude", "claude-opus-4-8", False, {"thinking": {"type": "disabled"}}, False),
        ("claude", "claude-sonnet-4-6", "xhigh", {"thinking": SUMMARISED, "output_config": {"effort": "high"}}, True),
        ("claude", "claude-haiku-4-5", "low", {"thinking": {"type": "enabled", "budget_tokens": 2048}}, False),
        (RESPONSES, "gpt-6-luna", "minimal", {"reasoning": {"effort": "low", "summary": "auto"}}, True),
        (RESPONSES, "gpt-6-luna", False, {"reasoning": {"effort": "none"}}, False),
        (RESPONSES, "gpt-6.2-sol", False, {"reasoning": {"effort": "low"}}, True),
        (RESPONSES, "gpt-5", False, {"reasoning": {"effort": "minimal"}}, True),
        ("openai", "kimi-k2.6", False, {"thinking": {"type": "disabled"}}, False),
        ("openai", "kimi-k3", False, {"reasoning_effort": "low"}, True),
        ("openai", "mistral-small-latest", True, {"reasoning_effort": "high"}, False),
        ("openai", "mistral-small-latest", "low", {"reasoning_effort": "high"}, True),
        ("openai", "mistral-small-latest", False, {"reasoning_effort": "none"}, False),
    ],
)
async def test_thinking_is_sent_in_the_nearest_form_that_the_model_takes(
    session, model, api, name, thinking, sent, is_changed
):
    await session.use(model, api, model=name, thinking=thinking)
    result = await session.send("Hello")

    (request,) = model.requests
    assert {field: request.body[field] for field in THINKING_FIELDS if field in request.body} == sent
    assert [warning["parameter"] for warning in warnings(session)] == ["thinking"] * is_changed
    assert result.get("warnings", []) == [warning["message"] for warning in warnings(session)]


@pytest.mark.parametrize(
    ("api", "settings", "sent"),
    [
        ("claude", {"model": "claude-sonnet-5-6"}, None),
        ("claude", {"model": "claude-sonnet-4-6"}, 0.2),
        ("claude", {"model": "claude-sonnet-4-6", "thinking": True}, None),
        ("claude", {"model": "claude-haiku-4-5", "temperature": 1.5}, 1),
        (RESPONSES, {"model": "gpt-6-luna"}, None),
        (RESPONSES, {"model": "gpt-6-luna", "thinking": False}, 0.2),
        (RESPONSES, {"model": "gpt-4.1"}, 0.2),
        ("openai", {"model": "kimi-k3"}, None),
    ],
)
async def test_a_temperature_is_sent_only_where_it_is_taken_and_the_run_warns_once(session, model, api, settings, sent):
    await session.use(model, api, **{"temperature": 0.2} | settings)
    await session.register("lookup", schema=ITEM)
    await tool_turn(session, model)

    assert [request.body.get("temperature") for request in model.requests] == [sent, sent]
    assert [warning["parameter"] for warning in warnings(session)] == ["temperature"] * (sent != 0.2)


@pytest.mark.parametrize(("choice", "words"), [("required", "one of the tools"), ({"name": "lookup"}, "tool lookup")])
@pytest.mark.parametrize(
    ("api", "name", "auto"),
    [
        ("claude", "claude-sonnet-5-6", {"type": "auto"}),
        ("claude", "claude-opus-5-5", {"type": "auto"}),
        ("openai", "kimi-k2.6", "auto"),
        ("openai", "deepseek-v4-pro", "auto"),
    ],
)
async def test_a_model_that_refuses_a_forced_tool_is_asked_in_words(session, model, api, name, auto, choice, words):
    await session.use(model, api, model=name, thinking=True)
    await session.register("lookup", schema=ITEM)
    await session.register("ping")
    last = await tool_turn(session, model, thinking="Look it up.", tool_choice=choice)

    first, _ = model.requests
    assert (first.body["tool_choice"], first.tools, words in first.turns[-1].text) == (auto, ["lookup", "ping"], True)
    assert (last.text.count(words), b"Look it up." in last.raw) == (1, True)
    assert [warning["parameter"] for warning in warnings(session)] == ["tool_choice"]


async def test_deepseek_is_forced_while_it_does_not_think(session, model):
    await session.use(model, model="deepseek-v4-pro", thinking=False)
    await session.register("lookup", schema=ITEM)
    await tool_turn(session, model, tool_choice="required")
    assert (model.requests[0].body["tool_choice"], warnings(session)) == ("required", [])


async def test_a_gpt_with_tools_on_chat_completions_does_not_think_and_the_client_is_told(session, model):
    await session.use(model, profile="openai", model="gpt-6-luna", thinking="high", context_window_tokens=9000)
    await session.register("lookup", schema=ITEM)
    (warning,) = (await session.send("Hello"))["warnings"]
    assert (model.requests[0].body["reasoning_effort"], "openai_responses" in warning) == ("none", True)


@pytest.mark.parametrize(("name", "is_message"), [("gpt-6-luna", False), ("gpt-6.2-sol", True), ("gpt-7", True)])
async def test_later_gpts_get_the_system_prompt_where_it_is_cached(session, model, name, is_message):
    await session.use(model, RESPONSES, model=name)
    await session.call("system_prompt.set", system_prompt="Mind the shop.")
    await session.send("Hello")

    body = model.requests[0].body
    assert (body["input"][0] == {"role": "developer", "content": "Mind the shop."}) == is_message
    assert body.get("instructions") == (None if is_message else "Mind the shop.")


@pytest.mark.parametrize(("name", "marked"), [("anthropic/claude-sonnet-5.6", [0, 3]), ("openai/gpt-6-luna", [])])
async def test_claude_through_openrouter_gets_cache_breakpoints(session, model, name, marked):
    await session.use(model, profile="openrouter", model=name)
    await session.call("system_prompt.set", system_prompt="Mind the shop.")
    await session.register("lookup", schema=ITEM)
    messages = (await tool_turn(session, model)).body["messages"]
    assert [index for index, message in enumerate(messages) if "cache_control" in str(message)] == marked


async def test_gemini_gets_a_pdf_and_a_video_as_image_urls(session, model):
    await session.use(model, profile="gemini", model="gemini-3.8-flash", context_window_tokens=9000)
    await session.send("Look", **PDF, **VIDEO)

    (request,) = model.requests
    assert [part["type"] for part in request.body["messages"][0]["content"]] == ["text", "image_url", "image_url"]
    assert request.turns[0].media == ["video/mp4", "application/pdf"]


async def test_constraints_that_anthropic_refuses_move_into_descriptions_and_still_hold(session, model):
    properties = {
        "age": {"type": "integer", "minimum": 18, "description": "In years"},
        "tags": {"type": "array", "minItems": 2, "items": {"type": "string", "maxLength": 9, "format": "slug"}},
        "minimum": {"oneOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
    }
    await session.use(model, "claude", model="claude-sonnet-5-6")
    model.script(Reply('{"age": 9}'), Reply('{"age": 19}'))
    result = await session.send("Who?", output_schema={"type": "object", "properties": properties})

    assert result["output"] == {"age": 19}
    assert model.requests[0].body["output_config"]["format"]["schema"]["properties"] == {
        "age": {"type": "integer", "description": 'In years\n\n{"minimum":18}'},
        "tags": {
            "type": "array",
            "items": {"type": "string", "description": '{"maxLength":9,"format":"slug"}'},
            "description": '{"minItems":2}',
        },
        "minimum": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
    }
