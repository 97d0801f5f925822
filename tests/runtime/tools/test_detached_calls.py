"""Calls that wait for a result with no executor."""

import pytest

from agentkernel_server.testing import Call, Reply


async def asked(session, model, *questions, **options):
    await session.register("ask", **options)
    model.script(Reply(calls=[Call("ask", {"question": each}) for each in questions or ["Sure?"]]), "Thanks.")
    return await session.begin("Go")


async def answer(client, call_id, result="Yes"):
    return (await client.call("tool.execute.result", call_id=call_id, result=result))["accepted"]


async def listed(client, session_id=None, **query):
    return (await client.call("tool.call.list", session_id, **query))["calls"]


@pytest.mark.parametrize("options", [{}, {"idempotent": True}, {"ack": True}], ids=str)
async def test_a_detached_call_outlives_its_executor_and_the_kernel(new_kernel, connect, model, options):
    kernel = await new_kernel(model=model)
    session = (await connect(kernel)).session()
    run_id = await asked(session, model, **options)
    named = {"call_id": (await session.next_call())["call_id"]}
    claim = {"claim_id": "mine"} if "ack" in options else {}
    if claim:
        await session.client.call("tool.call.ack", **named, **claim)
    for _ in range(2):
        assert await session.client.call("tool.call.detach", **named, **claim) == named | {"detached": True}
    await session.client.drop()
    await kernel.crash_and_restart()

    session = (await connect(kernel)).session(session.id)
    await session.register("ask", **options)
    (call,) = await listed(session.client, state="detached")
    assert (
        call.items() >= (named | {"session_id": session.id, "run_id": run_id, "input": {"question": "Sure?"}}).items()
    )
    assert (await session.client.call("tool.call.ack", **named, claim_id="mine"))["claimed"] is False
    assert [await answer(await connect(kernel), call["call_id"], each) for each in ("Yes", "No")] == [True, False]

    assert (await session.end_of(run_id))["content"] == "Thanks."
    assert model.requests[-1].turns[-1].text == "Yes"
    kinds = [event["event_type"] for event in await session.log()]
    assert (kinds.count("tool.call.request"), kinds.count("tool.call.detached")) == (1, 1)
    assert (await listed(session.client), await session.client.call("tool.call.detach", **named)) == (
        [],
        named | {"detached": False},
    )


async def test_only_the_executor_that_holds_a_call_detaches_it(session, model, connect, kernel):
    await asked(session, model, ack=True)
    named = {"call_id": (await session.next_call())["call_id"]}
    other = await connect(kernel)
    assert (await session.client.refused("tool.call.detach", **named))["code"] == "conflict"
    await session.client.call("tool.call.ack", **named, claim_id="mine")
    for claim in ({}, {"claim_id": "other"}):
        assert (await other.refused("tool.call.detach", **named, **claim))["code"] == "conflict"
    assert (await other.refused("tool.call.detach", **named, claim_id="mine", timeout=5))["code"] == "invalid_request"
    assert (await other.refused("tool.call.detach", call_id="call_none"))["code"] == "not_found"
    assert [call["state"] for call in await listed(other, session.id)] == ["claimed"]


async def test_a_detached_call_with_a_timeout_ends_with_an_unknown_outcome(session, model):
    run_id = await asked(session, model)
    await session.client.call("tool.call.detach", call_id=(await session.next_call())["call_id"], timeout_ms=1)
    await session.end_of(run_id)
    assert (await session.event("tool.call.result"))["payload"]["code"] == "outcome_unknown"


async def test_a_timeout_applies_in_a_step_with_many_calls(session, model):
    await session.register("ask")
    model.script(Reply(calls=[Call("ask", {"number": number}) for number in range(40)]), "Thanks.")
    run_id = await session.begin("Ask everyone")
    first, *others = [(await session.next_call())["call_id"] for _ in range(40)]

    await session.client.call("tool.call.detach", call_id=first, timeout_ms=1)

    assert (await session.event("tool.call.result"))["payload"]["code"] == "outcome_unknown"
    assert [call["call_id"] for call in await listed(session.client, session.id)] == others
    for call_id in reversed(others):
        await answer(session.client, call_id, call_id)
    assert (await session.end_of(run_id))["content"] == "Thanks."
    assert [turn.text for turn in model.requests[-1].turns[-39:]] == others


async def test_an_external_tools_call_goes_to_no_executor(session, model):
    run_id = await asked(session, model, external=True)
    call = (await session.event("tool.call.detached"))["payload"]
    assert (call["input"], session.events("tool.call.request")) == ({"question": "Sure?"}, [])
    await answer(session.client, call["call_id"])
    assert (await session.end_of(run_id))["content"] == "Thanks."


async def test_an_external_tools_call_is_detached_only_after_its_approval(session, model):
    await asked(session, model, external=True, approval="blocking")
    approval = (await session.event("approval.updated"))["payload"]
    named = {"call_id": approval["call_id"]}
    assert (await session.client.refused("tool.call.detach", **named))["code"] == "conflict"
    assert [call["state"] for call in await listed(session.client, session.id)] == ["awaiting_approval"]
    await session.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    await session.event("tool.call.detached", **named)


async def test_a_shared_tool_cannot_be_external(client):
    assert "session_id" in (await client.refused("tool.register", tool_name="ask", external=True))["error"]


async def test_a_cancelled_run_or_a_deleted_session_leaves_no_open_call(new_kernel, connect, model):
    client = await connect(await new_kernel(model=model))
    model.respond_with(lambda request: Reply(calls=[Call("ask")]))
    sessions = [client.session() for _ in range(3)]
    for session in sessions:
        await session.register("ask", external=True)
        await session.begin("Go")
        await session.event("tool.call.detached")
    await sessions[0].call("run.cancel")
    await sessions[1].call("run.cancel")
    await sessions[1].call("session.delete", permanent=True)
    assert [call["session_id"] for call in await listed(client)] == [sessions[2].id]


async def test_paging_skips_no_call_while_earlier_ones_are_answered(session, model):
    await asked(session, model, *range(7), external=True)
    await session.event("tool.call.detached")
    seen, page = [], {"has_more": True, "next_cursor": None}
    while page["has_more"]:
        page = await session.call("tool.call.list", limit=3, cursor=page["next_cursor"])
        seen += [call["input"]["question"] for call in page["calls"]]
        await answer(session.client, page["calls"][0]["call_id"])
    assert seen == list(range(7))
    assert (await session.refused("tool.call.list", cursor="x"))["code"] == "invalid_request"


@pytest.mark.single_node
async def test_runs_that_only_wait_have_a_limit_of_their_own(new_kernel, connect, model):
    client = await connect(await new_kernel("--max-active-runs", 1, "--max-detached-runs", 2, model=model))
    model.respond_with(lambda request: Reply(calls=[Call("ask")]))
    for session in (client.session(), client.session()):
        await session.register("ask", external=True)
        await session.begin("Go")
        await session.event("tool.call.detached")
    assert "max_detached_runs" in (await client.session().refused("session.send", message="Go"))["error"]
