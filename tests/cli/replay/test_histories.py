"""What the model is sent in a replay."""

import base64
import re

import pytest

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.cli.replay.recording import ORDER, calling, record, verdicts
from tests.harness import APIS

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(32)).decode()
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}


def seen(request):
    """A request without the ids of its calls."""
    settings = {name: value for name, value in request.body.items() if name not in ("messages", "input")}
    return request.system, re.sub(r"call_\w+", "", repr(request.turns)), settings


# The model of a vendor's profile gets the output schema as a field, and any other gets it in words.
@pytest.mark.parametrize(
    "api, profile",
    [*zip(APIS, ["openai", "openai", "anthropic", "ollama"], strict=True), *zip(APIS, [None] * 4, strict=True)],
)
async def test_with_no_flag_the_model_gets_the_recorded_requests_again(session, client, model, replay, api, profile):
    model.api_key = "own-key"
    await session.use(model, api, profile=profile, api_key="own-key", supports_image=True)
    await session.call("system_prompt.set", system_prompt="Old")
    await client.call("tool.register", tool_name="look", description="Looks.", schema=ORDER)
    await session.call("context.seed.add", content="Likes tea")
    await session.insert("user", "Earlier")
    await session.insert("assistant", "Noted")
    script = [calling("look"), "Seen.", "not JSON", '{"n": 1}', "Third."]
    model.script(*script)
    run_id = await session.begin("See this", images=[PNG], tool_choice="auto" if api == "ollama" else {"name": "look"})
    call = await session.next_call()
    await client.call("tool.execute.result", call_id=call["call_id"], result="Broken", is_error=True, images=[PNG])
    await session.end_of(run_id)
    await session.send("Count", output_schema=SCHEMA)
    await session.call(
        "context.compact", summary="Tea", through_message_id=(await session.messages())[-1]["message_id"]
    )
    await session.call("system_prompt.set", system_prompt="Newer")
    await session.send("Third", tool_choice="auto" if api == "ollama" else "none")
    await session.call("system_prompt.set", system_prompt="Newest")
    await session.call("context.seed.clear")
    await client.call("tool.register", tool_name="look", description="Changed.")

    model.script(*script)
    code, report = await replay()
    assert (code, [turn["input"] for turn in report["turns"]]) == (0, ["See this\n(image)", "Count", "Third"])
    assert list(map(seen, model.requests[5:])) == list(map(seen, model.requests[:5]))


async def test_an_agent_replaces_the_sessions_own_settings_and_keeps_its_key(session, client, model, replay):
    model.api_key = "own-key"
    await session.use(model, api_key="own-key", temperature=1)
    await session.call("system_prompt.set", system_prompt="Own")
    await session.call("session.update", shared_tools=["old", "kept"], toolsets=["context"])
    await session.register("own")
    for name in ("old", "kept", "new"):
        await client.call("tool.register", tool_name=name, description="Then")
    await record(session, model, "Hello", "Hi.")
    await client.call("tool.register", tool_name="kept", description="Now")
    await client.call("agent.put", name="a@b", system_prompt="One", shared_tools=["k*", "new"], provider={"model": "m"})
    await client.call("agent.put", name="a@b", system_prompt="Two", shared_tools=[])

    assert (await replay("--agent", "a@b@1"))[0] == 0
    request = model.requests[-1]
    assert (request.system, request.model, request.tools) == ("One", "m", ["kept", "new", "own"])
    assert (request.body["tools"][0]["function"]["description"], request.body["temperature"]) == ("Now", 1)
    code, report = await replay("--agent", "a@b", "--model", "x")
    assert (code, report["turns"][0]["replayed"]["agent_version"]) == (0, 2)
    assert (model.requests[-1].system, model.requests[-1].model, model.requests[-1].tools) == ("Two", "x", ["own"])


async def test_a_new_version_inherits_no_provider_setting_and_needs_no_worker(new_kernel, connect, model, replay):
    kernel = await new_kernel("--shared-tool-seconds", 0, model=model)
    client = await connect(kernel)
    await client.call("agent.put", name="support", provider={"model": "old", "temperature": 1})
    await client.call("tool.register", tool_name="look", schema=ORDER)
    await record(client.session("ticket"), model, "Late", calling("look"), "Soon.", agent="support")
    await client.call("tool.unregister", tool_name="look")
    await client.call("agent.put", name="support", system_prompt="New")
    assert (await client.call("tool.list"))["tools"] == []

    model.script(calling("look"), "Soon.")
    code, report = await replay("--agent", "support", url=kernel.url)
    assert (code, verdicts(report)) == (0, [[("same", "look")]])
    assert (model.requests[-1].model, "temperature" in model.requests[-1].body) == ("scripted", False)


