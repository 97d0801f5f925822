"""An unknown field is refused where ignoring it would allow more than the client meant."""

import pytest

from agentkernel_protocol.commands import COMMANDS
from agentkernel_server.commands.validation import params_of
from agentkernel_server.errors import KernelError
from agentkernel_server.testing import Call, Reply

DECISION = {"approval_id": "apr_1", "approve": True}
TOOL = {"tool_name": "pay"}


@pytest.mark.parametrize(
    ("command", "frame", "words"),
    [
        ("approval.decide", {"payload": DECISION | {"Input": {}}}, "no field 'Input'; did you mean input?"),
        ("approval.decide", {"payload": DECISION, "input": {}}, "no field 'input' beside payload"),
        ("approval.decide", {"payload": DECISION, "reason": "x"}, "no field 'reason' beside payload"),
        ("session.send", {"payload": {"limits": {"max_step": 1}}}, "'limits.max_step'; did you mean max_steps?"),
        ("session.retry", {"payload": {"limits": {"max_cost": 1}}}, "'limits.max_cost'"),
        ("session.update", {"payload": {"limits": {"steps": 1}}}, "'limits.steps'"),
        ("session.update", {"payload": {"sharedTools": []}}, "did you mean shared_tools?"),
        ("session.send", {"payload": {"limit": {"max_steps": 1}}}, "did you mean limits?"),
        ("session.send", {"payload": {"max_steps": 1}}, "did you mean limits.max_steps?"),
        ("session.send", {"payload": {"idempotencyKey": "k"}}, "did you mean idempotency_key?"),
        ("session.send", {"payload": {}, "idempotency_key": "k"}, "'idempotency_key' beside payload"),
        ("session.message.insert", {"payload": {"idempotence_key": "k"}}, "did you mean idempotency_key?"),
        ("context.seed.add", {"payload": {"idempotency": "k"}}, "did you mean idempotency_key?"),
        ("context.reset", {"payload": {"expected_verison": 0}}, "did you mean expected_version?"),
        ("tool.register", {"payload": TOOL | {"aproval": "blocking"}}, "did you mean approval?"),
        ("tool.register", {"payload": TOOL | {"requires_approval": True}}, "did you mean approval?"),
        ("tool.register", {"payload": TOOL | {"approvalWhen": {}}}, "did you mean approval_when?"),
        ("tool.register", {"payload": TOOL, "approval": "blocking"}, "'approval' beside payload"),
    ],
)
def test_a_misspelt_or_misplaced_guard_is_refused_by_name(command, frame, words):
    with pytest.raises(KernelError) as caught:
        params_of(COMMANDS[command], frame)
    assert (caught.value.code, words in caught.value.message) == ("invalid_request", True), caught.value.message


@pytest.mark.parametrize(
    ("command", "frame", "warnings"),
    [
        ("approval.decide", {"type": "command", "session_id": "s", "payload": DECISION | {"input": None}}, 0),
        ("session.send", {"payload": {"stream": True, "session_id": "s", "max_tokens": 5}, "timestamp": 1}, 3),
        ("tool.register", {"payload": TOOL | {"version": 2, "app": "x", "requires_approval": False}}, 3),
        ("context.reset", {"payload": {"reason": "x"}}, 1),
    ],
)
def test_other_unknown_fields_get_only_a_warning(command, frame, warnings):
    assert len(params_of(COMMANDS[command], frame)[1]) == warnings


async def test_a_decision_with_misnamed_input_leaves_the_approval_undecided(session, model):
    await session.register("pay", approval="blocking")
    model.script(Reply(calls=[Call("pay", {"amount": 500})]))
    await session.begin("Pay")
    approval_id = (await session.event("approval.updated"))["payload"]["approval_id"]
    failure = await session.refused("approval.decide", approval_id=approval_id, approve=True, arguments={"amount": 50})
    assert (failure["code"], "'arguments'" in failure["error"]) == ("invalid_request", True)
    assert [each["status"] for each in (await session.call("approval.list"))["approvals"]] == ["committed"]


@pytest.mark.parametrize(
    ("name", "given", "unknown"),
    [
        ("agent_decide", DECISION, "input"),
        ("agent_spawn", {"task": "Pay"}, "askFirst"),
    ],
)
async def test_a_built_in_tool_that_decides_or_restricts_refuses_an_unknown_field(session, model, name, given, unknown):
    await session.call("session.update", toolsets=["agents"])
    model.script(Reply(calls=[Call(name, given | {unknown: ["pay"]})]), "done")
    await session.send("Go")
    assert f"no field {unknown!r}" in (await session.event("tool.call.result"))["payload"]["result"]
