"""Models that the kernel does not know: it steps down from what they refuse, remembers that, and warns."""

import pytest

from agentkernel_server.testing import Failure, FakeModel, Reply
from tests.providers.sessions import ITEM, retries, tool_turn, warnings

RESPONSES = "openai_responses"


def at(body, path):
    for name in path.split("."):
        body = (body or {}).get(name)
    return body


def refuse(model, path, accepted, error, status=400):
    """Makes the model refuse each request whose field at `path` has none of the accepted values."""
    failure = Failure(status, error) if isinstance(error, str) else Failure(status, body=error)
    model.respond_with(lambda request: "Fine." if at(request.body, path) in accepted else failure)


async def another_session(session, model, /, api, **settings):
    return await session.client.session().use(model, api, **settings)


@pytest.mark.parametrize(
    ("api", "settings", "path", "sent", "error"),
    [
        *(
            (api, {"temperature": 0.2}, "temperature", [0.2, None], error)
            for api, error in [
                ("claude", "`temperature` is deprecated for this model."),
                (RESPONSES, "Unsupported parameter: 'temperature' is not supported with this model."),
                (
                    "openai",
                    "'temperature' does not support 0.2 with this model. Only the default (1) value is supported.",
                ),
                ("openai", "invalid temperature: only 1 is allowed for this model"),
                ("openai", {"detail": [{"loc": ["body", "temperature"], "msg": "Extra inputs are not permitted"}]}),
                ("openai", {"error": {"message": "Unsupported value.", "param": "temperature"}}),
                ("openai", {"error": "Invalid request", "details": {"temperature": {"_errors": ["Not allowed"]}}}),
                ("openai", {"error": {"message": "Provider error", "metadata": {"raw": "No sampling parameters."}}}),
            ]
        ),
        ("openai", {"temperature": 1.7}, "temperature", [1.7, 1], "temperature: range: 0..1"),
        *(
            ("openai", {"thinking": thinking}, "reasoning_effort", sent, error)
            for thinking, sent, error in [
                (
                    "minimal",
                    ["minimal", "low"],
                    "Unsupported value: 'minimal'. Supported values are: 'none', 'low'. (param: reasoning_effort)",
                ),
                ("low", ["low", "high"], "reasoning_effort low is not supported, supported values: ['high', 'none']"),
                ("max", ["max", "xhigh", "high"], "Invalid reasoning effort."),
                (False, ["none", "low"], "reasoning_effort: unknown variant `none`, expected one of `low`, `high`"),
                (False, ["none", "minimal"], "Reasoning is mandatory for this endpoint and cannot be disabled."),
                ("high", ["high", None], "`reasoning_effort` must be one of `none` or `default`"),
                ("high", ["high", None], "Unrecognized request argument supplied: reasoning_effort"),
                ("high", ["high", None], "Model m does not support parameter reasoningEffort."),
            ]
        ),
        ("claude", {"thinking": False}, "thinking.type", ["disabled", None], "thinking cannot be disabled"),
        (
            "claude",
            {"thinking": False},
            "thinking.type",
            ["disabled", "between_tools"],
            '"thinking.type.disabled" is not supported for this model. Use "thinking.type.between_tools".',
        ),
        ("claude", {"thinking": "xhigh"}, "output_config.effort", ["xhigh", "high"], "Invalid effort level 'xhigh'."),
        ("ollama", {"thinking": True}, "think", [True, None], '"m" does not support thinking'),
        ("ollama", {"thinking": "low"}, "think", ["low", True], 'think value "low" is not supported for this model'),
        (
            "openai",
            {"max_tokens": 50_000},
            "max_tokens",
            [50_000, 16_384],
            "max_tokens is too large: 50000. This model supports at most 16384 completion tokens.",
        ),
        (
            "claude",
            {"max_tokens": 99_000},
            "max_tokens",
            [99_000, 64_000],
            "max_tokens: 99000 > 64000, which is the maximum allowed number of output tokens for claude-x-20261001",
        ),
    ],
)
async def test_a_refused_setting_steps_down_once_for_the_model_and_each_run_is_told(
    session, model, api, settings, path, sent, error
):
    refuse(model, path, sent[-1:], error)
    first = await (await session.use(model, api, **settings)).send("Hello")
    other = await another_session(session, model, api, **settings)
    second = await other.send("Hello")

    assert [at(request.body, path) for request in model.requests] == [*sent, sent[-1]]
    assert [retry["delay_ms"] for retry in retries(session)] == [0] * (len(sent) - 1)
    is_equivalent = sent[-1] == "between_tools"
    assert [warning["parameter"] for warning in warnings(other)] == ([] if is_equivalent else list(settings))
    assert first.get("warnings") == second.get("warnings")