async def test_a_new_version_inherits_only_the_sessions_own_provider_settings(new_kernel, connect, model, replay):
    kernel = await new_kernel(model=model)
    client = await connect(kernel)
    await client.call("agent.put", name="support", provider={"model": "old", "temperature": 1})
    session = client.session("ticket")
    await session.call("session.update", agent="support")
    model.api_key = "own-key"
    await session.call("provider.update", api_key="own-key")
    await record(session, model, "Late", "Soon.")
    await client.call("agent.put", name="support", system_prompt="New")

    assert (await replay(url=kernel.url))[0] == 0
    assert model.requests[-1].body == model.requests[0].body
    assert (await replay("--agent", "support", url=kernel.url))[0] == 0
    assert (model.requests[-1].model, "temperature" in model.requests[-1].body) == ("scripted", False)


async def test_a_steer_is_given_at_the_point_where_the_model_read_it(session, model, replay):
    await session.register("look", schema=ORDER)
    script = calling("look"), calling("look", order=18), "Both."
    model.script(*script)
    run_id = await session.begin("Order 17")
    await session.event("model.step")
    await session.begin("And 18", if_busy="steer")
    await session.answer()
    await session.answer()
    await session.end_of(run_id)
    model.script(*script)
    code, report = await replay()
    assert (code, [(turn["step"], turn["input"]) for turn in report["turns"]]) == (0, [(1, "Order 17"), (2, "And 18")])
    assert list(map(seen, model.requests[3:])) == list(map(seen, model.requests[:3]))


async def test_withdrawn_turns_are_left_out_and_a_retry_continues_its_turn(session, model, replay):
    await session.register("look", schema=ORDER)
    await record(session, model, "Typo", "What?")
    await record(session, model, "Edited", "Poor.", from_message_id=(await session.messages())[0]["message_id"])
    model.script("Better.", calling("look"), Failure(401), "Found.")
    await session.call("session.retry", from_message_id=(await session.messages())[-1]["message_id"])
    run_id = await session.begin("Look")
    await session.answer()
    assert (await session.end_of(run_id))["status"] == "failed"
    await session.call("session.retry")
    model.script(Reply(["Half", Gate()]))
    run_id = await session.begin("Never mind")
    await session.event("model.delta", delta="Half")
    await session.call("run.cancel")

    model.script("Better.", calling("look"), "Found.")
    code, report = await replay()
    answers = [(turn["input"], turn["recorded"]["answer"], turn["replayed"]["answer"]) for turn in report["turns"]]
    assert answers == [("Edited", "Better.", "Better."), ("Look", None, None), ("", "Found.", "Found.")]
    assert (code, report["left_out"]) == (0, 2)
    assert [turn.text for turn in model.requests[-3].turns] == ["Edited"]


async def test_turns_with_no_step_record_get_the_present_settings(session, client, model, replay):
    await session.register("look", schema=ORDER)
    await client.call("agent.put", name="support", system_prompt="Old")
    await record(session, model, "Late", calling("look"), "Soon.", agent="support")
    await client.call("session.fork", source_session_id="ticket", new_session_id="copy")
    await client.call("agent.put", name="support", system_prompt="New")
    model.script(calling("look"), "Soon.")
    code, report = await replay(session_id="copy")
    assert (code, verdicts(report), model.requests[-1].system) == (0, [[("same", "look")]], "New")
    assert "present settings" in report["turns"][0]["notes"][0]


async def test_a_long_result_is_shortened_again_and_can_be_read_on(session, model, replay):
    def respond(request):
        last = request.turns[-1].text
        if found := re.search(r"call_[\w-]+", last.replace("call_id", "")):
            return Reply(calls=[Call("result_read", {"call_id": found[0], "offset": 100})])
        return calling("look") if last == "Go" else "Read."

    model.respond_with(respond)
    await session.register("look", schema=ORDER, max_result_tokens=200)
    run_id = await session.begin("Go")
    await session.answer("word " * 250)
    assert (await session.end_of(run_id))["tool_calls_made"] == 2
    code, report = await replay()
    assert (code, verdicts(report), report["turns"][0]["notes"]) == (0, [[("same", "look")]], [])
    assert model.requests[-1].turns[-1] == model.requests[2].turns[-1]
