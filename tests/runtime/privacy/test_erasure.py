"""Redaction, purge and retention."""

import asyncio

import pytest

from agentkernel_server.core.redaction import NOTE
from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import APIS, agentkernel, eventually
from tests.runtime.background.test_schedules import PAST, fired
from tests.runtime.privacy.traces import MARK, stored_traces
from tests.store.folders import files_with

pytestmark = pytest.mark.edits_history

SECOND = 1 / 86_400


async def redact_all(session, mark=MARK):
    for message in await session.messages():
        if mark in repr(message["content"]):
            await session.call("session.message.redact", message_id=message["message_id"])


async def session_ids(client):
    return sorted(each["session_id"] for each in (await client.call("session.list"))["sessions"])


@pytest.mark.parametrize("api", APIS)
async def test_a_redacted_marker_is_found_nowhere_and_the_session_goes_on(kernel, session, model, tmp_path, api):
    await session.use(model, api, thinking=True)
    await session.register("gated", approval="blocking")
    await session.register("plain")
    calls = [Call("gated", {"card": MARK}), Call("plain", {"card": MARK, "padding": "x" * 2000})]
    model.script(
        "Before",
        Failure(503, f"Overloaded by {MARK}"),
        Reply(f"Voided {MARK}", cut=True),
        Reply(f"Looking up {MARK}", thinking=f"About {MARK}", calls=calls),
        f'{{"card": "{MARK}"}}',
        Reply([f"Cut short {MARK}", gate := Gate()]),
        "After",
    )
    await session.send("Hello")
    run_id = await session.begin(f"My card is {MARK}", output_schema={"type": "object"}, idempotency_key="k")
    call = await session.next_call()
    await session.call("tool.call.progress", call_id=call["call_id"], progress={"at": MARK})
    await session.call("tool.execute.result", call_id=call["call_id"], result=f"Found {MARK}")
    approval = (await session.event("approval.updated"))["payload"]
    await session.call("approval.decide", approval_id=approval["approval_id"], approve=False, reason=f"Not {MARK}")
    await session.end_of(run_id)
    await session.begin("Go on")
    await gate.reached()
    await session.event("model.delta", delta=f"Cut short {MARK}")
    assert (await session.refused("session.message.redact", message_id="x"))["code"] == "session_busy"
    await session.call("run.cancel")
    ids = [message["message_id"] for message in await session.messages()]
    assert files_with(tmp_path, MARK) or kernel.database_url

    await redact_all(session)

    assert await stored_traces(kernel, tmp_path) == []
    messages = await session.messages()
    assert [message["message_id"] for message in messages] == ids
    assert [message["text"] for message in messages] == [
        "Hello",
        "Before",
        NOTE,
        NOTE,
        f"{NOTE}\n{NOTE}",
        NOTE,
        "Go on",
        NOTE,
    ]
    assert await session.messages(query=MARK) == []
    log = await session.log()
    assert MARK not in repr([log, await session.call("run.list"), await session.client.call("session.list")])
    assert next(each["payload"]["delta"] for each in log if each["event_type"] == "model.delta") == "Before"
    assert (await session.call("context.preview", run_id=run_id, step=2))["exact"] is False
    assert (await session.send("And now?"))["content"] == "After"
    assert MARK.encode() not in model.requests[-1].raw


@pytest.mark.single_node
async def test_the_files_of_a_redacted_session_can_be_imported(kernel, new_kernel, connect, session, model, tmp_path):
    model.script(f"It is {MARK}", "Second")
    await session.send("First")
    await session.send("Again")
    await redact_all(session)
    await kernel.stop()
    other = tmp_path / "other"
    assert (await agentkernel("import", kernel.folder("s"), "--data-dir", other / "data")).returncode == 0
    imported = (await connect(await new_kernel(folder=other))).session("s")
    assert [text for _, text in await imported.transcript()] == ["First", NOTE, "Again", "Second"]


