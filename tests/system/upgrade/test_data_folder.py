"""The previous release writes a data folder and is killed. This release starts on that folder."""

import asyncio

import pytest
from websockets import InvalidStatus

from agentkernel_server.testing import Call, Gate, Reply
from tests.gateway.access.guard import bearer
from tests.harness import clean_environment
from tests.harness.kernel import COMMAND
from tests.store.reads import changes_since, common_reads, record
from tests.system.durability.checks import check_files, claim, finish, requests_of
from tests.system.packaging.tools import run

pytestmark = [pytest.mark.long, pytest.mark.single_node, pytest.mark.timeout(600)]

SECRET = {"AGENTKERNEL_SECRET_KEY": "a long secret, made for this test"}
SESSIONS = ("keyed", "claimed", "gated", "deferred", "streaming")


async def token_command(old, kernel, *arguments):
    command = (*old.command, "token", *arguments, *kernel.where)
    return (await asyncio.to_thread(run, *command, env=clean_environment(**SECRET))).strip()


async def fill(client, model):
    """Returns the ids of the unfinished runs."""
    keyed, claimed, gated, deferred, streaming = map(client.session, SESSIONS)
    await keyed.use(model, api_key="HIDDEN-key", extra_body={"user": "HIDDEN-body"})
    await keyed.call("context.seed.add", content="Likes tea.", kind="user_preference")
    model.script("Hello there.", "Sunny, 晴.")
    await keyed.send("Hello.", idempotency_key="first")
    await keyed.send("The weather?")
    await keyed.call(
        "context.compact", summary="They said hello.", through_message_id=(await keyed.messages())[1]["message_id"]
    )

    await claimed.register("ship", ack=True)
    model.script(Reply(calls=[Call("ship", {"order": 1}), Call("ship", {"order": 2})]))
    run_ids = {"claimed": await claimed.begin("Ship both.")}
    first, second = [await claimed.next_call(input={"order": order}) for order in (1, 2)]
    assert await claim(claimed, first, "old") and await claim(claimed, second, "old")
    await finish(claimed, first, "shipped 1")
    run_ids["queued"] = await claimed.begin("And then?", if_busy="queue")

    await gated.register("pay", ack=True, approval="blocking")
    model.script(Reply(calls=[Call("pay", {"sum": 5})]))
    run_ids["gated"] = await gated.begin("Pay.")
    await gated.event("approval.updated")

    await deferred.register("deploy", approval="deferred")
    model.script(Reply(calls=[Call("deploy")]), "I have asked.")
    await deferred.send("Deploy.")

    model.script(Reply([gate := Gate(), "Never sent."]))
    run_ids["streaming"] = await streaming.begin("Tell a story.")
    await gate.reached()
    return run_ids


def files_with(kernel, text):
    return [path.name for path in kernel.data_dir.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.edits_history
async def test_a_killed_kernels_folder_opens_whole_and_its_runs_finish(old, new_kernel, connect, model):
    kernel = await new_kernel(model=model, env=SECRET, command=old.command)
    admin, observer, revoked, of_acme = [
        await token_command(old, kernel, "create", *flags)
        for flags in (["--role", "admin"], ["--role", "observer"], [], ["--tenant", "acme"])
    ]
    await token_command(old, kernel, "revoke", revoked)
    await (await connect(kernel, **bearer(of_acme))).session("keyed").insert("user", "Of another tenant.")
    client = await connect(kernel, **bearer(admin))
    run_ids = await fill(client, model)
    await client.close()  # `tool.list` counts the connected executors.
    before = await record(await connect(kernel, **bearer(admin)), common_reads(*SESSIONS))
    await kernel.kill()
    assert (files_with(kernel, "HIDDEN-key"), "session.json" in files_with(kernel, "HIDDEN-body")) == ([], True)

    model.script(Reply([story := Gate(), "Once upon a time."]))
    kernel.command = COMMAND
    await kernel.start()
    client = await connect(kernel, **bearer(admin))
    keyed, claimed, gated, deferred, streaming = map(client.session, SESSIONS)
    await story.reached()
    assert await changes_since(before, client) == []
    assert files_with(kernel, "HIDDEN") == []

    for refused in ({}, bearer(revoked)):
        with pytest.raises(InvalidStatus, match="401"):
            await connect(kernel, **refused)
    watcher, acme = await connect(kernel, **bearer(observer)), await connect(kernel, **bearer(of_acme))
    assert (await watcher.refused("session.send", "keyed", message="Hi"))["code"] == "forbidden"
    assert await acme.session("keyed").transcript() == [("user", "Of another tenant.")]

    story.open()
    await streaming.end_of(run_ids["streaming"])
    assert await streaming.transcript() == [("user", "Tell a story."), ("assistant", "Once upon a time.")]

    assert (await keyed.send("Hello.", idempotency_key="first"))["content"] == "Hello there."
    await keyed.send("Go on.")
    request = model.requests[-1]
    assert (request.headers["authorization"], request.body["user"]) == ("Bearer HIDDEN-key", "HIDDEN-body")
    assert request.system.endswith("Likes tea.\n\nSummary of the earlier conversation:\nThey said hello.")
    assert [turn.text for turn in request.turns] == ["The weather?", "Sunny, 晴.", "Go on."]

    await claimed.register("ship", ack=True)
    [call] = (await claimed.call("tool.call.list", state="claimed"))["calls"]
    assert not await claim(claimed, call, "new")
    model.script("Shipped.", "Nothing more.")
    assert await finish(claimed, call, "shipped 2")
    assert (await claimed.end_of(run_ids["claimed"]))["content"] == "Shipped."
    assert (await claimed.end_of(run_ids["queued"]))["content"] == "Nothing more."
    assert [turn.text for turn in model.requests[-1].turns if turn.role == "tool"] == ["shipped 1", "shipped 2"]

    await gated.register("pay", ack=True, approval="blocking")
    [approval] = (await gated.call("approval.list", status="committed"))["approvals"]
    assert await requests_of(gated) == []
    model.script("Paid.")
    await client.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    await gated.answer(input={"sum": 5})
    assert (await gated.end_of(run_ids["gated"]))["content"] == "Paid."

    await deferred.register("deploy", approval="deferred")
    await deferred.call("events.subscribe", mode="add")
    [approval] = (await deferred.call("approval.list", status="pending"))["approvals"]
    model.script(Reply(calls=[Call("approval_redeem", {"id": approval["approval_id"]})]), "Deployed.")
    await client.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    await deferred.answer()
    await deferred.event("run.completed")

    assert [event["payload"]["tool_name"] for event in client.events("tool.call.request")] == ["pay", "deploy"]
    for session in (keyed, claimed, gated, streaming):
        await check_files(kernel, session)

    await kernel.stop()
    kernel.command = old.command
    with pytest.raises(AssertionError, match="upgrade AgentKernel"):
        await kernel.start()
