"""Every row of the command table, tried from another tenant and with each role.

A new command is tested as soon as it is in the table. If it needs a field that `create_examples` has no value for,
this fails until it has one.
"""

import asyncio
import contextlib
import json
import sqlite3

from agentkernel_protocol.commands import COMMANDS
from agentkernel_server.testing import Call, Reply

SESSION = "same-id"
PRIVATE = "private"
"""In all that the owner stores, and in nothing that another sends."""
FOREIGN_IDS = {"run_id", "call_id", "approval_id", "source_session_id", "seed_id"}
# Optional fields without which a command would do nothing, or be refused for its own reasons.
WORTH_SENDING = {"message", "if_busy", "title", "permanent", "model", "request"}
EXCEPTIONS = {
    "session.send": {"wait": False},
    "session.retry": {"wait": False, "if_busy": "interrupt"},
    "context.seed.set": {"seed_id": None},
    "context.preview": {"step": 1},
    "session.fork": {"step": 1},
    "schedule.put": {"agent": "agent", "cron": "0 0 1 1 *"},
    "session.purge": {"account": "account"},
    "token.issue": {"session_id": SESSION, "agent": "agent"},
    "budget.set": {"max_tokens": 10**9},
    "tool.call.detach": {"claim_id": "other"},
}


def reply(request):
    if request.turns[-1].text == f"{PRIVATE} work":
        return Reply(calls=[Call("tool", {"a": PRIVATE}), Call(f"{PRIVATE}_gated")])
    return f"{PRIVATE} answer" if PRIVATE in request.text else "Another answer"


async def create_examples(owner):
    """Creates one of everything for the tenant, and a run that waits. Returns a value for each field."""
    session = owner.session(SESSION)
    await owner.call("system_prompt.set", system_prompt=f"{PRIVATE} prompt")
    await owner.call("tool.register", tool_name=f"{PRIVATE}_gated", approval="blocking")
    await owner.call("agent.put", name="agent", description=PRIVATE, system_prompt=PRIVATE)
    await owner.call("budget.set", account="account", max_tokens=10**6)
    await owner.call("schedule.put", name="agent", agent="agent", message=PRIVATE, cron="0 0 1 1 *", account="account")
    await session.register("tool", description=PRIVATE, ack=True)
    await session.call("session.update", title=PRIVATE, account="account", metadata={PRIVATE: 1})
    await session.call("session.store.set", key="key", value=PRIVATE)
    await session.call("provider.update", model=f"{PRIVATE}-model")
    seed = (await session.call("context.seed.add", content=PRIVATE))["seed"]
    await session.send(f"{PRIVATE} question", metadata={PRIVATE: 1})
    message_id = (await session.messages())[0]["message_id"]
    run_id = await session.begin(f"{PRIVATE} work")
    call_id = (await session.next_call())["call_id"]
    await owner.call("tool.call.ack", call_id=call_id, claim_id="other")
    return {
        "run_id": run_id,
        "call_id": call_id,
        "name": "agent",
        "agent": "agent",
        "version": 1,
        "account": "account",
        "group_by": "model",
        "hook_id": "hook",
        "action": "allow",
        "approval_id": (await session.event("approval.updated"))["payload"]["approval_id"],
        "seed_id": seed["seed_id"],
        "source_session_id": SESSION,
        "new_session_id": "fork",
        "tool_name": "tool",
        "if_busy": "queue",
        "role": "user",
        "mode": "none",
        "key": "key",
        "value": "other",
        **dict.fromkeys(["message_id", "start_message_id", "through_message_id"], message_id),
        **dict.fromkeys(["approve", "permanent", "request"], True),
        **dict.fromkeys(["message", "content", "summary", "system_prompt", "title", "model", "claim_id"], "other"),
    }


def payload_of(command, values):
    fields = command.params.model_fields
    names = [name for name, field in fields.items() if field.is_required() or name in FOREIGN_IDS | WORTH_SENDING]
    assert set(names) <= set(values), f"add a value for each field of {command.name} to create_examples"
    payload = {name: values[name] for name in names} | EXCEPTIONS.get(command.name, {})
    return {name: value for name, value in payload.items() if value is not None}


