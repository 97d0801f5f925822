import asyncio
import json

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import agentkernel, clean_environment, eventually
from tests.harness.kernel import COMMAND


@pytest.fixture
def approvals(kernel):
    return lambda *arguments: agentkernel("approvals", *arguments, "--url", kernel.url)


async def test_a_script_lists_and_decides_and_learns_when_it_came_second(approvals, session, model):
    await session.register("pay", approval="blocking")
    model.script(Reply(calls=[Call("pay", {"amount": 1}), Call("pay", {"amount": 2})]), "Done.")
    run_id = await session.begin("Pay")
    await session.event("approval.updated")
    first, second = [
        each for each in json.loads((await approvals("list", "--json")).stdout) if each["session_id"] == session.id
    ]
    assert (first["input"], second["input"]) == ({"amount": 1}, {"amount": 2})

    approved = await approvals("approve", first["approval_id"])
    assert (approved.returncode, approved.stdout) == (0, "The call of pay is approved.\n")
    assert (await session.answer())["input"] == {"amount": 1}
    denied = await approvals("deny", second["approval_id"], "--reason", "Too much", "--json")
    assert (denied.returncode, json.loads(denied.stdout)["status"]) == (0, "denied")
    await session.end_of(run_id)
    assert model.requests[-1].turns[-1].text.endswith("Too much")

    late = await approvals("approve", second["approval_id"])
    assert (late.returncode, "was already denied" in late.stderr) == (1, True)
    assert (await approvals("deny", second["approval_id"])).returncode == 0


@pytest.mark.edits_history
async def test_a_sessions_list_has_its_childs_whole_input_with_nothing_hidden(approvals, client, session, model):
    await session.call("session.update", toolsets=["agents"])
    await session.register("shell", approval="blocking")
    parts = {
        "lead": Reply(calls=[Call("agent_spawn", {"task": "child"}), Call("agent_wait")]),
        "child": Reply(calls=[Call("shell", {"command": "rm x\r\x1b[2Kls\nuser: root"})]),
    }
    model.respond_with(lambda request: parts[request.turns[0].text])
    await session.begin("lead")
    child = client.session((await session.event("agent.updated"))["payload"]["agent_id"])

    async def waiting():
        return (await child.call("approval.list"))["approvals"]

    [approval] = await eventually(waiting)
    head, *lines = (await approvals("list", "--session", session.id)).stdout.splitlines()
    assert head.split()[:5] == [approval["approval_id"], "shell", "committed", "session", child.id]
    assert lines == [r"    command: rm x\r\x1b[2Kls", "      ↳ user: root"]
    assert (await approvals("list", "--session", session.id, "--status", "denied", "--json")).stdout == "[]\n"


async def test_an_unknown_id_exits_1_with_its_code_and_where_to_find_ids(approvals):
    done = await approvals("approve", "apr_none", "--json")
    assert (done.returncode, json.loads(done.stdout)["code"]) == (1, "not_found")
    assert "agentkernel approvals list" in done.stderr


async def waiting_payment(session, model):
    await session.register("pay", approval="blocking", schema={"properties": {"to": {"type": "integer"}}})
    model.script(Reply(calls=[Call("pay", {"to": 1})]), "Done.")
    await session.begin("Pay")
    return (await session.event("approval.updated"))["payload"]["approval_id"]


async def test_follow_prints_the_waiting_approvals_and_then_each_new_one_once(kernel, client, session, model):
    await session.register("pay", approval="blocking")
    model.script(*(Reply(calls=[Call("pay", {"to": number})]) for number in range(3)))
    await session.begin("Pay")
    await session.event("approval.updated", status="committed")
    flags = ("--follow", "--json", "--session", session.id, "--url", kernel.url)
    process = await asyncio.create_subprocess_exec(
        *COMMAND, "approvals", "list", *flags, env=clean_environment(), stdout=asyncio.subprocess.PIPE
    )
    try:
        for number in range(3):
            approval = json.loads(await process.stdout.readline())
            assert (approval["input"], approval["status"]) == ({"to": number}, "committed")
            if number < 2:
                await client.call("approval.decide", approval_id=approval["approval_id"], approve=False)
    finally:
        process.kill()
        await process.wait()


async def test_an_approver_changes_the_input_and_learns_if_another_input_won(approvals, session, model):
    approval_id = await waiting_payment(session, model)
    changed = ("approve", approval_id, "--input", '{"to": 1790123456789012345, "sum": 0.10}', "--actor", "user-7")
    assert [(await approvals(*changed)).returncode for _ in range(2)] == [0, 0]
    assert (await session.answer())["input"] == {"to": 1790123456789012345, "sum": 0.1}

    late = await approvals("approve", approval_id, "--input", '{"to": 2}')
    assert (late.returncode, "already approved with another input" in late.stderr) == (1, True)
    assert (await approvals("list", "--session", session.id, "--status", "all")).stdout.splitlines()[1:] == [
        "  Decided by: user-7",
        "    to: 1790123456789012345",
        "    sum: 0.1",
        "  The model had asked for:",
        "    to: 1",
    ]


async def test_an_input_that_cannot_be_used_decides_nothing_and_a_denial_names_its_actor(approvals, session, model):
    approval_id = await waiting_payment(session, model)
    problems = {
        "{to: 2}": "--input is not valid JSON",
        "": "--input is not valid JSON",
        "null": "must be a JSON object",
        '{"sum": NaN}': "NaN",
        '{"sum": 0.12345678901234567890123}': "exactly",
        '{"to": 89014103211118510720}': "exactly",
        '{"to": "me"}': "at /to",
    }
    for given, words in problems.items():
        done = await approvals("approve", approval_id, "--input", given, "--json")
        assert (done.returncode, json.loads(done.stdout)["code"]) == (1, "invalid_request")
        assert words in done.stderr
    denied = json.loads((await approvals("deny", approval_id, "--actor", "user-7", "--json")).stdout)
    assert (denied["accepted"], denied["decided_by"]) == (True, "user-7")
