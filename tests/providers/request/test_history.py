"""What each API is sent of a conversation. The scripted model refuses what the real ones do, and checks the prefix."""

import itertools
import json
import re

import pytest

from agentkernel_server.testing import Call, Failure, FakeModel, Raw, Reply
from tests.harness import APIS
from tests.providers import streams
from tests.providers.sessions import ITEM, retries, tool_turn


def assistant_messages(request):
    return [message for message in request.body["messages"] if message["role"] == "assistant"]


@pytest.mark.parametrize(("first", "second"), list(itertools.product(APIS, APIS)))
async def test_a_session_changes_model_between_any_two_apis_even_in_mid_turn(session, model, first, second):
    await session.use(model, first, thinking=2048)
    await session.register("lookup", schema=ITEM)
    assert b"Private musing" in (await tool_turn(session, model, thinking="Private musing")).raw

    model.script(Reply(thinking="Private musing", calls=[Call("lookup", {"item": "glue"})]), "Both.")
    sending = await session.start("session.send", message="And glue?")
    call = await session.next_call()
    await session.call("provider.update", protocol=second, model="other")
    await session.client.call("tool.execute.result", call_id=call["call_id"], result="One tube")
    assert (await session.client.result(sending))["content"] == "Both."

    handed_over = model.requests[-1]
    assert (handed_over.api, handed_over.model) == (second, "other")
    assert [turn.calls or turn.text for turn in handed_over.turns] == [
        "Any nails?",
        [Call("lookup", {"item": "nails"})],
        "Twelve boxes",
        "Stocked.",
        "And glue?",
        [Call("lookup", {"item": "glue"})],
        "One tube",
    ]
    assert not re.search(rb'Private musing|"signature"|"encrypted_content"', handed_over.raw)

    await tool_turn(session, model, thinking="Second thoughts")
    await session.call("provider.update", protocol=first, model="scripted")
    returned = await tool_turn(session, model)
    assert b"Private musing" in returned.raw
    assert b"Second thoughts" not in returned.raw


async def test_each_request_extends_the_last_across_a_restart_and_tools_registered_again(new_kernel, connect, model):
    kernel = await new_kernel()
    client = await connect(kernel)
    before = {}
    for api in APIS:
        session = await client.session(api).use(model, api, thinking=True)
        await session.call("system_prompt.set", system_prompt="Mind the shop.")
        await session.register("lookup", schema=ITEM)
        await session.register("a.dotted name")
        before[api] = await tool_turn(session, model, thinking="Hm")

    await kernel.crash_and_restart()
    client = await connect(kernel)
    for api in APIS:
        session = await client.session(api).use(model, api)
        await session.call("tool.unregister", tool_name="a.dotted name")
        await session.register("lookup", schema=dict(reversed(ITEM.items())))
        await session.register("a.dotted name")
        assert (await tool_turn(session, model)).raw.startswith(before[api].raw.removesuffix(b"]}"))


@pytest.mark.parametrize("api", APIS)
async def test_any_tool_name_and_any_root_schema_reach_the_model_and_come_back(session, model, api):
    names = ["mcp.fs.read", "mcp_fs_read", "mcp/fs/read", "9lives", "查询", "long" * 30]
    await session.use(model, api)
    for name in names:
        await session.register(name, schema={"anyOf": [ITEM, {"properties": {"n": {"type": "integer"}}}]})

    def call_them_all(request):
        calls = [Call(name, {"n": 1}) for name in request.tools]
        return "Done." if len(request.turns) > 1 else Reply(calls=[*calls, Call("made up!")])

    model.respond_with(call_them_all)
    sending = await session.start("session.send", message="Go")
    called = [(await session.answer())["tool_name"] for _ in names]
    await session.client.result(sending)

    assert sorted(called) == sorted(names)
    assert b'"properties":{"item":{"type":"string"},"n":{"type":"integer"}}' in model.requests[0].raw


@pytest.mark.parametrize("api", APIS)
async def test_blank_turns_blank_results_and_cut_calls_do_not_block_a_session(session, model, api):
    await session.use(model, api)
    await session.register("ping")
    cut = [] if api == "ollama" else [Call("ping", '{"a": "cu')]
    blank = Reply(" ", output_tokens=1, stop_reason="max_tokens")
    model.script(blank, Reply(calls=[Call("ping"), *cut], stop_reason="max_tokens"), "Done.")
    await session.send("One")
    sending = await session.start("session.send", message="Two")
    await session.answer("")
    await session.client.result(sending)

    results = [turn.text for turn in model.requests[-1].turns if turn.role == "tool"]
    assert results[0] == "(no output)"
    assert ["output limit cut" in text for text in results[1:]] == [True] * len(cut)
    assert len(session.events("tool.call.request")) == 1


