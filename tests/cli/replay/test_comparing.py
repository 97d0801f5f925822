import re

import pytest

from agentkernel_server.testing import Call, Failure, Reply
from tests.cli.replay.recording import ORDER, calling, record, session_ids, verdicts
from tests.harness import agentkernel


@pytest.fixture(autouse=True)
async def tools(session):
    for name in ("look", "refund"):
        await session.register(name, schema=ORDER)


async def test_the_same_calls_exit_with_0_and_leave_everything_as_it_was(session, client, model, replay):
    run_id = await record(session, model, "Late", calling("look"), "On its way.")
    before = await session.log()
    model.script(calling("look"), Reply("It is coming.", input_tokens=50, output_tokens=5))
    code, report = await replay("--model", "newer")
    call = {"name": "look", "input": {"order": 17}, "step": 1}
    assert (code, report["status"], report["left_out"]) == (0, "same", 0)
    assert report["turns"] == [
        {
            "run_id": run_id,
            "step": 1,
            "input": "Late",
            "status": "same",
            "calls": [{"status": "same", "recorded": call, "replayed": call}],
            "recorded": {"agent": None, "agent_version": None, "model": "scripted", "answer": "On its way."},
            "replayed": {"agent": None, "agent_version": None, "model": "newer", "answer": "It is coming."},
            "notes": [],
        }
    ]
    assert report["usage"]["input_tokens"] > 50
    assert (model.requests[-1].model, model.requests[-1].turns[-1].text) == ("newer", "result of look")
    assert (await session.log(), await session_ids(client)) == (before, ["ticket"])


async def test_a_call_that_the_record_lacks_ends_only_its_turn(session, model, replay):
    await record(session, model, "One", calling("look"), "First.")
    await record(session, model, "Two", "Second.")
    model.script(calling("refund"), "Second again.")
    code, report = await replay()
    assert (code, verdicts(report)) == (1, [[("not_in_record", "refund"), ("not_made", "look")], []])
    assert [turn["replayed"]["answer"] for turn in report["turns"]] == [None, "Second again."]
    assert [turn.text for turn in model.requests[-1].turns] == ["One", "", "result of look", "First.", "Two"]


@pytest.mark.parametrize(
    "recorded, replayed, statuses",
    [
        ([calling("look", "refund")], [calling("refund", "look"), "Done."], ["same", "same"]),
        ([calling("look", "refund")], [calling("refund"), calling("look"), "Done."], ["same", "same"]),
        ([calling("look"), calling("refund")], [calling("refund"), calling("look"), "Done."], ["same", "reordered"]),
        ([calling("refund")], [calling("refund"), calling("refund")], ["same", "not_in_record"]),
        ([calling("look")], [calling("look", order=18)], ["not_in_record", "not_made"]),
        ([calling("look", order="17")], [calling("look"), "Done."], ["same"]),
        ([calling("look")], [calling("look", order="17"), "Done."], ["same"]),
        ([calling("look", order=1)], [calling("look", order=True)], ["not_in_record", "not_made"]),
        ([], [calling("invented")], ["not_in_record"]),
    ],
)
async def test_calls_are_matched_by_name_input_and_order(session, model, replay, recorded, replayed, statuses):
    await record(session, model, "Go", *recorded, "Done.")
    model.script(*replayed)
    code, report = await replay()
    assert [status for status, _ in verdicts(report)[0]] == statuses
    assert code == (0 if set(statuses) == {"same"} else 1)


async def test_a_call_that_was_refused_is_refused_again_and_the_turn_goes_on(session, model, replay):
    replies = Reply(calls=[Call("look", {"order": "soon"}), Call("refund", {"order": 17})]), "Done."
    model.script(*replies, *replies)
    run_id = await session.begin("Go")
    await session.answer()
    await session.end_of(run_id)
    code, report = await replay()
    assert (code, verdicts(report)) == (0, [[("same", "look"), ("same", "refund")]])
    assert model.requests[3].turns == model.requests[1].turns
    assert report["turns"][0]["notes"][0].startswith("The kernel refused a call of look")


async def test_the_table_shows_both_sides_and_no_text_can_control_the_terminal(session, kernel, model):
    await record(session, model, "Late\x1b[2J\nTurn 2: x", calling("look"), "[bold]Old[/bold] 你好")
    model.script("New\x1b]0;x\x07\u202e\nsame")
    done = await agentkernel("replay", "ticket", "--url", kernel.url, env={"COLUMNS": "100"})
    rows = [[cell.strip() for cell in line.split("│")[1:-1]] for line in done.stdout.splitlines() if "│" in line]
    assert rows == [
        ["", "Recorded: scripted", "Replayed: scripted"],
        ["NOT MADE", 'look {"order": 17}', ""],
        ["answer", "[bold]Old[/bold] 你好", r"New\x1b]0;x\x07\u202e"],
        ["", "", "same"],
    ]
    assert done.stdout.startswith("Turn 1: Late\\x1b[2J Turn 2: x\n")
    assert not re.search("[\x1b\x07\u202e]", done.stdout + done.stderr)
    assert (done.returncode, done.stdout.splitlines()[-2]) == (1, "The calls differ in 1 of 1 turn.")


async def test_errors_exit_with_2_and_leave_nothing(session, client, model, replay):
    assert (await replay())[1]["code"] == "conflict"
    await record(session, model, "Hello", "Hi.")
    await client.call("agent.put", name="support")
    for flags, session_id, wanted in [
        ((), "absent", "not_found"),
        (("--agent", "absent"), "ticket", "not_found"),
        (("--agent", "support@2"), "ticket", "not_found"),
        (("--agent", ""), "ticket", "invalid_request"),
        (("--model", ""), "ticket", "invalid_request"),
    ]:
        code, report = await replay(*flags, session_id=session_id)
        assert (code, report["status"], report["code"]) == (2, "failed", wanted)
    model.script(Failure(401))
    code, report = await replay()
    assert (code, report["status"], report["turns"][0]["code"]) == (2, "failed", "provider_auth")
    assert await session_ids(client) == ["ticket"]