async def test_only_the_summaries_that_covered_the_message_are_removed(kernel, session, model, tmp_path):
    model.respond_with(lambda _: "Fine")
    first = await session.insert("user", "First")
    await session.call("context.compact", summary="An early summary", through_message_id=first)
    run_id = (await session.send("Second"))["run_id"]
    secret = await session.insert("user", MARK)
    for number in range(2):
        await session.call("context.compact", summary=f"Summary {number} of {MARK}", through_message_id=secret)
        await session.send("More")

    assert (await session.call("session.message.redact", message_id=secret))["summary_dropped"] is True

    assert await stored_traces(kernel, tmp_path) == []
    view = await session.call("context.preview")
    assert (view["seeds"], view["messages"][0]["text"]) == ([], "First")
    assert (await session.call("context.preview", run_id=run_id, step=1))["exact"] is True
    assert (await session.refused("context.revert", version=2))["code"] == "not_found"
    await session.call("context.revert", version=1)
    assert (await session.call("session.message.redact", message_id=secret))["summary_dropped"] is False


async def test_a_reply_that_never_became_a_message_goes_with_its_runs_input(kernel, session, model, tmp_path):
    model.script(Reply(f"You said {MARK}", cut=True), Failure(401))
    await session.refused("session.send", message=MARK)
    await redact_all(session)
    assert await stored_traces(kernel, tmp_path) == []


@pytest.mark.parametrize("mode", ["blocking", "deferred"])
async def test_an_approvers_edit_and_a_later_error_go_with_the_messages_that_show_them(
    kernel, client, session, model, tmp_path, mode
):
    await session.register("pay", approval=mode)
    model.script(Reply(calls=[Call("pay", {"card": "none"})]))
    model.respond_with(lambda _: "Fine")
    run_id = await session.begin("Pay")
    approval = (await session.event("approval.updated"))["payload"]
    if mode == "deferred":
        await session.end_of(run_id)
        model.script(Reply(calls=[Call("approval_commit", {"id": approval["approval_id"], "reason": MARK})]))
        await session.send("Ask")
    cursor = (await client.call("feed.pull", cursor="now"))["next_cursor"]
    await client.call("approval.decide", approval_id=approval["approval_id"], approve=True, input={"card": MARK})
    if mode == "blocking":
        await session.answer()
    while not (await client.call("feed.pull", cursor=cursor, wait_ms=30_000))["items"][-1]["type"].startswith("run."):
        pass
    model.script(Failure(400, f"Cannot read {MARK}"))
    await session.refused("session.send", message="Go on")

    await redact_all(session)
    assert await stored_traces(kernel, tmp_path) == []


async def test_an_open_approval_whose_input_is_redacted_is_cancelled(kernel, session, model, tmp_path):
    await session.register("pay", approval="deferred")
    model.script(Reply(calls=[Call("pay", {"card": MARK})]), "Asked")
    await session.send("Pay")
    await redact_all(session)
    [approval] = (await session.call("approval.list"))["approvals"]
    assert (approval["status"], approval["input"], await stored_traces(kernel, tmp_path)) == ("cancelled", {}, [])


async def test_a_pin_goes_with_the_message_that_made_it(kernel, session, model, tmp_path):
    await session.call("session.update", toolsets=["context"])
    for label, content in (("replaced", MARK), ("replaced", "Kept"), ("card", MARK)):
        model.script(Reply(calls=[Call("context_pin", {"label": label, "content": content})]))
    model.respond_with(lambda _: "Fine")
    await session.send("Remember")

    await redact_all(session)

    assert await stored_traces(kernel, tmp_path) == []
    assert [seed["seed_id"] for seed in (await session.call("context.preview"))["seeds"]] == ["pin:replaced"]


async def test_a_childs_copy_goes_with_the_message_that_sent_it(kernel, client, session, model, tmp_path):
    await session.call("session.update", toolsets=["agents"])
    model.respond_with(lambda _: "Fine")
    model.script(Reply(calls=[Call("agent_spawn", {"task": f"Check {MARK}"}), Call("agent_wait")]))
    await session.send("Delegate")
    [listed] = (await client.call("session.list", parent_session_id=session.id))["sessions"]
    child = client.session(listed["session_id"])
    for message in ("Kept", f"Again {MARK}"):
        model.script(Reply(calls=[Call("agent_send", {"agent_id": child.id, "message": message}), Call("agent_wait")]))
        await session.send("More")

    await redact_all(session)

    assert await stored_traces(kernel, tmp_path) == []
    assert [text for role, text in await child.transcript() if role == "user"] == [NOTE, "Kept", NOTE]