async def test_a_provider_gets_its_own_ids_back_and_another_gets_nine_characters(session, model):
    await session.register("ping")
    asking = Raw(streams.chat(streams.call("{}", "ping", id="functions.ping:0")))
    model.script(asking, asking, "Done.")
    sending = await session.start("session.send", message="Go")
    ours = {(await session.answer())["call_id"] for _ in range(2)}
    await session.client.result(sending)
    await session.call("provider.update", model="other")
    await session.send("Again")

    own, foreign = (
        [message["tool_call_id"] for message in request.body["messages"] if message["role"] == "tool"]
        for request in model.requests[-2:]
    )
    assert len(ours) == 2
    assert own == ["functions.ping:0"] * 2
    assert len({call_id for call_id in foreign if re.fullmatch("[A-Za-z0-9]{9}", call_id)}) == 2


@pytest.mark.parametrize(
    ("profile", "sent", "returned"),
    [
        (None, {"reasoning": "Hm"}, {"reasoning": "Hm"}),
        (None, {"reasoning_content": ""}, {"reasoning_content": ""}),
        (None, {"content": "<think>Hm</think>"}, {}),
        ("groq", {"reasoning_content": "Hm"}, {}),
        ("deepseek", {}, {"reasoning_content": ""}),
    ],
)
async def test_reasoning_goes_back_as_the_provider_wants_it(session, model, profile, sent, returned):
    await session.use(model, profile=profile)
    model.script(Raw(streams.chat(sent, "Hi")))
    await session.send("One")
    await session.send("Two")
    assert assistant_messages(model.requests[1]) == [{"role": "assistant", "content": "Hi", **returned}]


async def test_gemini_gets_a_placeholder_signature_on_another_models_call(session, model):
    await session.register("lookup", schema=ITEM)
    await tool_turn(session, model)
    await session.use(model, profile="gemini", model="gemini")
    await session.send("Again")
    (call,) = assistant_messages(model.requests[-1])[0]["tool_calls"]
    assert call["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}


@pytest.mark.edits_history
async def test_mistral_gets_no_user_message_straight_after_a_result(session, model):
    await session.use(model, profile="mistral")
    await session.register("lookup", schema=ITEM)
    await session.call("context.seed.add", content="It is noon.", position="end")
    request = await tool_turn(session, model)
    assert [turn.role for turn in request.turns] == ["user", "assistant", "tool", "assistant", "user"]


@pytest.mark.edits_history
async def test_claude_marks_breakpoints_and_keeps_changing_seeds_behind_them(session, model):
    await session.use(model, "claude")
    await session.call("system_prompt.set", system_prompt="Mind the shop.")
    await session.send("One")
    await session.call("context.seed.add", content="It is noon.", position="end")
    await session.send("Two")

    plain, seeded = (request.body for request in model.requests)
    assert plain["cache_control"] == plain["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in seeded
    assert [("noon" in part["text"], "cache_control" in part) for part in seeded["messages"][-1]["content"]] == [
        (False, True),
        (True, False),
    ]


@pytest.mark.edits_history
@pytest.mark.parametrize(
    ("api", "error"),
    [
        ("claude", {"message": "Invalid `signature` in `thinking` block"}),
        ("openai_responses", {"code": "invalid_encrypted_content"}),
    ],
)
async def test_thinking_that_was_refused_once_is_never_sent_again(session, model, api, error):
    await session.use(model, api, thinking=True)
    model.script(Reply("One", thinking="Stale"), Failure(400, body={"error": error}), Reply("Two", thinking="Fresh"))
    for message in ("One", "Two", "Three"):
        await session.send(message)

    assert [(b"Stale" in request.raw, b"Fresh" in request.raw) for request in model.requests[1:]] == [
        (True, False),
        (False, False),
        (False, True),
    ]
    assert [retry["delay_ms"] for retry in retries(session)] == [0]


async def test_a_paused_claude_turn_is_sent_again_and_goes_on(session, model):
    await session.use(model, "claude")
    model.script(Reply("Part one, ", stop_reason="pause_turn", output_tokens=3), Reply("part two.", output_tokens=4))
    result = await session.send("Go")
    assert (result["content"], result["stop_reason"]) == ("Part one, part two.", "end_turn")
    assert result["usage"]["output_tokens"] == 7
    assert [turn.text for turn in model.requests[1].turns] == ["Go", "Part one, ", "Continue."]


async def test_the_preview_is_the_body_that_the_provider_gets(session, model):
    await session.register("lookup", schema=ITEM)
    await session.insert("user", "Hello")
    preview = await session.call("context.preview", request=True)
    await session.call("session.retry")
    assert preview["request"] == json.loads(model.requests[0].raw)


async def test_thinking_does_not_go_to_the_same_model_at_another_origin(session, model):
    await session.use(model, "claude", thinking=True)
    model.script(Reply("One", thinking="Private musing"))
    await session.send("One")
    async with FakeModel() as other:
        await session.use(other, "claude")
        await session.send("Two")
    assert b"Private musing" not in other.requests[0].raw
