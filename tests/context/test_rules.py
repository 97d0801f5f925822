import pytest

from agentkernel_server.testing import Call, Gate, Reply

pytestmark = pytest.mark.edits_history


@pytest.fixture
async def ids(session, model):
    """A history of u1, calls, results, a1, u2, a2, u3, a3: the message ids by those names."""
    await session.register("t")
    model.script(Reply(text="calls", calls=[Call("t")]), "a1", "a2", "a3")
    run_id = await session.begin("u1")
    await session.answer("results")
    await session.end_of(run_id)
    await session.send("u2")
    await session.send("u3")
    return {message["text"]: message["message_id"] for message in await session.messages()}


async def shown(session):
    """What is in view, checked against the `hidden` marks, and again after the session has left memory."""
    in_view = [message["text"] for message in await session.messages() if not message["hidden"]]
    before = await session.call("context.preview")
    await session.call("session.close")
    assert await session.call("context.preview") == before
    assert len(before["messages"]) == len(in_view) == before["counts"]["active_messages"]
    return " ".join(in_view)


@pytest.mark.parametrize(
    ("keep", "expected"),
    [(1, "a3"), (5, "a1 u2 a2 u3 a3"), (6, "calls results a1 u2 a2 u3 a3"), (99, "u1 calls results a1 u2 a2 u3 a3")],
)
async def test_keeping_recent_messages_never_parts_a_call_from_its_result(session, ids, keep, expected):
    context = (await session.call("context.trim.set", mode="keep_recent_messages", keep_messages=keep))[
        "active_context"
    ]
    assert (context["mode"], context["rules"]["trim"]) == (
        "sliding",
        {"mode": "keep_recent_messages", "keep_messages": keep},
    )
    assert await shown(session) == expected
    assert (await session.send("u4"))["status"] == "completed"


@pytest.mark.parametrize(
    ("after", "expected"), [("calls", "calls results a1 u2 a2 u3 a3"), ("results", "a1 u2 a2 u3 a3"), ("a3", "")]
)
async def test_include_after_moves_earlier_to_keep_a_pair_and_none_undoes_it(session, ids, after, expected):
    await session.call("context.trim.set", mode="include_after", message_id=ids[after])
    assert await shown(session) == expected
    assert (await session.call("context.trim.set", mode="none"))["active_context"]["mode"] == "full"
    assert await shown(session) == " ".join(ids)


async def test_a_checkpoint_cuts_only_when_a_user_turn_begins_and_then_holds_still(session, model, ids):
    policy = {"mode": "checkpoint", "trigger_max_context_messages": 6, "retain_recent_turns": 2}
    await session.call("context.trim.set", **policy)
    assert await shown(session) == " ".join(ids)
    model.script("a4", "a5")
    await session.send("u4")
    assert (await session.event("context.updated"))["payload"]["context"]["rules"]["trim"] == policy | {
        "applied_after_message_id": ids["a2"]
    }
    await session.call("context.trim.set", **policy)
    await session.send("u5")
    assert [turn.text for turn in model.requests[-1].turns] == ["u3", "a3", "u4", "a4", "u5"]


@pytest.mark.parametrize("half", ["calls", "results"])
async def test_excluding_either_half_of_a_pair_hides_both(session, ids, half):
    context = (await session.call("context.exclude", start_message_id=ids[half]))["active_context"]
    assert context["rules"]["exclude_ranges"] == [[ids[half], ids[half]]]
    assert await shown(session) == "u1 a1 u2 a2 u3 a3"


async def test_excluding_a_call_hides_its_result_that_is_still_to_come(session, model):
    await session.register("t")
    model.script(Reply(calls=[Call("t")]), "done")
    run_id = await session.begin("Go")
    call = await session.next_call()
    await session.call("context.exclude", start_message_id=(await session.messages())[-1]["message_id"])
    await session.call("tool.execute.result", call_id=call["call_id"], result="late")
    await session.end_of(run_id)
    assert await shown(session) == "Go done"


async def test_include_undoes_part_of_a_range(session, ids):
    await session.call("context.exclude", start_message_id=ids["u1"], end_message_id=ids["a2"])
    context = (await session.call("context.include", start_message_id=ids["results"], end_message_id=ids["a1"]))[
        "active_context"
    ]
    assert context["rules"]["exclude_ranges"] == [[ids["u1"], ids["u1"]], [ids["u2"], ids["a2"]]]
    assert await shown(session) == "calls results a1 u3 a3"


async def test_results_only_keeps_the_turns_and_leaves_history_whole(session, model, ids):
    everything = {"start_message_id": ids["u1"], "end_message_id": ids["a3"], "results_only": True}
    await session.call("context.exclude", **everything)
    assert await shown(session) == " ".join(ids)
    await session.send("u4")
    await session.call("context.include", **everything)
    await session.send("u5")
    assert [request.turns[2].text for request in model.requests[-2:]] == [
        "[The output of this call is no longer shown.]",
        "results",
    ]


