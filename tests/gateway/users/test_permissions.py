"""What an end user's token may do, and when it ends."""

import asyncio

import pytest
import websockets

from agentkernel_protocol.commands import COMMANDS
from agentkernel_protocol.users import USER_COMMANDS
from agentkernel_server.testing import Call, Reply
from tests.gateway.access.guard import bearer, files_with, handshake, new_token
from tests.harness import agentkernel, eventually
from tests.harness.http import Http


async def test_a_session_gets_the_tokens_agent_and_account_and_its_runs_the_metadata(
    backend, issue, join, model, prefix
):
    user = await join(await issue())
    assert (user.hello["role"], user.hello["commands"]) == ("user", list(USER_COMMANDS))
    prepared = backend.session(f"{prefix}prepared")
    await prepared.register("lookup")
    await prepared.insert("user", "This customer is new.")
    model.script("Hello", Reply(calls=[Call("lookup")]), "Found", "Found again")
    model.check_prefix = False
    assert (await user.session(f"{prefix}new").send("Hi"))["content"] == "Hello"
    run_id = await user.session(prepared.id).begin("Look")
    assert (await prepared.answer())["run_metadata"] == {"id": "secret-metadata"}
    await prepared.end_of(run_id)
    for session_id in (f"{prefix}new", prepared.id):
        info = await backend.call("session.info", session_id)
        assert (info["agent"], info["account"]) == (prefix, f"{prefix}secret-account")
    answer_id = (await prepared.messages())[-1]["message_id"]
    assert (await user.call("session.retry", prepared.id, from_message_id=answer_id))["content"] == "Found again"


async def test_a_user_chooses_no_option(issue, join, prefix):
    user = await join(await issue(can_approve=True))
    for name, allowed in USER_COMMANDS.items():
        for field in {*COMMANDS[name].params.model_fields, "unknown"} - set(allowed.params):
            assert (await user.refused(name, f"{prefix}s", **{field: {}}))["code"] == "forbidden", (name, field)
    assert (await user.refused("session.send", f"{prefix}s", message="Hi", agent="other"))["code"] == "forbidden"
    for name in ("run.list", "approval.list", "tool.call.list"):
        assert (await user.refused(name))["code"] == "forbidden"


@pytest.mark.parametrize("whose", ["another prefix", "another account", "child"])
async def test_a_user_reaches_no_other_session(kernel, backend, issue, join, model, prefix, whose):
    session_id = {"another prefix": prefix[:-1] + "0/s", "another account": f"{prefix}s"}.get(
        whose, f"agent_{'0' * 16}_{prefix}s"
    )
    token = await issue(
        can_approve=True, **({"session_prefix": None, "session_id": session_id} if whose == "child" else {})
    )
    user, other = await join(token), await backend.session(session_id).use(model)
    await other.call("session.update", account="another" if whose == "another account" else f"{prefix}secret-account")
    await other.register("ask", external=True)
    await other.register("refund", approval="blocking")
    model.script(Reply(calls=[Call("ask"), Call("refund")]))
    values = {"run_id": await other.begin("Hi"), "approve": True, "claim_id": "mine"}
    values["call_id"] = (await other.event("tool.call.detached"))["payload"]["call_id"]
    values["approval_id"] = (await other.event("approval.updated"))["payload"]["approval_id"]
    before = await other.log()

    for name in USER_COMMANDS.keys() - {"session.list", "events.unsubscribe"}:
        payload = {field: values[field] for field in USER_COMMANDS[name].params if field in values}
        # An id in the payload must not lead out of the session that the frame names.
        for named in {session_id, f"{prefix}own" if payload and name != "session.messages" else session_id}:
            assert (await user.refused(name, named, **payload))["code"] == "forbidden", name
    for payload in ({"session_ids": [session_id]}, {"cursors": {session_id: 0}}):
        assert (await user.refused("events.subscribe", **payload))["code"] == "forbidden"
    async with Http(kernel, token) as http:
        for path in ("sessions/{}/events", "ui/ai-sdk/{}/stream", "ui/ai-sdk/{}/messages", "ui/ag-ui/{}/messages"):
            assert (await http.get(f"/v1/{path.format(session_id)}")).status_code == 403
    assert ((await user.call("session.list"))["total"], user.events(), await other.log()) == (0, [], before)
    await other.call("run.cancel")


async def test_a_subscription_ends_when_the_session_goes_to_another_account(backend, issue, join, prefix):
    user = await join(await issue())
    await user.call("events.subscribe", f"{prefix}s")
    await backend.call("session.update", f"{prefix}s", account="another")
    await backend.session(f"{prefix}s").insert("user", "Private")
    assert (await user.closed(), user.events()) == (1013, [])


