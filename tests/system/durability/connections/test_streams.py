"""Cursors, replay, and the switch from stored events to live events."""

import asyncio

import pytest

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.system.durability.checks import DELTAS, ENDINGS, as_logged, check_files, follow, numbers, text_of, types

ODD_DELTAS = ["plain ", "🙂", "e\u0301", "100%d %b", '"\\\n', "\x00\u2028", " ", "查询" * 400]


async def test_a_connection_gets_events_only_while_its_run_is_unfinished_or_it_is_subscribed(session, join):
    other = await join()
    await session.send("Mine")
    own = len(session.events())
    await other.send("Not mine")
    await session.call("events.subscribe")
    await other.insert("user", "Followed")
    await session.call("events.unsubscribe")
    await other.insert("user", "No longer")
    await session.call("session.get")
    assert types(session.events()[:1] + session.events()[own - 1 : own]) == ["run.started", "run.completed"]
    assert [event["payload"]["content"] for event in session.events()[own:]] == ["Followed"]


async def test_deltas_are_stored_merged_and_replayed_exactly_from_every_cursor(kernel, session, model, join):
    model.script(Reply(ODD_DELTAS, thinking=["Let ", "me"], calls=[Call("t", {"text": "two words"})]), "All done")
    await follow(session)
    await session.send("Go")
    live = session.events()
    assert [event["payload"]["delta"] for event in session.events("model.delta")][2:-2] == ODD_DELTAS
    assert session.events("tool.input.delta") != []
    assert len({event["id"] for event in live}) == len(live)
    assert len(kernel.lines("s", "events.jsonl")) < len(live)
    await check_files(kernel, session)

    await kernel.crash_and_restart()
    reader = await join()
    for cursor in range(len(live) + 1):
        reader.client.frames.clear()
        assert (await follow(reader, cursor))["replayed"] == len(live) - cursor
        assert as_logged(reader.events()) == as_logged(live[cursor:])
        assert as_logged((await reader.call("events.pull", since_seq=cursor))["events"]) == as_logged(live[cursor:])


async def test_deltas_before_an_event_that_was_sent_survive_a_crash(kernel, session, model, join):
    model.script(Reply(["one ", "two", Gate()]), Reply([Gate()]))
    await follow(session)
    await session.begin("Hi")
    await session.event("model.delta", delta="two")
    await session.call("session.update", title="After the deltas")
    await session.event("session.updated")
    await kernel.crash_and_restart()
    assert as_logged(await (await join()).log())[: len(session.events())] == as_logged(session.events())


async def test_readers_that_join_a_stream_at_any_moment_get_each_event_once_and_in_order(session, model, join):
    words = [f"{n} " for n in range(300)]
    model.script(Reply([*words, gate := Gate()], delay=0.001))
    readers = [await join() for _ in range(10)]
    run_id = await session.begin("Count")
    snapshots = []
    for n, reader in enumerate(readers):
        await session.event("model.delta", delta=words[n * 25])
        await session.start("session.update", title=f"An event among the deltas, {n}")
        snapshots.append(await reader.call("session.state") if n % 2 else {"current_seq": 0, "partial_text": ""})
        answer = await follow(reader, snapshots[-1]["current_seq"])
        before = reader.client.frames[: [frame.get("payload") for frame in reader.client.frames].index(answer)]
        replayed = [frame["event_seq"] for frame in before if frame["type"] == "event"]
        assert replayed == list(range(snapshots[-1]["current_seq"] + 1, answer["current_seq"] + 1))
    gate.open()
    await session.end_of(run_id)

    log = await session.log()
    assert numbers(log) == list(range(1, len(log) + 1))
    for reader, snapshot in zip(readers, snapshots, strict=True):
        await reader.event("run.completed")
        assert as_logged(reader.events()) == as_logged(log[snapshot["current_seq"] :])
        assert snapshot["partial_text"] == text_of(log[: snapshot["current_seq"]])


@pytest.mark.parametrize("cause", ["run.retrying", "run.resumed"])
async def test_voided_text_leaves_the_sessions_state_and_a_cancel_does_not_keep_it(kernel, session, model, join, cause):
    model.script(Reply(["void", gate := Gate()], cut=True), Reply(["kept", Gate()]))
    await session.begin("Hi")
    await session.event("model.delta", delta="void")
    if cause == "run.retrying":
        gate.open()
    else:
        await kernel.crash_and_restart()
    reader = await join()
    await follow(reader)
    await reader.event(cause)
    last = await reader.event("model.delta", delta="kept")
    state = await reader.call("session.state")
    assert (state["partial_text"], state["current_seq"], text_of(reader.events())) == (
        "kept",
        last["event_seq"],
        "kept",
    )
    await reader.call("run.cancel")
    assert (await reader.event("run.cancelled"))["payload"]["partial_content"] == "kept"


