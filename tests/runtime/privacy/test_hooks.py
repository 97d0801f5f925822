import base64

import pytest

from agentkernel_server.settings import Settings
from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import APIS
from tests.harness.otlp import Collector
from tests.runtime.privacy.traces import ALL_POINTS, MARK, answer, masking, next_request, stored_traces, was_sent


def replies(request):
    last = request.turns[-1]
    if last.role == "user" and (name := last.text.partition("Use ")[2].partition(" ")[0]):
        return Reply(f"Using {MARK}", thinking=f"About {MARK}", calls=[Call(name)])
    return Reply(["It is ", *MARK], thinking=MARK)


@pytest.mark.edits_history
async def test_a_marker_at_any_hooked_point_is_found_nowhere(new_kernel, connect, model, tmp_path):
    model.respond_with(replies)
    async with Collector() as collector:
        tracing = collector.env | {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
        flags = "--comm-log-dir", tmp_path / "frames", "--log-level", "debug"
        kernel = await new_kernel(*flags, model=model, env=tracing)
        client, server, watcher = await connect(kernel), await connect(kernel), await connect(kernel)
        await client.call("agent.put", name="a", hooks=ALL_POINTS)
        session = client.session("s")
        await watcher.call("events.subscribe", "s", observe=True)
        await session.register("plain")
        await session.register("late", timeout_ms=1)
        await session.register("gated", approval="blocking")
        await session.register("asked", external=True)

        async with masking(server) as requests:
            document = {"media_type": "text/plain", "data": base64.b64encode(MARK.encode("utf-16")).decode()}
            run_id = await session.begin(f"Use plain {MARK}", agent="a", documents=[document], metadata={"run": 1})
            call = await session.next_call()
            await session.send(f"Steer {MARK}", if_busy="steer", wait=False)
            await session.insert("user", MARK)
            await client.call("tool.execute.result", call_id=call["call_id"], result={"card": MARK}, is_error=True)
            assert (await session.end_of(run_id))["content"] == "It is [card]"

            await session.send("Use late")
            await client.call("tool.execute.result", call_id=(await session.next_call())["call_id"], result=MARK)
            run_id = await session.begin("Use gated")
            approval = (await session.event("approval.updated"))["payload"]
            await client.call("approval.decide", approval_id=approval["approval_id"], approve=False, reason=MARK)
            await session.end_of(run_id)
            run_id = await session.begin("Use asked")
            asked = (await session.event("tool.call.detached"))["payload"]
            await client.call("tool.execute.result", call_id=asked["call_id"], result=MARK)
            await session.end_of(run_id)
            cursor = (await client.call("feed.pull", cursor="now"))["next_cursor"]
            await client.call("schedule.put", name="n", agent="a", message=MARK, at="2020-01-01T00:00Z")
            assert (await client.call("feed.pull", cursor=cursor, wait_ms=30_000))["items"]

        assert {name: requests[0][name] for name in ("name", "point", "text", "run_metadata")} == {
            "name": "mask",
            "point": "input",
            "text": f"Use plain {MARK}",
            "run_metadata": {"run": 1},
        }
        results = [each["tool_name"] for each in requests if each["point"] == "tool_result" and MARK in each["text"]]
        assert results == ["plain", "late", "asked"]
        [stored] = [block for block in (await session.messages())[0]["content"] if block["type"] == "document"]
        assert base64.b64decode(stored["source"]["data"]) == b"[card]"
        deltas = [event["payload"]["delta"] for event in session.events("model.delta")]
        assert set(deltas) == {"Using [card]", "It is [card]"}
        assert await stored_traces(kernel, tmp_path) == []
        await kernel.stop()
        assert b"[card]" in collector.received and MARK.encode() not in collector.received
    assert "[card]" in (tmp_path / "frames/frames.jsonl").read_text()
    assert (was_sent(model, client, watcher), await stored_traces(kernel, tmp_path)) == (False, [])


@pytest.mark.parametrize("api", APIS)
async def test_every_api_takes_a_tool_loop_whose_thinking_was_dropped(session, server, model, api):
    model.respond_with(replies)
    await session.use(model, api, thinking=True)
    await session.call("session.update", hooks={"output": "mask"})
    await session.register("plain")
    async with masking(server):
        run_id = await session.begin("Use plain")
        await session.answer()
        assert (await session.end_of(run_id))["content"] == "It is [card]"


async def test_a_block_at_each_point(session, server, model):
    await session.call("session.update", hooks=ALL_POINTS)
    await session.register("tool")
    model.script(Reply(calls=[Call("tool")]), "A forbidden answer")
    async with masking(server):
        refused = await session.refused("session.send", message="forbidden")
        assert (refused["code"], refused["error"]) == ("blocked", "The input was blocked by the hook 'mask': Not here.")
        run_id = await session.begin("Hi")
        await session.answer("forbidden")
        report = await session.end_of(run_id)
    assert (report["status"], report["code"], report["usage"]["output_tokens"] > 0) == ("failed", "blocked", True)
    assert model.requests[-1].turns[-1].is_error
    assert "forbidden" not in repr([await session.log(), await session.messages()])


async def test_with_no_answer_each_point_fails_closed(session, server, model):
    await server.call("hook.register", name="mask", timeout_ms=100)
    await session.register("tool", idempotent=True)
    model.script(Reply(calls=[Call("tool")]), MARK)
    run_id = await session.begin("Hi")
    call = await session.next_call()
    await session.call("session.update", hooks=ALL_POINTS)

    for command, payload in (
        ("session.send", {"message": MARK, "if_busy": "queue"}),
        ("tool.execute.result", {"call_id": call["call_id"], "result": MARK}),
    ):
        refused = await session.refused(command, **payload)
        assert (refused["code"], refused["retryable"]) == ("hook_unavailable", True)
    status = await session.call("tool.call.status", call_id=call["call_id"])
    assert (status["state"], status["attempt"]) == ("delivered", 1)

    await session.call("session.update", hooks={"tool_result": ""})
    await session.call("tool.execute.result", call_id=call["call_id"], result="ok")
    report = await session.end_of(run_id)
    assert (report["code"], report["retryable"], was_sent(model, session.client)) == ("hook_unavailable", True, False)


async def test_only_later_input_waits_for_a_hook_and_it_keeps_its_order(client, session, server, model):
    model.script(Reply([gate := Gate()]))
    await session.begin("First")
    await gate.reached()
    await session.call("session.update", hooks={"input": "mask"})
    await server.call("hook.register", name="mask", timeout_ms=60_000)
    inserts = [await session.start("session.message.insert", role="user", content=text) for text in "AB"]
    first = await next_request(server)

    assert (await session.call("run.cancel"))["cancelled"] is True
    assert await session.transcript() == [("user", "First")]
    await client.session().insert("user", "Another session")
    # The hook still sees the input that arrived while it was on.
    await session.call("session.update", reset=["hooks"])
    inserts.append(await session.start("session.message.insert", role="user", content="C"))
    await answer(server, first, "replace", text="a")
    await answer(server, await next_request(server), "replace", text="b")
    for each in inserts:
        await client.result(each)
    assert [text for _, text in await session.transcript()] == ["First", "a", "b", "C"]


async def test_a_repeat_of_a_key_skips_the_hook_and_a_delete_drops_waiting_input(client, session, server):
    await session.call("session.update", hooks={"input": "mask"})
    await server.call("hook.register", name="mask", timeout_ms=60_000)
    payload = {"role": "user", "content": "Once", "idempotency_key": "k"}
    repeats = [await session.start("session.message.insert", **payload) for _ in range(2)]
    await answer(server, await next_request(server))
    assert await client.result(repeats[0]) == await client.result(repeats[1])

    waiting = await session.start("session.message.insert", role="user", content="Late")
    request = await next_request(server)
    await session.call("session.delete", permanent=True)
    await answer(server, request)
    assert (request["text"], (await client.response(waiting))["payload"]["code"]) == ("Late", "not_found")
    assert (await client.call("session.list"))["total"] == 0


async def test_only_the_asked_connection_answers_and_another_takes_over_if_it_closes(kernel, connect, session, server):
    await session.call("session.update", hooks={"input": "mask"})
    await server.call("hook.register", name="mask", timeout_ms=60_000)
    sent = await session.start("session.message.insert", role="user", content=MARK)
    request, other = await next_request(server), await connect(kernel)
    assert (await answer(other, request))["accepted"] is False
    assert "needs text" in (await server.refused("hook.result", hook_id=request["hook_id"], action="replace"))["error"]
    await server.drop()
    async with masking(other):
        await session.client.result(sent)
    assert await session.transcript() == [("user", "[card]")]


async def test_a_call_does_not_time_out_while_its_result_is_screened(session, server, model):
    await session.call("session.update", hooks={"tool_result": "mask"})
    await server.call("hook.register", name="mask", timeout_ms=60_000)
    await session.register("screened", timeout_ms=3000)
    await session.register("ignored", timeout_ms=3001)
    model.script(Reply(calls=[Call("screened"), Call("ignored")]), "Done")
    run_id = await session.begin("Hi")
    call = await session.next_call(tool_name="screened")
    await session.start("tool.execute.result", call_id=call["call_id"], result="In time")
    request = await next_request(server)
    await session.event("tool.call.result", code="outcome_unknown")
    await answer(server, request)
    await session.end_of(run_id)
    assert "In time" in model.requests[-1].text


@pytest.mark.edits_history
async def test_hooks_follow_hand_offs_children_and_forks_and_see_built_in_results(client, session, server, model):
    def reply(request):
        last = request.turns[-1]
        calls = {
            "Go": [Call("agent_handoff", {"agent": "second"})],
            "Delegate": [Call("agent_spawn", {"task": "Work", "agent": "second"}), Call("agent_wait")],
        }
        return Reply(calls=calls[last.text]) if last.text in calls else f"Answer {MARK}"

    model.respond_with(reply)
    await client.call("agent.put", name="first", handoffs=["second"], toolsets=["agents"], hooks=ALL_POINTS)
    await client.call("agent.put", name="second", hooks={"output": "other"})
    async with masking(server) as requests:
        await server.call("hook.register", name="other")
        await session.send("Delegate", agent="first")
        await client.call("session.fork", source_session_id="s", new_session_id="fork")
        assert (await client.session("fork").send("Go"))["content"] == "Answer [card]"

    outputs = [(each["name"], each["text"]) for each in requests if each["point"] == "output"]
    both = [("mask", f"Answer {MARK}"), ("other", "Answer [card]")]
    assert outputs == [*both, both[0], *both]
    tools = [each["tool_name"] for each in requests if each["point"] == "tool_result"]
    assert tools == ["agent_spawn", "agent_wait", "agent_handoff"]
    assert not was_sent(model, client)
    assert (await client.call("session.list", parent_session_id="s"))["total"] == 1


@pytest.mark.edits_history
async def test_a_hand_off_sheds_neither_hooks_nor_retention(kernel, connect, client, session, model):
    model.script(Reply(calls=[Call("agent_handoff", {"agent": "plain"})]), Failure(401))
    model.respond_with(lambda _: MARK)
    await client.call("agent.put", name="guarded", handoffs=["plain"], hooks=ALL_POINTS, retention_days=30)
    await client.call("agent.put", name="plain")
    async with masking(await connect(kernel)):
        await session.refused("session.send", message="Go", agent="guarded")
        assert (await session.call("session.retry"))["content"] == "[card]"
        await session.call("session.close")  # It is then loaded again.
        assert (await session.send(MARK))["content"] == "[card]"
    assert not was_sent(model, client)
    assert (await session.call("session.info"))["settings"]["retention_days"]["value"] == 30
    assert (await session.send("Hi", agent="plain"))["content"] == MARK


async def test_escapes_in_structured_output_do_not_hide_text_from_the_hook(session, server, model):
    await session.call("session.update", hooks={"output": "mask"})
    model.script(f'{{"a": "\\u0034{MARK[1:]}", "b": "\\\\u0041 \\u0022 \\ud83d\\ude00"}}')
    async with masking(server):
        report = await session.send("Hi", output_schema={"type": "object"})
    assert report["output"] == {"a": "[card]", "b": '\\u0041 " 😀'}


async def test_a_session_overrides_its_agents_hooks_point_by_point(client, session):
    await client.call("agent.put", name="a", hooks=ALL_POINTS)
    await session.call("session.update", agent="a", hooks={"input": "own"})
    await session.call("session.update", hooks={"output": ""})
    assert "session.update" in (await session.refused("session.send", message="Hi", hooks=ALL_POINTS))["error"]
    assert (await session.call("session.info"))["settings"]["hooks"] == {
        "input": {"value": ["own"], "source": "session"},
        "tool_result": {"value": ["mask"], "source": "agent"},
        "output": {"value": [], "source": "session"},
    }
    for misspelt in ({"hooks": {"inputs": "x"}}, {"hook": {"input": "x"}}, {"retention": 1}):
        assert (await session.refused("session.update", **misspelt))["code"] == "invalid_request"
    await session.call("session.update", reset=["hooks"])
    await client.call("agent.delete", name="a")
    assert (await session.refused("session.message.insert", role="user", content=MARK))["code"] == "not_found"


@pytest.mark.edits_history
async def test_what_a_parent_tells_its_child_is_screened_as_the_childs_input(client, session, server, model):
    def reply(request):
        last = request.turns[-1]
        if request.turns[0].text != "Lead":
            return Reply(calls=[Call("pay")]) if len(request.turns) == 1 else "Done"
        return parents_replies.pop(0) if last.role == "user" else "Done"

    async def parent_calls(name, **given):
        parents_replies.append(Reply(calls=[Call(name, given), Call("agent_wait")]))
        await session.send("Lead")
        return session.events("tool.call.result")[-2]["payload"]

    parents_replies = []
    model.respond_with(reply)
    await session.call("session.update", toolsets=["agents"], hooks={"input": "mask"})
    await session.register("pay")
    async with masking(server):
        blocked = await parent_calls("agent_spawn", task="A forbidden task")
        assert (blocked["code"], "blocked by the hook" in blocked["result"]) == ("not_run", True)
        await parent_calls("agent_spawn", task=f"Pay {MARK}", system_prompt=f"Use {MARK}", ask_first=["pay"])
        [approval] = (await client.call("approval.list"))["approvals"]
        await parent_calls("agent_decide", approval_id=approval["approval_id"], approve=False, reason=f"Not {MARK}")
        child = client.session(approval["session_id"])
        await parent_calls("agent_send", agent_id=child.id, message=f"And {MARK}")

    [listed] = (await client.call("session.list", parent_session_id=session.id))["sessions"]
    last = [each for each in model.requests if each.turns[0].text != "Lead"][-1]
    assert (listed["title"], last.system) == ("Pay [card]", "Use [card]")
    assert (last.text.count("Not [card]"), last.turns[-1].text) == (1, "And [card]")
    assert MARK not in repr([await child.log(), await child.messages()])


@pytest.mark.edits_history
@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "interrupting"])
async def test_a_cancel_stops_the_send_before_it_that_is_still_being_screened(client, session, server, model, is_busy):
    model.respond_with(lambda _: Reply([Gate()]))
    if is_busy:
        await session.begin("First")
    await session.call("session.update", hooks={"input": "mask"})
    await server.call("hook.register", name="mask", timeout_ms=60_000)
    sent = await session.start("session.send", message="Second", if_busy="interrupt", wait=False)
    request = await next_request(server)
    cancel = await session.start("run.cancel")
    await session.call("session.info")  # The kernel has now read the cancel.
    await answer(server, request)

    run_id = (await client.result(sent))["run_id"]
    assert (await client.result(cancel))["run_id"] == run_id
    assert (await session.end_of(run_id))["status"] == "cancelled"


async def test_a_cancel_is_not_refused_when_the_queue_for_the_hook_is_full(client, session, server, model):
    model.respond_with(lambda _: Reply([Gate()]))
    await session.call("session.update", hooks={"input": "mask"})
    await server.call("hook.register", name="mask", timeout_ms=60_000)
    limit = Settings.model_fields["max_queued_runs"].default
    sent = [await session.start("session.send", message="Hi", if_busy="queue", wait=False) for _ in range(limit)]
    assert (await session.refused("session.send", message="Hi", if_busy="queue"))["code"] == "overloaded"
    cancel = await session.start("run.cancel")
    await session.call("session.info")  # The kernel has now read the cancel.
    for _ in sent:
        await answer(server, await next_request(server))
    assert (await client.result(cancel))["run_id"] == (await client.result(sent[0]))["run_id"]
