"""An approver may change a call's input, and says who decided."""

import re

import pytest

from agentkernel_server.testing import Call, Reply

AMOUNT = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}


async def waiting(session, model, mode="blocking"):
    await session.register("pay", schema=AMOUNT, approval=mode)
    model.script(Reply(calls=[Call("pay", {"amount": 500})]), "Done.")
    run_id = await session.begin("Pay")
    return run_id, {"approval_id": (await session.event("approval.updated"))["payload"]["approval_id"]}


async def test_the_tool_runs_with_the_changed_input_and_the_model_is_told(session, model):
    run_id, named = await waiting(session, model)
    decided = await session.call("approval.decide", **named, approve=True, input={"amount": 50}, actor="user-7")
    again = await session.call("approval.decide", **named, approve=True, input={"amount": 1}, actor="user-8")
    assert (await session.answer("Paid"))["input"] == {"amount": 50}
    await session.end_of(run_id)

    expected = {"input": {"amount": 50}, "requested_input": {"amount": 500}, "decided_by": "user-7"}
    for approval in (decided, again, *(await session.call("approval.list"))["approvals"]):
        assert approval.items() >= expected.items()
    assert model.requests[-1].turns[-1].text == '[The approver changed the input of this call to {"amount":50}.]\nPaid'


async def test_a_deferred_call_is_redeemed_with_the_changed_input(session, model):
    run_id, named = await waiting(session, model, "deferred")
    await session.end_of(run_id)
    model.script(Reply(calls=[Call("approval_redeem", {"id": named["approval_id"]})]))
    await session.call("approval.decide", **named, approve=True, input={"amount": 50})
    assert (await session.next_call())["input"] == {"amount": 50}
    assert re.search(r'granted.*changed the input of this call to \{"amount":50\}', model.requests[-1].turns[-1].text)


async def test_the_same_input_is_no_change(session, model):
    _, named = await waiting(session, model)
    assert "requested_input" not in await session.call("approval.decide", **named, approve=True, input={"amount": 500})


@pytest.mark.parametrize(
    ("decision", "words"),
    [
        ({"approve": True, "input": {"amount": "50"}}, "at /amount"),
        ({"approve": True, "input": {}}, "required"),
        ({"approve": True, "input": {"amount": 89014103211118510720}}, "exactly"),
        ({"approve": True, "input": {"amount": 1e30}}, "exactly"),
        ({"approve": False, "input": {"amount": 50}}, "leave out input"),
        ({"approve": True, "inputs": {"amount": 50}}, "inputs"),
    ],
)
async def test_a_change_that_cannot_be_made_decides_nothing(session, model, decision, words):
    _, named = await waiting(session, model)
    assert words in (await session.refused("approval.decide", **named, **decision))["error"]
    (approval,) = (await session.call("approval.list"))["approvals"]
    assert (approval["status"], approval["input"]) == ("committed", {"amount": 500})