@pytest.mark.parametrize(
    ("api", "like", "settings"),
    [
        ("claude", "claude-sonnet-5-6", {"thinking": False}),
        ("claude", "claude-sonnet-5-6", {"thinking": 2000}),
        ("claude", "claude-sonnet-5-5", {"thinking": False}),
        (RESPONSES, "gpt-6-luna", {"thinking": "minimal"}),
        (RESPONSES, "gpt-6.2-sol", {"thinking": False}),
        (RESPONSES, "gpt-4.1", {"thinking": True}),
        ("openai", "gpt-6-luna", {"thinking": "high"}),
        ("openai", "gpt-6-luna", {}),
        ("openai", "kimi-k3", {"thinking": False}),
        ("openai", "deepseek-v4-pro", {"thinking": True}),
        ("openai", "mistral-small-latest", {"thinking": True}),
    ],
)
@pytest.mark.edits_history
async def test_a_model_under_a_new_name_works_with_every_option_and_refuses_only_the_first_run(
    session, model, api, like, settings
):
    model.behaves_like["next"], model.verified_organization = like, False
    refusals = []
    for each in (session, session.client.session()):
        await each.use(model, api, model="next", temperature=0.2, **settings)
        await each.register("lookup", schema=ITEM)
        await tool_turn(each, model, tool_choice={"name": "lookup"})
        refusals.append(len(model.refusals))
    assert refusals[0] == refusals[1] > 0


async def test_a_new_name_whose_capabilities_the_provider_lists_is_never_refused(session, model):
    model.behaves_like["next"] = "claude-haiku-4-5"
    await session.use(model, "claude", model="next", thinking="high")
    await session.send("Hello")
    assert [request.body["thinking"]["type"] for request in model.requests] == ["enabled"]


async def test_an_unverified_organisation_loses_the_summary_but_no_other_key_does(session, model):
    model.verified_organization = False
    await session.use(model, RESPONSES, model="gpt-6-luna", thinking="high")
    await session.send("One")
    await session.send("Two")
    model.verified_organization = True
    other = await another_session(session, model, RESPONSES, model="gpt-6-luna", thinking="high", api_key="verified")
    await other.send("Three")

    assert [request.body["reasoning"].get("summary") for request in model.requests] == ["auto", None, None, "auto"]
    assert {request.body["reasoning"]["effort"] for request in model.requests} == {"high"}
    assert [warning["parameter"] for warning in warnings(session)] == ["summary"]


async def test_what_one_model_refused_is_still_sent_to_another_model_and_another_server(session, model):
    refuse(model, "temperature", [None], "temperature is not supported")
    await (await session.use(model, temperature=0.2)).send("Hello")
    model.respond_with(None)
    await (await another_session(session, model, "openai", model="other", temperature=0.2)).send("Hello")
    async with FakeModel() as server:
        await (await another_session(session, server, "openai", temperature=0.2)).send("Hello")
    assert [request.body.get("temperature") for request in (model.requests[-1], server.requests[0])] == [0.2, 0.2]


@pytest.mark.parametrize(
    ("first", "error", "second"),
    [
        ({"temperature": 0.2, "thinking": True}, "temperature must be 1 when thinking is enabled", {"thinking": False}),
        ({"temperature": 0}, "temperature must be greater than 0", {}),
    ],
)
async def test_a_refusal_of_one_case_does_not_cost_the_other_cases_their_temperature(
    session, model, first, error, second
):
    model.script(Failure(400, error))
    await (await session.use(model, **first)).send("Hello")
    await (await another_session(session, model, "openai", temperature=0.5, **second)).send("Hello")
    assert [request.body.get("temperature") for request in model.requests] == [first["temperature"], None, 0.5]
    assert model.requests[1].body.get("reasoning_effort") == model.requests[0].body.get("reasoning_effort")


@pytest.mark.parametrize(
    ("error", "requests"),
    [
        ("Invalid schema for function 'get_temperature'.", 1),
        ("messages.1: reasoning_content is missing", 1),
        ("The model `deep-thinking` does not exist.", 1),
        ("Your prompt about the temperature of a reactor was flagged.", 1),
    ],
)
async def test_an_error_about_something_else_fails_the_run_and_teaches_nothing(session, model, error, requests):
    await session.use(model, model="deep-thinking", temperature=0.2, thinking="high")
    model.respond_with(lambda request: Failure(400, error))
    failure = await session.refused("session.send", message="Hello")
    assert (error.rstrip(".") in failure["error"], len(model.requests)) == (True, requests)

    model.respond_with(None)
    assert "warnings" not in await session.call("session.retry")
    assert model.requests[-1].body == model.requests[0].body


