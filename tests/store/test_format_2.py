"""Every release must open the data of release 0.2. If this fails, add a migration; do not make the folder again.

The kernel's clock starts at the time when the folder was made, so that nothing in it has expired.
"""

import json
import shutil
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from websockets import InvalidStatus

from agentkernel_server.testing import Call, Reply
from tests.fixtures.make_format_2 import MADE_AT, answer_hook, environment
from tests.gateway.access.guard import bearer
from tests.harness import eventually
from tests.harness.forks import FORKS
from tests.store.reads import changes_since
from tests.system.durability.processes import ForkedKernel
from tests.system.durability.wall_clock import set_wall_clock, shift_wall_clock

FORMAT_2 = Path(__file__).parents[1] / "fixtures/format-2"
FLAGS = ("--shared-tool-seconds", 10**6)


def clock_of_format_2():
    clock = FORKS.RawValue("q", 0)
    set_wall_clock(clock, MADE_AT + timedelta(minutes=2))
    return clock


@pytest.mark.single_node
async def test_a_data_folder_of_the_second_format_opens_whole_and_goes_on(new_kernel, connect, model, tmp_path):
    shutil.copytree(FORMAT_2, tmp_path / "k/data")
    clock = clock_of_format_2()
    options = {"env": environment(model), "node": ForkedKernel, "fault": partial(shift_wall_clock, clock)}
    kernel = await new_kernel(*FLAGS, folder=tmp_path / "k", **options)
    await check_format_2_goes_on(kernel, connect, model, clock)


async def check_format_2_goes_on(kernel, connect, model, clock):
    facts = json.loads((FORMAT_2 / "facts.json").read_text())
    admin, expiring, user = (bearer(facts["tokens"][name]) for name in ("admin", "expiring", "user"))
    client = await connect(kernel, **admin)
    assert await changes_since(facts["reads"], client) == []
    await check_cut_request(client)
    bill = await client.call("usage.list")
    model.requests.clear()

    await check_agents_and_steps(client, model)
    await check_secrets_and_context(await connect(kernel, **expiring), model)
    await check_hook_and_detached_call(client, model)
    end_user = await connect(kernel, **user)
    await end_user.raw({"command": "session.messages", "request_id": "own", "session_id": "keyed"})
    assert (await end_user.response("own"))["payload"]["messages"][0]["text"] == "Hello."
    assert (await end_user.refused("session.messages", "handed"))["code"] == "forbidden"

    new_records = (await client.call("usage.list", cursor=bill["next_cursor"]))["records"]
    assert len(new_records) == len(model.requests)
    costs = [each["usage"]["cost_usd"] for each in bill["records"] + new_records if each["account"] == "ada"]
    assert (await client.call("budget.get", account="ada"))["spent"]["cost_usd"] == pytest.approx(sum(costs))

    await client.call("session.delete", "keyed", permanent=True)
    model.script("All is well.")
    set_wall_clock(clock, MADE_AT + timedelta(days=3))
    await check_time_has_passed(client)
    for token in (expiring, user):
        with pytest.raises(InvalidStatus, match="401"):
            await connect(kernel, **token)


async def check_cut_request(client):
    """The kernel was killed during this request, which had a reservation."""

    async def ended():
        return (await client.call("run.list", "cut"))["runs"]

    assert [run["status"] for run in await eventually(ended, 60)] == ["completed"]
    records = (await client.call("usage.list", account="cy"))["records"]
    assert [each["outcome"] for each in records] == ["interrupted", "completed"]
    assert (await client.call("budget.get", account="cy"))["reserved"]["tokens"] == 0


async def check_agents_and_steps(client, model):
    run_id = (await client.call("run.list"))["runs"][0]["run_id"]
    past = [await client.call("context.preview", run_id=run_id, step=step, request=True) for step in (1, 2)]
    assert [each["request"]["messages"][0]["content"] for each in past] == ["Triage, second version.", "Bill."]
    assert (await client.call("agent.put", name="retired"))["version"] == 2

    handed = client.session("handed")
    await handed.call("events.subscribe")
    await client.call("tool.register", tool_name="refund", approval="deferred")
    [approval] = (await client.call("approval.list", status="pending"))["approvals"]
    model.script(Reply(calls=[Call("approval_redeem", {"id": approval["approval_id"]})]), "Refunded.")
    await client.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    await handed.answer("done", input={"note": "long " * 210})
    await handed.event("run.completed")
    assert (await handed.transcript())[-2:] == [("user", "done"), ("assistant", "Refunded.")]
    assert model.requests[-1].system == "Bill."


async def check_secrets_and_context(client, model):
    keyed = client.session("keyed")
    assert (await keyed.send("Hello.", idempotency_key="first"))["content"] == "Hello there."
    await keyed.send("Go on.")
    request = model.requests[-1]
    assert (request.headers["authorization"], request.body["user"]) == ("Bearer HIDDEN-key", "HIDDEN-body")
    assert request.system.startswith("Triage, first version.\n\nLikes tea.")
    assert (request.system.endswith("They said hello."), request.turns[0].text) == (True, "Go on.")

    await keyed.call("context.revert", version=1)
    assert not any(message["hidden"] for message in await keyed.messages())
    stored = await keyed.call("session.store.get", key="job/1")
    assert stored["value"] == {"token": "HIDDEN-value"}
    await keyed.call("session.store.set", key="job/1", value=2, expected_version=stored["version"])


async def check_hook_and_detached_call(client, model):
    await client.call("hook.register", name="mask")
    sending = await client.start("session.send", "screened", message="Unscreened.")
    await answer_hook(client, "Screened.")
    await client.result(sending)
    assert [turn.text for turn in model.requests[-1].turns] == ["[This content was removed.]", "Noted.", "Screened."]

    [call] = (await client.call("tool.call.list", state="detached"))["calls"]
    dump_id = (await client.session("detached").messages())[2]["content"][0]["tool_use_id"]
    model.script(Reply(calls=[Call("result_read", {"call_id": dump_id, "offset": 1596})]), "Blue it is.")
    await client.call("tool.execute.result", call_id=call["call_id"], result="Blue.")
    assert (await client.call("run.get", run_id=call["run_id"], wait=True))["content"] == "Blue it is."
    shortened, answer, rest = (turn.text for turn in model.requests[-1].turns if turn.role == "tool")
    assert ("result_read" in shortened, answer, "row last" in rest) == (True, "Blue.", True)


async def check_time_has_passed(client):
    """The daily schedule fires, a retention ends, and the temporary fork follows its deleted source."""

    async def only_the_new_session_joined():
        sessions = (await client.call("session.list"))["sessions"]
        others = [each for each in sessions if each["session_id"] not in ("handed", "detached", "cut")]
        return len(sessions) == 4 and [each["title"] for each in others] == ["daily"]

    await eventually(only_the_new_session_joined, 60)
    daily, later = (await client.call("schedule.list"))["schedules"]
    assert (await client.call("run.get", run_id=daily["last_run_id"], wait=True))["content"] == "All is well."
    assert (later["last_run_id"], later["next_at"]) == (None, "2026-06-01T00:00:00.000Z")