async def test_a_user_answers_only_external_calls_and_runs_no_tool(
    kernel, connect, backend, issue, join, model, prefix
):
    session_id, gone = f"{prefix}s", await connect(kernel, **bearer(new_token(kernel)))
    await gone.session(session_id).register("lookup")
    await gone.session(session_id).register("refund", approval="blocking", external=True)
    await gone.close()
    user, approver = await join(await issue()), await join(await issue(can_approve=True))
    model.script(Reply(calls=[Call("lookup"), Call("refund")]), "Done")
    run_id = await user.session(session_id).begin("Hi")
    approval_id = (await user.event("approval.updated"))["payload"]["approval_id"]
    lookup, refund = (await backend.call("tool.call.list", session_id))["calls"]
    assert lookup["state"] == "pending"

    assert (await user.refused("tool.execute.result", call_id=lookup["call_id"]))["code"] == "forbidden"
    assert (await user.refused("tool.execute.result", call_id=refund["call_id"]))["code"] == "conflict"
    assert (await user.refused("tool.call.ack", call_id=lookup["call_id"], claim_id="a"))["code"] == "forbidden"
    assert not (await user.call("tool.call.ack", call_id=refund["call_id"], claim_id="early"))["claimed"]
    assert (await user.refused("approval.decide", approval_id=approval_id, approve=True))["code"] == "forbidden"
    assert (await approver.call("approval.decide", approval_id=approval_id, approve=True))["accepted"]
    assert (await user.call("tool.call.ack", call_id=refund["call_id"], claim_id="a"))["claimed"]
    assert (await user.call("tool.execute.result", call_id=refund["call_id"], result="ok"))["accepted"]
    await backend.call("tool.execute.result", call_id=lookup["call_id"], result="private")
    assert (await user.session(session_id).end_of(run_id))["content"] == "Done"
    assert [each["content"] for each in (await user.session(session_id).messages())[2]["content"]] == ["", "ok"]


async def test_a_user_takes_over_neither_the_backends_run_nor_its_keys(backend, issue, join, model, prefix):
    own, session = (await join(await issue())).session(f"{prefix}s"), backend.session(f"{prefix}s")
    model.script("Hello", Reply(calls=[Call("ask")]))
    model.check_prefix = False
    await own.send("Hi", idempotency_key="k")
    await session.begin(
        "Work", idempotency_key="k", metadata={"is_staff": True}, shared_tools=["*"], tools=[{"name": "ask"}]
    )
    await session.event("tool.call.detached")
    assert (await own.refused("session.send", message="Me too", if_busy="steer"))["code"] == "forbidden"
    assert (await own.call("run.cancel"))["cancelled"]
    assert (await own.refused("session.retry"))["code"] == "forbidden"


@pytest.mark.single_node
async def test_a_token_has_four_connections_and_four_unfinished_runs(kernel, issue, join, model, prefix):
    token = await issue()
    users = [await join(token) for _ in range(3)]
    async with Http(kernel, token) as http:
        async with http.follow(f"{prefix}s"):
            assert (await handshake(kernel.url, **bearer(token)))[0] == 429
            assert (await http.get(f"/v1/sessions/{prefix}s/events")).status_code == 429
            assert (await http.call("session.list"))["total"] == 0
        assert await eventually(lambda: is_admitted(kernel, token))

    model.respond_with(lambda request: Reply(calls=[Call("ask")]))
    model.check_prefix = False
    user, options = users[0], {"message": "Hi", "wait": False, "tools": [{"name": "ask"}]}
    sent = [await user.start("session.send", f"{prefix}{number}", **options) for number in range(8)]
    answers = [(await user.response(each))["payload"] for each in sent]
    assert sorted(each.get("code", "") for each in answers) == [""] * 4 + ["overloaded"] * 4
    first = next(each["session_id"] for each in answers if "run_id" in each)
    await user.call("session.send", first, if_busy="interrupt", **options)
    await user.call("run.cancel", first)
    await user.call("session.send", f"{prefix}last", **options)
    for each in (await user.call("session.list"))["sessions"]:
        await user.call("run.cancel", each["session_id"])


async def is_admitted(kernel, token):
    return (await handshake(kernel.url, **bearer(token)))[0] == 101


async def test_a_token_ends_with_its_time_or_with_its_issuer(kernel, connect, issue, join, prefix):
    issuer = new_token(kernel, role="client")
    payload = {"session_id": f"{prefix}s", "agent": prefix, "account": "a"}
    revoked = (await (await connect(kernel, **bearer(issuer))).call("token.issue", **payload))["token"]
    staying = await join(await issue())

    async def outlast(token, end):
        user = await join(token)
        async with Http(kernel, token) as http:
            async with http.follow(f"{prefix}s") as events:
                await end()
                [(_, last)] = [each async for each in events]
            assert (await user.closed(), (await http.command("session.list")).status_code) == (1008, 401)
        return last["payload"]["error"]

    assert "revoked" in await outlast(revoked, lambda: agentkernel("token", "revoke", issuer, *kernel.where))
    assert "expired" in await outlast(await issue(ttl_seconds=4), lambda: asyncio.sleep(0))
    await staying.call("session.list")