async def test_each_run_has_one_ending_with_its_usage_before_the_response_that_waits_for_it(session, model):
    model.script(
        Reply(calls=[Call("t")], input_tokens=10, output_tokens=1),
        Failure(400),
        Reply("Done", input_tokens=20, output_tokens=2),
    )
    await session.register("t")
    sends = [await session.start("session.send", message=text, if_busy="queue") for text in ("Fail", "Drop", "End")]
    await session.call("run.cancel", run_id=(await session.event("run.queued"))["run_id"])
    await session.answer()
    await session.client.result(sends[-1])

    frames, endings = session.client.frames, []
    for request_id in sends:
        response = await session.client.response(request_id)
        [ending] = [
            e for e in session.events() if e["run_id"] == response["payload"]["run_id"] and e["event_type"] in ENDINGS
        ]
        assert frames.index(ending) < frames.index(response)
        endings.append((ending["event_type"], ending["payload"]["usage"]["input_tokens"]))
    assert endings == [("run.failed", 10), ("run.cancelled", 0), ("run.completed", 20)]


async def test_pulling_pages_through_the_log_also_within_a_span_and_past_the_last_commit(session, model):
    model.script(Reply([*"abcdefg", Gate()]))
    await follow(session)
    await session.begin("Hi")
    await session.event("model.delta", delta="g")
    pulled, page = [], {"has_more": True}
    while page["has_more"]:
        page = await session.call("events.pull", since_seq=len(pulled), limit=3)
        assert (page["since_seq"], page["current_seq"]) == (len(pulled), len(session.events()))
        assert 0 < page["count"] == len(page["events"]) <= 3
        pulled += page["events"]
    assert as_logged(pulled) == as_logged(session.events())
    assert types(pulled)[-1] in DELTAS


async def test_subscriptions_are_replaced_added_and_ended(client):
    for name, count in (("a", 1), ("b", 2)):
        for _ in range(count):
            await client.session(name).insert("user", name)
    assert await client.call("events.subscribe", "a", since_seq=0) == {
        "session_id": "a",
        "session_ids": ["a"],
        "subscribed": True,
        "already_subscribed": False,
        "mode": "replace",
        "replaced_session_ids": [],
        "since_seq": 0,
        "current_seq": 2,
        "current_seq_by_session": {"a": 2},
        "replayed": 0,
        "replayed_by_session": {"a": 0},
    }
    assert (await client.call("events.subscribe", "a"))["already_subscribed"]
    several = await client.call("events.subscribe", session_ids=["b"], since_seq=1, cursors={"unknown": 0})
    assert several["replaced_session_ids"] == ["a"]
    assert (several["current_seq"], several["replayed"]) == ({"b": 3, "unknown": 0}, {"b": 2, "unknown": 0})
    assert (await client.call("events.subscribe", "c", mode="add"))["replaced_session_ids"] == []

    assert await client.call("events.unsubscribe", session_ids=["a", "b"]) == {
        "session_id": "a",
        "session_ids": ["a", "b"],
        "unsubscribed": True,
        "was_subscribed": True,
        "removed_session_ids": ["b"],
        "clear_all": False,
    }
    client.frames.clear()
    for name in ("a", "b", "c", "unknown"):
        await client.session(name).insert("user", name)
    assert (await client.call("events.unsubscribe", clear_all=True))["removed_session_ids"] == ["unknown", "c"]
    await client.session("c").insert("user", "Unheard")
    assert [event["session_id"] for event in client.events("message.added")] == ["c", "unknown"]


async def test_a_cursor_past_the_end_is_a_conflict_and_changes_no_subscription(session, client):
    await follow(session)
    await session.insert("user", "One")
    assert (await session.refused("events.pull", since_seq=3))["code"] == "conflict"
    assert (await client.refused("events.subscribe", cursors={"other": 0, "s": 3}))["code"] == "conflict"
    await asyncio.gather(session.insert("user", "Two"), client.session("other").insert("user", "Unheard"))
    assert [(event["session_id"], event["event_seq"]) for event in client.events()] == [("s", 1), ("s", 2), ("s", 3)]


async def test_a_diagnosis_names_the_last_50_calls(session, model):
    model.script(Reply(calls=[Call("none", {"n": n}) for n in range(55)]), "done", "again")
    await session.send("One")
    await session.send("Two")
    first, second = (event["payload"]["report"] for event in session.events("tool_chain.diagnosed"))
    ids = [event["payload"]["call_id"] for event in session.events("tool.call.result")]
    assert (first["complete_tool_call_ids"], second["complete_tool_call_ids"], len(set(ids))) == ([], ids[-50:], 55)


async def test_each_lifecycle_command_emits_its_event(session, client):
    await client.call("events.subscribe", session_ids=["s", "copy"])
    await session.call("session.update", title="T")
    await client.call("session.fork", source_session_id="s", new_session_id="copy")
    for verb in ("archive", "unarchive", "close"):
        await session.call(f"session.{verb}")
    await session.call("session.delete", permanent=True)
    told = ["created", "updated", "archived", "unarchived", "closed", "deleted"]
    assert types(session.events()) == [f"session.{each}" for each in told]
    assert [event["payload"]["forked_from"] for event in client.events(session_id="copy")] == ["s"]