async def attempt(client, command, values, session_id=SESSION):
    """Returns the failure's code, or `ok`."""
    request_id = await client.start(command.name, session_id, **payload_of(command, values))
    response = await client.response(request_id)
    if response["success"]:
        return "not_found" if response["payload"].get("status") == "not_found" else "ok"
    return response["payload"]["code"]


async def attempts(client, command, values):
    """With the session's id, and where it is optional also without."""
    return {
        await attempt(client, command, values, each)
        for each in {SESSION, SESSION if command.scope == "session" else None}
    }


async def all_that_is_seen(client, values):
    seen = {}
    for command in COMMANDS.values():
        if command.role == "observer" and command.name not in ("events.subscribe", "events.unsubscribe"):
            for session_id in (SESSION, None) if command.scope == "optional" else (SESSION,):
                if session_id or command.name != "tool.get":
                    seen[command.name, session_id] = await client.call(
                        command.name, session_id, **payload_of(command, values)
                    )
    return _timeless(seen)


def _timeless(value):
    if isinstance(value, dict):
        return {name: _timeless(each) for name, each in value.items() if name != "duration_ms"}
    return list(map(_timeless, value)) if isinstance(value, list) else value


def stored(kernel):
    with contextlib.closing(sqlite3.connect(kernel.data_dir / "kernel.db")) as database:
        return list(database.iterdump())


async def test_no_command_crosses_a_tenant_or_exceeds_a_role(new_kernel, join, model):
    model.check_prefix = False
    model.respond_with(reply)
    kernel = await new_kernel(model=model, env={"AGENTKERNEL_TOKEN": "the-operators-own-token"})
    owner, observer = await join(kernel, "owner"), await join(kernel, "owner", "observer")
    values = await create_examples(owner)
    seen, rows, events = (
        await all_that_is_seen(owner, values),
        await asyncio.to_thread(stored, kernel),
        len(owner.events()),
    )

    for command in COMMANDS.values():
        outcomes = await attempts(observer, command, values)
        assert "ok" in outcomes if command.role == "observer" else outcomes == {"forbidden"}, command.name
    assert await asyncio.to_thread(stored, kernel) == rows, "A command that is open to observers changed something."

    strangers = [await join(kernel, "default"), await join(kernel, "stranger")]
    for stranger in strangers:
        for command in COMMANDS.values():
            outcomes = await attempts(stranger, command, values)
            if not FOREIGN_IDS.isdisjoint(payload_of(command, values)) and command.name != "session.messages":
                assert outcomes == {"not_found"}, command.name
            # Or a later command would find the stranger's own session of that name.
            await stranger.call("session.delete", SESSION, permanent=True)
        await stranger.call("tool.register", tool_name="tool")
        await stranger.call("events.subscribe", SESSION)
    assert await all_that_is_seen(owner, values) == seen
    assert (await owner.call("session.store.get", SESSION, key="key"))["value"] == PRIVATE
    assert len(owner.events()) == events

    await owner.call("tool.execute.result", call_id=values["call_id"], result=PRIVATE)
    await owner.call("approval.decide", approval_id=values["approval_id"], approve=True)
    await owner.session(SESSION).answer(tool_name=f"{PRIVATE}_gated")
    assert (await owner.session(SESSION).end_of(values["run_id"]))["content"] == f"{PRIVATE} answer"
    for stranger in strangers:
        await stranger.call("system.stats")
        assert PRIVATE not in json.dumps(stranger.frames)
    assert not any(PRIVATE.encode() in request.raw and b"other" in request.raw for request in model.requests)

    # The same payloads do work where they belong, so those refusals were for the tenant or the role.
    for number, command in enumerate(COMMANDS.values()):
        values = await create_examples(await join(kernel, f"tenant-{number}"))
        client = await join(kernel, f"tenant-{number}", "client")
        if command.name == "session.message.redact":
            await client.call("run.cancel", SESSION)
        expected = "forbidden" if command.role == "admin" else "conflict" if command.name == "run.resume" else "ok"
        assert await attempt(client, command, values) == expected, command.name