async def test_a_childs_prompt_goes_with_the_message_that_wrote_it(kernel, client, session, model, tmp_path):
    await session.call("session.update", toolsets=["agents"])
    spawns = {
        "Delegate": {"task": "Check", "system_prompt": f"You serve {MARK}."},
        "Check": {"task": "Look"},
    }

    def answer(request):
        given = spawns.get(request.turns[-1].text)
        return Reply(calls=[Call("agent_spawn", given), Call("agent_wait")]) if given else "Fine"

    model.respond_with(answer)
    await session.send("Delegate")
    [listed] = (await client.call("session.list", parent_session_id=session.id))["sessions"]
    child = client.session(listed["session_id"])
    assert sum(MARK in request.system for request in model.requests) == 3  # The grandchild's request too.

    await redact_all(session)

    assert await stored_traces(kernel, tmp_path) == []
    past = await child.call("context.preview", run_id=(await child.messages())[0]["run_id"], step=1)
    assert past["exact"] is False
    await child.send("Again")
    assert model.requests[-1].system == NOTE


async def test_a_schedule_loses_a_redacted_message_and_stops_sending_it(kernel, client, session, model, tmp_path):
    model.respond_with(lambda _: "Fine")
    once = {"name": "once", "message": f"Once {MARK}", "at": PAST}
    await session.call("schedule.put", **once)
    await fired(client, "once")
    for name, message in (("changed", "Harmless"), ("yearly", f"Yearly {MARK}")):
        await session.call("schedule.put", name=name, message=f"{name.title()} {MARK}", at=PAST)
        await fired(client, name)
        await session.call("schedule.put", name=name, message=message, cron="0 0 1 1 *")

    await redact_all(session)

    assert await stored_traces(kernel, tmp_path) == []
    changed, finished, stopped = (await client.call("schedule.list"))["schedules"]
    assert (changed["message"], bool(changed["next_at"])) == ("Harmless", True)
    assert (finished["message"], finished["last_error"]) == (NOTE, None)
    assert (stopped["message"], stopped["next_at"], stopped["last_error"]["code"]) == (NOTE, None, "blocked")
    assert (await session.call("schedule.put", **once))["next_at"] is None
    assert (await session.call("schedule.put", name="yearly", message="New", cron="0 0 1 1 *"))["next_at"]


async def test_an_id_that_would_be_rounded_to_another_users_is_refused(client):
    sim = 89014103211118510720
    await client.call("session.update", "s", metadata={"sim": float(sim), "largest": 2**64 - 1}, unknown=sim)
    for command, session_id, payload in (
        ("session.update", "s", {}),
        ("session.send", "s", {"message": "Hi"}),
        ("session.purge", None, {"permanent": True}),
    ):
        failure = await client.refused(command, session_id, metadata={"sim": sim + 1}, **payload)
        assert f"{sim + 1} in metadata" in failure["error"]
    assert (await client.call("session.info", "s"))["metadata"] == {"sim": float(sim), "largest": 2**64 - 1}


async def test_a_purge_also_deletes_the_forks_that_are_made_while_it_works(kernel, connect, client):
    await client.call("session.update", "s", account="a")
    other = await connect(kernel)
    forks = [await other.start("session.fork", source_session_id="s", new_session_id=f"f{n}") for n in range(100)]
    await other.result(forks[0])
    await client.call("session.purge", account="a", permanent=True)
    for each in forks:
        await other.response(each)  # It fails once its source has gone.
    assert await session_ids(client) == []


async def test_a_schedule_that_is_firing_during_a_purge_leaves_no_session(client):
    """Before it stores a session's first message, the kernel asks the provider about the model. That holds it here."""
    asked, purged = asyncio.Event(), asyncio.Event()

    async def hold(_, writer):
        asked.set()
        await purged.wait()
        writer.close()

    async def is_empty():
        return await session_ids(client) == []

    async with await asyncio.start_server(hold, "127.0.0.1", 0) as provider:
        url = f"http://127.0.0.1:{provider.sockets[0].getsockname()[1]}/v1"
        await client.call("agent.put", name="agent", provider={"protocol": "openai", "base_url": url, "model": "m"})
        await client.call("schedule.put", name="n", agent="agent", account="a", message="Hi", at=PAST)
        await eventually(asked.is_set)
        await client.call("session.purge", account="a", permanent=True)
        purged.set()
        assert (await client.call("feed.pull", wait_ms=30_000))["items"]  # Its run has ended.
    await eventually(is_empty)


