import pytest

from agentkernel_server.testing import Call, Gate, Reply


async def fork(session, **options):
    copy = session.client.session()
    await session.client.call("session.fork", source_session_id=session.id, new_session_id=copy.id, **options)
    return copy


async def test_history_is_paged_in_either_order_and_searched_in_any_case(session):
    texts = ["Straße", "ΣΟΦΊΑ", "100% _sure_", "nul\0byte", "plain"]
    ids = [await session.insert(role, text) for role, text in zip(["user", "assistant"] * 3, texts, strict=False)]

    async def found(**query):
        return [message["text"] for message in await session.messages(**query)]

    page = await session.call("session.messages", page=1, limit=2, order="desc")
    assert (page["total"], page["pages"], [message["text"] for message in page["messages"]]) == (
        5,
        3,
        [texts[2], texts[1]],
    )
    assert (await session.call("session.messages", limit=999))["limit"] == 200
    assert await found(page=7) == []
    for query, index in [("STRASSE", 0), ("σοφία", 1), ("%", 2), ("_", 2), ("BYTE", 3)]:
        assert await found(query=query) == [texts[index]]
    assert await found(role="assistant", after_message_id=ids[1]) == [texts[3]]
    assert await found(run_id=(await session.send("asked"))["run_id"], role="user") == ["asked"]
    assert (await session.refused("session.messages", after_message_id="msg_none"))["code"] == "not_found"


async def test_sessions_are_listed_newest_first_and_by_status_and_metadata(new_kernel, connect):
    client = await connect(await new_kernel("--system-prompt", "12345"))

    async def listed(**query):
        return [each["session_id"] for each in (await client.call("session.list", **query))["sessions"]]

    for name in "abcd":
        await client.call("session.update", name, title=f"Ticket {name}", metadata={"team": name < "c", "n": [name]})
    await client.session("d").insert("user", "The last words")
    await client.session("d").register("t")
    assert await listed() == list("dcba")
    assert await listed(page=1, limit=3) == ["a"]
    assert await listed(metadata={"team": True}) == list("ba")
    assert await listed(metadata={"team": True, "n": ["a"]}) == await listed(query="TICKET A") == ["a"]
    top = (await client.call("session.list", limit=500))["sessions"][0]
    assert (top["title"], top["summary"], top["message_count"]) == ("Ticket d", "The last words", 1)
    assert top["estimated_tokens"] == (await client.call("session.get", "d"))["estimated_tokens"] > 0

    assert (await client.call("session.archive", "b"))["session"]["status"] == "archived"
    assert (await listed(), await listed(status="archived")) == (list("dca"), ["b"])
    assert (await client.call("session.unarchive", "b"))["session"]["status"] == "active"
    stats = await client.call("system.stats")
    assert (stats["session_count"], stats["tool_count"], stats["system_prompt_length"]) == (4, 1, 5)


@pytest.mark.edits_history
async def test_a_session_has_the_tenants_prompt_until_it_sets_its_own(new_kernel, connect, model):
    kernel = await new_kernel("--system-prompt", "from the flag", model=model)
    client = await connect(kernel)
    await client.session("s").send("1")
    assert (await client.call("system_prompt.set", system_prompt="the tenant's"))["is_session_override"] is False
    await kernel.crash_and_restart()
    session = (await connect(kernel)).session("s")
    await session.send("2")
    await session.call("system_prompt.set", system_prompt="")
    await session.send("3")
    assert [request.system for request in model.requests] == ["from the flag", "the tenant's", ""]
    assert await session.call("system_prompt.get") == {
        "session_id": "s",
        "system_prompt": "",
        "is_session_override": True,
    }


