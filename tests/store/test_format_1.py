"""Every release must open the first release's data. If this fails, add a migration; do not make the folder again."""

import json
import shutil
from pathlib import Path

import pytest
from websockets import InvalidStatus

from tests.harness import agentkernel

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"


def recorded(session_id, name):
    return [json.loads(line) for line in (FORMAT_1 / "sessions" / session_id / name).read_bytes().splitlines()]


async def test_a_data_folder_of_the_first_format_opens_and_its_runs_finish(new_kernel, connect, model, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "k/data")
    # The call has been waiting since the folder was made.
    kernel = await new_kernel("--tool-grace", 10**9, folder=tmp_path / "k", model=model)
    await check_format_1_goes_on(kernel, connect, model)


async def check_format_1_goes_on(kernel, connect, model):
    with pytest.raises(InvalidStatus, match="401"):
        await connect(kernel)
    client = await connect(kernel, additional_headers={"Authorization": "Bearer ak_not-a-secret"})
    history, waiting, gated, deleted = map(client.session, ("history", "waiting", "gated", "deleted"))

    messages = await history.messages()
    assert [each["content"] for each in messages] == [each["content"] for each in recorded("history", "messages.jsonl")]
    assert [each["hidden"] for each in messages] == [True] * 4 + [False] * 4
    deltas = [event["payload"]["delta"] for event in await history.log() if event["event_type"] == "model.delta"]
    assert deltas[:2] == ["Hello ", "there."]
    assert (await client.call("session.list", metadata={"user": 7}, query="trip"))["total"] == 1
    old_run, _, _ = (await client.call("run.list"))["runs"]
    steps = await client.call("run.steps", run_id=old_run["run_id"])
    failure = await client.refused("context.preview", run_id=old_run["run_id"], step=1)
    assert (steps["steps"], steps["warnings"], "upgraded" in failure["error"]) == ([], [failure["error"]], True)
    for session in (waiting, gated):
        await session.call("session.state")  # An older release's calls are listed once their run has been recovered.
    assert sorted(call["state"] for call in (await client.call("tool.call.list"))["calls"]) == [
        "awaiting_approval",
        "claimed",
    ]
    assert (await history.send("Hello.", idempotency_key="first"))["content"] == "Hello there."
    await history.call("context.trim.set", mode="none")
    await history.send("Go on.")
    [request] = model.requests
    assert request.system == "Be brief.\n\nLikes tea.\n\nSummary of the earlier conversation:\nThey said hello."
    assert (request.tools, request.turns[0].text, len(request.turns)) == (["look"], "The weather?", 5)

    state = await waiting.call("session.state")
    [call], [queued] = state["pending_tools"], state["queued_runs"]
    await waiting.register("ship", ack=True)
    assert not (await client.call("tool.call.ack", call_id=call["call_id"], claim_id="second"))["claimed"]
    model.script("Shipped.", "Nothing more.")
    await client.call("tool.execute.result", call_id=call["call_id"], result="done")
    assert (await waiting.end_of(state["active_run"]["run_id"]))["content"] == "Shipped."
    assert (await waiting.end_of(queued["run_id"]))["content"] == "Nothing more."
    assert (waiting.events("tool.call.request"), model.requests[-1].system) == ([], "The tenant's prompt.")

    [approval] = (await client.call("approval.list", status="committed"))["approvals"]
    run_id = (await gated.call("session.state"))["active_run"]["run_id"]
    await gated.register("pay", approval="blocking")
    model.script("Paid.")
    await client.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    await gated.answer("ok", input={"sum": 5})
    assert (await gated.end_of(run_id))["content"] == "Paid."

    await deleted.insert("user", "A namesake.")
    assert [event["event_seq"] for event in await deleted.log()] == [4, 5]


async def test_the_session_folders_of_the_first_format_are_imported(tmp_path):
    done = await agentkernel("import", FORMAT_1, "--data-dir", tmp_path)

    assert (done.returncode, done.stdout.count("Imported")) == (0, 3), done.stderr
    for name in ("messages.jsonl", "events.jsonl"):
        lines = (tmp_path / "sessions/history" / name).read_bytes().splitlines()
        assert list(map(json.loads, lines)) == recorded("history", name)