async def test_an_edit_hides_its_message_and_all_later_ones(session, model, ids):
    await session.call("context.trim.set", mode="keep_recent_messages", keep_messages=4)
    model.script("better")
    await session.send("u2 again", from_message_id=ids["u2"])
    assert model.requests[-1].turns[-2].text == "a1"
    assert await shown(session) == "calls results a1 u2 again better"
    assert len(await session.messages()) == 10


async def test_regenerate_answers_the_same_input_again(session, model, ids):
    model.script("other")
    await session.call("session.retry", from_message_id=ids["a3"])
    assert model.requests[-1].raw == model.requests[-2].raw
    assert await shown(session) == "u1 calls results a1 u2 a2 u3 other"


async def test_an_edit_that_interrupts_hides_the_partial_answer_too(session, model, ids):
    model.script(Reply(text=["partial", Gate()]), "new")
    await session.begin("u4")
    await session.event("model.delta", delta="partial")
    await session.send("edited", from_message_id=ids["u2"], if_busy="interrupt")
    assert await shown(session) == "u1 calls results a1 edited new"


async def test_compact_sets_summary_and_trim_together_and_reset_drops_both(session, model, ids):
    await session.call("context.seed.add", content="kept")
    await session.call("context.compact", summary="first", through_message_id=ids["a1"])
    context = (await session.call("context.compact", summary="second", through_message_id=ids["a2"]))["active_context"]
    assert (context["mode"], context["version"], len(context["rules"]["base_seed_ids"])) == ("compacted", 3, 1)
    await session.send("u4")
    assert model.requests[-1].system == "kept\n\nSummary of the earlier conversation:\nsecond"
    assert [turn.text for turn in model.requests[-1].turns] == ["u3", "a3", "u4"]
    await session.call("context.exclude", start_message_id=ids["u3"])
    assert (await session.call("context.reset"))["active_context"]["mode"] == "full"
    await session.send("u5")
    assert (model.requests[-1].system, len(model.requests[-1].turns)) == ("kept", 11)


async def test_a_wrong_edit_gets_a_code_and_changes_nothing(session, ids):
    before, log = await session.call("context.preview"), await session.log()
    for command, payload, code in [
        ("context.trim.set", {"mode": "newest"}, "invalid_request"),
        ("context.trim.set", {"mode": "keep_recent_messages"}, "invalid_request"),
        ("context.trim.set", {"mode": "keep_recent_messages", "keep_messages": 0}, "invalid_request"),
        ("context.trim.set", {"mode": "checkpoint", "retain_recent_turns": 2}, "invalid_request"),
        ("context.trim.set", {"mode": "include_after", "message_id": "msg_none"}, "not_found"),
        ("context.exclude", {"start_message_id": ids["u3"], "end_message_id": ids["u1"]}, "invalid_request"),
        ("context.include", {"start_message_id": ids["u1"], "end_message_id": "msg_none"}, "not_found"),
        ("context.compact", {"summary": "s", "through_message_id": "msg_none"}, "not_found"),
        ("context.compact", {"summary": "", "through_message_id": ids["a1"]}, "invalid_request"),
        ("context.compact", {"summary": "s", "through_message_id": ids["a1"], "expected_version": 4}, "conflict"),
        ("context.reset", {"expected_version": 1}, "conflict"),
        ("context.seed.add", {"content": "s", "expected_version": 1}, "conflict"),
        ("context.seed.delete", {"seed_id": "seed_none"}, "not_found"),
        ("context.seed.clear", {"kind": "wrld_state"}, "invalid_request"),
        ("context.configure", {"pause_at": 101}, "invalid_request"),
        ("session.retry", {"from_message_id": ids["u2"]}, "conflict"),
    ]:
        assert (await session.refused(command, **payload))["code"] == code, (command, payload)
    assert (await session.call("context.preview"), await session.log()) == (before, log)


async def test_one_exclusion_can_show_parts_of_its_range(session, ids):
    async def shown():
        return [message["message_id"] for message in (await session.call("context.preview"))["messages"]]

    everything = {"start_message_id": ids["u1"], "end_message_id": ids["a3"]}
    await session.call("context.exclude", start_message_id=ids["u1"])
    await session.call("context.exclude", **everything, except_ranges=[[ids["u1"]] * 2, [ids["a3"]] * 2])
    assert await shown() == [ids["u1"], ids["a3"]]
    for command, fields in (
        ("context.exclude", {"start_message_id": ids["u1"]}),
        ("context.exclude", everything | {"results_only": True}),
        ("context.include", everything),
    ):
        assert (await session.refused(command, **fields, except_ranges=[[ids["a3"]] * 2]))["code"] == "invalid_request"
    assert await shown() == [ids["u1"], ids["a3"]]