async def test_info_and_state_describe_a_session_in_mid_run(session, model):
    await session.register("t")
    await session.call("session.update", metadata={"plan": "pro"})
    model.script(Reply(calls=[Call("t")], input_tokens=40, output_tokens=2))
    run_id = await session.begin("Go", metadata={"user": 7})
    call = await session.next_call()
    assert (call["run_metadata"], call["session_metadata"]) == ({"user": 7}, {"plan": "pro"})
    info, state = await session.call("session.info"), await session.call("session.state")
    assert (info["provider_override"], info["system_prompt_override"], info["tool_count"]) == (True, False, 1)
    assert (info["usage"]["input_tokens"], info["context"]["message_count"]) == (40, 2)
    assert (state["active_run"]["run_id"], state["active_run"]["phase"]) == (run_id, "waiting")
    assert state["pending_tools"] == [{"call_id": call["call_id"], "tool_name": "t"}]
    assert [message["has_tool_use"] for message in state["recent_messages"]] == [True, False]


async def test_close_cancels_every_run_and_a_later_send_reopens(session, model):
    gate = Gate()
    model.script(Reply(text=[gate]))
    runs = [await session.begin("1"), await session.begin("2", if_busy="queue")]
    await gate.reached()
    closed = {"session_id": session.id, "closed": True, "unloaded": True}
    assert await session.call("session.close") == closed | {"note": "session history preserved in storage"}
    assert [(await session.end_of(run_id))["status"] for run_id in runs] == ["cancelled"] * 2
    assert (await session.call("session.info"))["session"]["status"] == "closed"
    await session.send("3")
    assert (await session.call("session.info"))["session"]["status"] == "active"
    assert [text for role, text in await session.transcript() if role == "user"] == ["1", "3"]


async def test_delete_cancels_the_run_and_the_id_starts_afresh_above_its_old_numbers(kernel, session, model):
    await session.register("t")
    await session.call("events.subscribe")
    model.script(Reply(calls=[Call("t")]))
    sent = await session.start("session.send", message="Go")
    call = await session.next_call()
    assert (await session.refused("session.delete"))["code"] == "invalid_request"
    await session.call("session.delete", permanent=True)

    result = await session.client.result(sent)
    assert result["status"] == "cancelled"
    assert (await session.refused("run.get", run_id=result["run_id"]))["code"] == "not_found"
    assert (await session.refused("tool.call.status", call_id=call["call_id"]))["code"] == "not_found"
    assert not kernel.folder(session.id).exists()
    deleted = await session.event("session.deleted")
    await session.insert("user", "again")
    assert (await session.transcript(), (await session.call("tool.list"))["count"]) == ([("user", "again")], 0)
    assert (await session.log())[0]["event_seq"] == deleted["event_seq"] + 1


@pytest.mark.parametrize("is_id_reused", [False, True])
async def test_a_reader_that_missed_a_delete_is_told_of_it(kernel, connect, session, is_id_reused):
    await session.call("events.subscribe")
    await session.insert("user", "erased")
    await session.call("session.delete", permanent=True)
    live = await session.event("session.deleted")
    if is_id_reused:
        await session.call("session.update", title="Another")
    afterwards = [(each["event_seq"], each["event_type"]) for each in await session.log()]
    assert [name for _, name in afterwards] == ["session.created", "session.updated"] * is_id_reused

    for cursor, missed in ((1, True), (live["event_seq"] - 1, True), (live["event_seq"], False), (0, False)):
        reader = (await connect(kernel)).session(session.id)
        await reader.call("events.subscribe", cursors={session.id: cursor})
        for events in (reader.events(), (await reader.call("events.pull", since_seq=cursor))["events"]):
            expected = [(live["event_seq"], "session.deleted")] * missed + afterwards
            assert [(each["event_seq"], each["event_type"]) for each in events] == expected
            assert not missed or events[0]["payload"] == live["payload"]