async def test_a_field_of_extra_body_is_never_dropped(session, model):
    refuse(model, "temperature", [None], "temperature is not supported")
    await session.use(model, temperature=0.2, extra_body={"temperature": 0.3})
    assert (await session.refused("session.send", message="Hello"))["code"] == "provider_error"


async def test_an_output_limit_is_never_dropped(session, model):
    model.respond_with(lambda request: Failure(400, "Unsupported parameter: max_tokens or max_completion_tokens"))
    await session.use(model, max_tokens=50)
    await session.refused("session.send", message="Hello")
    limits = [(request.body.get("max_tokens"), request.body.get("max_completion_tokens")) for request in model.requests]
    assert limits == [(50, None), (None, 50)]


async def test_a_server_with_no_tool_choice_is_asked_in_words_and_runs_no_tool_that_was_forbidden(session, model):
    refuse(model, "tool_choice", [None], "Unsupported param: tool_choice", status=500)
    await session.register("lookup", schema=ITEM)
    await session.send("Hello", tool_choice="none")
    assert [request.body.get("tool_choice") for request in model.requests] == ["none", "auto", None]
    assert model.requests[-1].text.endswith("without calling a tool.")


async def test_a_schema_that_is_too_complex_is_asked_for_in_words_and_another_schema_is_still_native(session, model):
    await session.use(model, "claude", profile="anthropic", context_window_tokens=9000)
    model.script(Failure(400, "Schema is too complex for compilation."), *['{"item": "nails"}'] * 3)
    for schema in (ITEM, ITEM, ITEM | {"required": []}):
        assert (await session.send("What is there?", output_schema=schema))["output"] == {"item": "nails"}

    assert ["output_config" in request.body for request in model.requests] == [True, False, False, True]
    assert '"required":["item"]' in model.requests[1].text
    assert [warning["parameter"] for warning in warnings(session)] == ["output_schema"]


@pytest.mark.single_node
async def test_a_runs_warnings_outlast_a_crash_and_come_with_its_failure(new_kernel, connect, model):
    kernel = await new_kernel()
    session = await (await connect(kernel)).session().use(model, "claude", model="claude-sonnet-5-6", temperature=0)
    model.respond_with(lambda request: "No JSON.")
    failure = await session.refused("session.send", message="Hello", output_schema=ITEM)
    await kernel.crash_and_restart()

    details = await (await connect(kernel)).call("run.get", session.id, run_id=failure["run_id"])
    warning = "The model claude-sonnet-5-6 does not take temperature = 0, so it was left out."
    assert details["warnings"] == failure["warnings"] == [warning]


async def test_a_flagged_prompt_is_not_sent_again_whatever_the_error_links_to(session, model):
    await session.use(model, thinking="high")
    model.script(Failure(400, "Your prompt was not accepted: https://example.com/docs/guides/reasoning#advice"))
    await session.refused("session.send", message="Hello")
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"temperature": 0.2, "extra_body": {"top_p": 0.9}}, "Use only one of `temperature` and `top_p`."),
        ({"temperature": 0}, "`temperature` must be strictly positive"),
    ],
)
async def test_a_temperature_that_is_refused_for_one_sessions_settings_is_kept_for_others(
    session, model, settings, error
):
    model.script(Failure(400, error))
    await (await session.use(model, **settings)).send("Hello")
    await (await another_session(session, model, "openai", temperature=0.2)).send("Hello")
    assert [request.body.get("temperature") for request in model.requests[1:]] == [None, 0.2]


@pytest.mark.edits_history
@pytest.mark.parametrize(
    ("api", "field", "error"),
    [
        (RESPONSES, b'"encrypted_content":', "Could not decrypt the provided encrypted_content."),
        ("openai", b'"reasoning_content":', "property 'messages.1.assistant.reasoning_content' is unsupported"),
    ],
)
async def test_thinking_that_is_not_taken_back_does_not_end_the_session(session, model, api, field, error):
    await session.use(model, api)
    model.script(Reply("One.", thinking="Hm."))
    model.respond_with(lambda request: Failure(400, error) if field in request.raw else "Fine.")
    for _ in range(3):
        await session.send("Hello")
    assert [field in request.raw for request in model.requests] == [False, True, False, False]
