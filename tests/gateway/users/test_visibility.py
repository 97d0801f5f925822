"""Every command and event, with a marked secret in each place that an end user must not see."""

import json
import re

import pytest

from agentkernel_protocol.commands import COMMANDS
from agentkernel_protocol.events import EVENTS
from agentkernel_protocol.users import USER_COMMANDS, USER_EVENTS
from agentkernel_server.commands.users import visibility
from agentkernel_server.model.users import User
from agentkernel_server.testing import Call, Failure, Reply
from tests.harness.http import Http

CLOSED_FIELDS = {"usage", "cost_usd", "provider", "model", "account", "run_metadata", "session_metadata", "context"}


def secrets_in(value):
    return set(re.findall(r"secret-([a-z]+)", json.dumps(value)))


def field_names(value):
    if isinstance(value, dict):
        return {*value, *field_names(list(value.values()))}
    return {name for each in value for name in field_names(each)} if isinstance(value, list) else set()


async def converse(backend, user, model, session_id):
    """Puts every kind of content in the session, and leaves a run waiting. Returns a value for each required field."""
    own, session = user.session(session_id), backend.session(session_id)
    await session.call("context.seed.add", content="secret-seed")
    await session.call("session.update", metadata={"id": "secret-metadata"})
    await session.register("lookup", description="secret-description")
    await session.register("refund", approval="blocking")
    await session.register("later", approval="deferred")
    await session.register("ask", external=True)
    await own.call("events.subscribe")

    pin = Call("context_pin", {"label": "a", "content": "secret-pin"})
    calls = [Call("lookup", {"q": "secret-input"}), Call("later", {"q": "secret-approval"}), pin]
    model.script(Failure(500, "secret-error"), Reply("Looking", thinking="secret-thinking", calls=calls), "Found it")
    run_id = await own.begin("Where is it?")
    call = await session.next_call(tool_name="lookup")
    await backend.call("tool.call.progress", call_id=call["call_id"], progress="secret-progress")
    await backend.call("tool.execute.result", call_id=call["call_id"], result="secret-output")
    await own.end_of(run_id)

    model.script(Failure(400, "secret-error"))
    [deferred] = (await session.call("approval.list"))["approvals"]
    await backend.call("approval.decide", approval_id=deferred["approval_id"], approve=False, reason="secret-note")
    failed = await own.event("run.failed")
    assert (await own.call("run.get", run_id=failed["run_id"]))["code"] == "provider_error"
    model.script(Failure(401, "secret-error"))
    assert (await own.refused("session.send", message="Again"))["code"] == "provider_error"
    await own.refused("session.send", videos=["AAAAGGZ0eXBtcDQy"])

    model.script(Reply(calls=[Call("refund", {"q": "secret-approval"}), Call("ask", {"q": "Which colour?"})]))
    await own.begin("Refund it")
    approval = (await own.event("approval.updated", tool_name="refund"))["payload"]
    assert (await own.event("tool.call.detached"))["payload"]["input"] == {"q": "Which colour?"}
    await session.insert("assistant", "One moment")
    return {"run_id": run_id, "call_id": call["call_id"], "approval_id": approval["approval_id"], "approve": False}


@pytest.mark.edits_history
@pytest.mark.parametrize(
    ("options", "visible"),
    [
        ({}, set()),
        ({"can_approve": True}, {"approval"}),
        ({"show": ["thinking"]}, {"thinking"}),
        ({"show": ["tools"]}, {"input", "progress", "output", "approval"}),
    ],
)
async def test_a_user_sees_no_secret_through_any_command_or_event(
    kernel, backend, issue, join, model, prefix, options, visible
):
    token, session_id = await issue(**options), f"{prefix}chat"
    user = await join(token)
    await backend.call("session.update", f"{prefix}secret-session", account="another")
    values = await converse(backend, user, model, session_id)

    for word in ("output", "note", "thinking", "input", "pin"):
        found = await user.call("session.messages", session_id, query=f"secret-{word}")
        assert found["total"] == (word == "output" and word in visible)
    assert (await user.call("session.messages", session_id, query="FOUND"))["total"] == 1
    listed = await user.call("session.list")
    assert (listed["total"], listed["sessions"][0]["summary"]) == (1, "Refund it")
    assert "default_title" not in listed["sessions"][0]

    async with Http(kernel, token) as http:
        pages = [(await http.get(f"/v1/ui/{name}/{session_id}/messages")).json() for name in ("ai-sdk", "ag-ui")]
    model.respond_with(lambda request: "Bye")
    for command in sorted(COMMANDS.values(), key=lambda command: command.role != "observer"):
        required = (name for name, field in command.params.model_fields.items() if field.is_required())
        response = await user.response(
            await user.start(command.name, session_id, **{name: values.get(name) for name in required})
        )
        if command.name not in USER_COMMANDS:
            assert response["payload"]["code"] == "forbidden", command.name
        elif command.role == "observer":
            assert response["success"], response

    assert secrets_in([user.hello, user.frames, pages]) == visible
    assert CLOSED_FIELDS.isdisjoint(field_names(user.frames))
    assert {each["event_type"] for each in user.events()} <= set(USER_EVENTS)
    everything = secrets_in(await backend.call("events.pull", session_id))
    assert everything >= {"seed", "metadata", "account", "model", "error", "thinking", "pin", "input", "note"}


@pytest.mark.parametrize("name", [*EVENTS, "event.new"])
def test_a_new_event_or_field_is_closed(name):
    user = User("id", "s", "", "agent", "account", {}, shows_tools=True, shows_thinking=True, can_approve=True)
    fields = EVENTS[name][0].model_fields if name in EVENTS else {}
    payload = dict.fromkeys(fields, "") | {"new": "secret-new", "citations": [{"url": "", "new": "secret-new"}]}
    envelope = dict.fromkeys(["session_id", "run_id", "trace_id", "timestamp", "id", "event_seq"], "")
    frame = {"type": "event", "event_type": name, **envelope, "new": "secret-new", "payload": payload}
    shown = visibility.event(user, json.dumps(frame).encode())
    assert (shown is not None) == (name in USER_EVENTS or name == "tool.call.request")
    assert b"secret" not in (shown or b"")
    assert set(USER_EVENTS.get(name, ())) <= set(fields)


@pytest.mark.parametrize("name", USER_COMMANDS)
def test_the_allowlist_names_only_fields_that_exist(name):
    assert set(USER_COMMANDS[name].params) <= set(COMMANDS[name].params.model_fields)
    assert set(USER_COMMANDS[name].result) <= set(COMMANDS[name].result.model_fields)