async def test_a_fork_has_the_view_tools_and_settings_and_then_goes_its_own_way(session, model):
    await session.register("t")
    await session.call("system_prompt.set", system_prompt="Be brief.")
    await session.call("context.seed.add", content="A fact.")
    await session.call("context.configure", pause_at=90, thresholds=[50])
    await session.call("context.exclude", start_message_id=await session.insert("user", "hidden"))
    await session.send("Hi")
    copy = await fork(session)

    assert await copy.messages() == [message | {"session_id": copy.id} for message in await session.messages()]
    ours, theirs = [await each.call("context.preview", request=True) for each in (session, copy)]
    assert (theirs["request"], theirs["stats"]) == (ours["request"], ours["stats"])
    assert theirs["settings"] == ours["settings"] | {"pause_at": 0}
    created = {"session_id": copy.id, "auto_created": False, "forked_from": session.id}
    assert [event["payload"] for event in await copy.log()] == [created]
    await copy.send("Only here")
    assert model.requests[-1].headers["Authorization"] == "Bearer test-key"
    assert (len(await session.messages()), len(await copy.messages())) == (3, 5)


@pytest.mark.edits_history
async def test_a_fork_through_an_early_message_knows_nothing_of_later_ones(session, model):
    ids = [await session.insert(role, text) for role, text in zip(["user", "assistant"] * 2, "abcd", strict=True)]
    await session.call("context.exclude", start_message_id=ids[1], end_message_id=ids[3])
    await session.call("context.compact", summary="tells of c", through_message_id=ids[2])
    copy = await fork(session, through_message_id=ids[1])
    await copy.send("new")
    assert (model.requests[0].system, model.requests[0].text.split()) == ("", ["a", "new"])


async def test_a_fork_in_mid_call_tells_its_model_that_the_outcome_is_unknown(session, model):
    await session.register("t")
    model.script(Reply(calls=[Call("t")]), "in the fork")
    await session.begin("Go")
    await session.next_call()
    assert (await (await fork(session)).call("session.retry"))["content"] == "in the fork"
    assert "outcome is unknown" in model.requests[1].turns[-1].text
    assert len(session.client.events("tool.call.request")) == 1


async def test_a_wrong_fork_changes_nothing(session, client):
    async def code(source, target, **options):
        return (await client.refused("session.fork", source_session_id=source, new_session_id=target, **options))[
            "code"
        ]

    new = client.session()
    assert await code("no such session", new.id) == "not_found"
    assert await code(session.id, new.id, through_message_id="msg_none") == "not_found"
    assert await code(session.id, session.id) == "conflict"
    assert await code(session.id, "") == "invalid_request"
    assert (await new.call("session.info"))["session"] is None


async def test_unless_deleted_since_refuses_only_a_later_delete(client, session):
    async def code_of_update(since):
        frame = {"command": "session.update", "session_id": session.id, "payload": {"title": "Back"}}
        await client.raw(frame | {"request_id": f"since {since!r}", "unless_deleted_since": since})
        return (await client.response(f"since {since!r}"))["payload"].get("code")

    await session.call("session.update", title="First")
    await session.call("events.subscribe")
    await session.call("session.delete", permanent=True)
    seq = (await session.event("session.deleted"))["event_seq"]

    assert [await code_of_update(each) for each in (-1, "0", True)] == ["invalid_request"] * 3
    assert await code_of_update(seq - 1) == "not_found"
    assert (await session.call("session.info"))["session"] is None
    assert await code_of_update(seq) is None
    assert (await session.call("session.info"))["session"]["title"] == "Back"
    assert await code_of_update(seq - 2) == "not_found"  # The new session is not the one that the command was for.


async def test_a_repeat_joins_the_run_that_created_a_deleted_session_again(client, session, model):
    await session.call("session.update", title="First")
    await session.call("session.delete", permanent=True)
    await session.use(model)
    model.script("Hello.")
    first = await session.call("session.send", message="Hi", idempotency_key="first")

    async def repeat(key):
        frame = {"command": "session.send", "session_id": session.id, "request_id": key, "unless_deleted_since": 0}
        await client.raw(frame | {"payload": {"message": "Hi", "idempotency_key": key}})
        return (await client.response(key))["payload"]

    assert (await repeat("first"))["run_id"] == first["run_id"]
    assert (await repeat("erased"))["code"] == "not_found"
    assert len(model.requests) == 1
