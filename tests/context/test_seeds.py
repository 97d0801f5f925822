import pytest

from tests.harness import APIS


async def test_enabled_seeds_follow_the_system_prompt_by_rising_priority(session, model):
    await session.call("system_prompt.set", system_prompt="prompt")
    await session.call("context.seed.add", content="late", priority=5)
    await session.call("context.seed.add", content="off", enabled=False)
    seed = (await session.call("context.seed.add", content="early", priority=-1, kind="no such kind"))["seed"]
    await session.send("Hi")
    assert (model.requests[0].system, seed["kind"]) == ("prompt\n\nearly\n\nlate", "system_memory")
    counts = (await session.call("context.preview"))["counts"]
    assert counts == {"all_messages": 2, "active_messages": 2, "model_input_messages": 4, "seeds": 3}


async def test_set_replaces_a_kind_and_delete_and_clear_give_back_what_they_removed(session):
    await session.call("events.subscribe")
    for content in ("a", "b"):
        await session.call("context.seed.add", content=content, kind="world_state")
    liking = (await session.call("context.seed.add", content="tea", kind="user_preference"))["seed"]
    world = (await session.call("context.seed.set", content="c", kind="world_state", seed_id="world"))["seed"]
    assert (await session.call("context.preview"))["seeds"] == [liking, world]
    assert (await session.call("context.seed.delete", seed_id="world"))["removed"] == world
    assert (await session.call("context.seed.clear", kind="pin"))["removed"] == []
    assert (await session.call("context.seed.clear"))["removed"] == [liking]
    assert [(event["event_type"], event["payload"]) for event in session.events()[2:]] == [
        ("context.seed.added", {"seed": liking}),
        ("context.seed.updated", {"seed": world}),
        ("context.seed.deleted", {"seed_id": "world"}),
        ("context.seed.cleared", {"kind": "pin", "removed_count": 0}),
        ("context.seed.cleared", {"kind": None, "removed_count": 1}),
    ]


@pytest.mark.edits_history
@pytest.mark.parametrize("api", APIS)
async def test_a_seed_at_the_end_changes_nothing_before_it(session, model, api):
    await session.use(model, api)
    model.script("answer")
    for clock, message in (("noon", "first"), ("dusk", "second")):
        await session.call("context.seed.set", content=clock, kind="world_state", position="end")
        await session.send(message)
    assert [request.text.split() for request in model.requests] == [
        ["first", "noon"],
        ["first", "answer", "second", "dusk"],
    ]
    assert model.requests[1].system == ""


@pytest.mark.parametrize("api", APIS)
async def test_the_previewed_request_is_the_one_that_is_sent(session, model, api):
    await session.use(model, api)
    await session.register("t")
    await session.call("context.seed.add", content="A fact.")
    await session.insert("user", "Hi")
    preview = await session.call("context.preview", request=True)
    await session.call("session.retry")
    assert preview["request"] == model.requests[0].body
    assert preview["preview"] == "[system] A fact.\n[user] Hi"


async def test_a_preview_whose_seeds_would_not_fit_in_a_frame_is_cut_short(new_kernel, connect):
    session = (await connect(await new_kernel("--max-frame-bytes", 200_000), max_size=200_000)).session()
    for _ in range(3):
        await session.call("context.seed.add", content="x" * 150_000)
    preview = await session.call("context.preview")
    assert (len(preview["seeds"]), preview["counts"]["seeds"], preview["has_more"]) == (1, 3, True)


async def test_a_command_that_removes_seeds_refuses_a_kind_that_it_does_not_know(session):
    added = await session.call("context.seed.add", content="kept", kind="memories")
    assert "'memories'" in added["warnings"][0]
    for command, payload in [("context.seed.set", {"content": "tea"}), ("context.seed.clear", {})]:
        failure = await session.refused(command, kind="user_preferences", **payload)
        assert (failure["code"], "'user_preference'" in failure["error"]) == ("invalid_request", True)
        assert "did you mean kind" in (await session.refused(command, type="user_preference", **payload))["error"]
    assert (await session.call("context.preview"))["seeds"] == [added["seed"]]