async def test_a_purge_deletes_what_matches_all_filters_and_leaves_no_trace(kernel, connect, client, model, tmp_path):
    model.script(Reply(calls=[Call("agent_spawn", {"task": MARK}), Call("agent_wait")]), Reply([gate := Gate()]))
    user = {"user": 17, "org": "a"}
    await client.call("agent.put", name="agent")
    for name in ("running", "archived"):
        await client.call("session.update", name, account="a", metadata=user, toolsets=["agents"])
    elsewhere = (await connect(kernel)).session("running")
    await elsewhere.begin(MARK)
    await gate.reached()
    await client.session("archived").insert("user", MARK)
    await client.call("session.fork", source_session_id="archived", new_session_id="fork")
    await client.call("session.archive", "archived")
    await client.call("session.update", "other account", account="b", metadata=user)
    await client.call("session.update", "other user", account="a", metadata={"user": 18})
    later = {"cron": "0 0 1 1 *", "message": MARK}
    await client.call("schedule.put", name="by filter", agent="agent", account="a", metadata=user, **later)
    await client.call("schedule.put", "archived", name="by session", **later)
    await client.call("schedule.put", name="kept", agent="agent", account="a", **later | {"message": "Hi"})

    purged = await client.call("session.purge", account="a", metadata={"user": 17}, permanent=True)

    assert purged == {"deleted_count": 4, "deleted_schedule_count": 1}
    assert await stored_traces(kernel, tmp_path) == []
    assert await session_ids(client) == ["other account", "other user"]
    assert [each["name"] for each in (await client.call("schedule.list"))["schedules"]] == ["kept"]
    records = (await client.call("usage.list"))["records"]
    assert [(each["account"], each["session_id"]) for each in records] == [("a", None)] * 2


async def test_a_purge_finds_a_session_by_its_first_send_and_refuses_an_empty_filter(client, session, model):
    model.script("Hello")
    await session.register("tool")
    await session.send("Hi", account="a")
    for payload in ({}, {"metadata": {}}, {"account": ""}, {"account": "", "metadata": {"a": 1}}, {"acount": "a"}):
        assert (await client.refused("session.purge", permanent=True, **payload))["code"] == "invalid_request"
    assert "permanent" in (await client.refused("session.purge", account="a"))["error"]
    assert (await client.call("session.purge", account="a", permanent=True))["deleted_count"] == 1


async def test_retention_deletes_idle_sessions_by_their_own_or_their_agents_setting(kernel, client, model, tmp_path):
    model.script(Reply(calls=[Call("pay")]), "Asked", Reply([gate := Gate(), "Done"]))
    await client.call("agent.put", name="a")
    settings = {
        "follows": {"agent": "a"},
        "pinned": {"agent": "a", "agent_version": 1},
        "exempt": {"agent": "a", "retention_days": 0},
        "longer": {"agent": "a", "retention_days": 1},
        "plain": {},
        "approval": {"agent": "a"},
        "running": {"agent": "a"},
    }
    for name, each in settings.items():
        await client.call("session.update", name, **each)
    await client.session("approval").register("pay", approval="deferred")
    await client.session("approval").send("Pay")
    await client.session("running").begin("Hi")
    await client.session("follows").insert("user", MARK)
    await client.call("agent.put", name="a", retention_days=SECOND)
    await client.session("own").insert("user", MARK)
    await client.call("session.update", "own", retention_days=SECOND)

    async def only(*kept):
        async def has_only_those():
            return await session_ids(client) == sorted(["pinned", "exempt", "longer", "plain", *kept])

        await eventually(has_only_those)

    await only("approval", "running")
    gate.open()
    await only("approval")
    assert await stored_traces(kernel, tmp_path) == []