@pytest.mark.single_node
async def test_a_token_survives_a_restart_but_not_a_new_operators_token(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    anonymous, payload = await connect(kernel), {"session_prefix": "u:", "agent": "a", "account": "a"}
    await anonymous.call("agent.put", name="a")
    assert "Tokens are off" in (await anonymous.refused("token.issue", **payload))["error"]

    kernel.env["AGENTKERNEL_TOKEN"] = "first"
    await kernel.crash_and_restart()
    token = (await (await connect(kernel, **bearer("first"))).call("token.issue", **payload))["token"]
    await kernel.crash_and_restart()
    assert await is_admitted(kernel, token)
    assert files_with(kernel.data_dir.parent, token) == []
    kernel.env["AGENTKERNEL_TOKEN"] = "second"
    await kernel.crash_and_restart()
    assert not await is_admitted(kernel, token)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"session_prefix": "user/1"}, "must end in / or :"),
        ({"session_prefix": None}, "session_id or session_prefix"),
        ({"session_id": "s"}, "give only one"),
        ({"agent": "absent"}, "no agent 'absent'"),
        ({"account": ""}, "payload.account"),
        ({"ttl_seconds": 86_401}, "payload.ttl_seconds"),
        ({"show": ["prompt"]}, "payload.show"),
        ({"can_aprove": True}, "did you mean can_approve"),
    ],
)
async def test_a_token_that_could_not_work_is_not_issued(backend, issue, prefix, change, words):
    payload = {"session_prefix": prefix, "agent": prefix, "account": "a"} | change
    assert words in (await backend.refused("token.issue", **payload))["error"]


@pytest.mark.single_node
async def test_end_users_cannot_take_the_last_connections_from_their_backend(new_kernel, connect):
    kernel = await new_kernel("--max-connections", 16, env={"AGENTKERNEL_TOKEN": "operator"})
    backend = await connect(kernel, **bearer("operator"))
    await backend.call("agent.put", name="a")
    with pytest.raises(websockets.InvalidStatus, match="503"):
        for number in range(16):
            issued = await backend.call("token.issue", session_id=f"s{number}", agent="a", account="a")
            await connect(kernel, **bearer(issued["token"]))
    assert number == 14
    assert await is_admitted(kernel, "operator")


async def test_an_end_user_may_send_far_fewer_commands_than_a_backend(backend, issue, join):
    async def codes(client):
        sent = [await client.start("no.such.command") for _ in range(3000)]
        return {(await client.failure(each))["code"] for each in sent}

    assert await codes(backend) == {"unknown_command"}
    assert await codes(await join(await issue())) == {"unknown_command", "overloaded"}


async def test_a_users_answer_to_a_question_passes_the_input_hook_and_then_the_result_hook(
    backend, issue, join, model, prefix
):
    async def verdict(point, text, /, **answer):
        asked = (await backend.event("hook.request", point=point, text=text))["payload"]
        await backend.call("hook.result", hook_id=asked["hook_id"], **answer)

    model.script(Reply(calls=[Call("ask_user")]), "Thanks")
    session_id, name, user = f"{prefix}s", prefix[:-1], await join(await issue())
    run_id = await user.session(session_id).begin("Hi", tools=[{"name": "ask_user"}])
    call_id = (await user.event("tool.call.detached"))["payload"]["call_id"]
    await backend.call("hook.register", name=name, timeout_ms=60_000)
    await backend.call("session.update", session_id, hooks={"input": name, "tool_result": name})

    blocked = asyncio.create_task(user.refused("tool.execute.result", call_id=call_id, result="password"))
    await verdict("input", "password", action="block")
    assert (await blocked)["code"] == "blocked"
    sent = await user.start("tool.execute.result", call_id=call_id, result="4242")
    await verdict("input", "4242", action="replace", text="[card]")
    await verdict("tool_result", "[card]", action="replace", text="[card], checked")
    assert (await user.result(sent))["accepted"]
    await user.session(session_id).end_of(run_id)
    assert model.requests[-1].turns[-1].text == "[card], checked"


async def test_a_user_is_not_told_how_to_define_a_deleted_agent(backend, issue, join, prefix):
    await backend.call("agent.put", name="retired")
    user = await join(await issue(agent="retired"))
    await backend.session(f"{prefix}old").call("session.update", agent="retired")
    await backend.call("agent.delete", name="retired")

    for name in ("old", "new"):
        error = await user.session(f"{prefix}{name}").refused("session.send", message="Hi")
        assert (error["code"], error["error"]) == ("not_found", "This agent is not available.")
