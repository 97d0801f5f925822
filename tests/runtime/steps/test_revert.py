import pytest

pytestmark = pytest.mark.edits_history


async def view(session):
    preview = await session.call("context.preview", request=True)
    return preview["active_context"]["version"], (preview["request"], preview["seeds"])


async def test_each_earlier_version_comes_back_as_a_new_one(session):
    ids = [await session.insert(role, f"Message {n}") for n, role in enumerate(["user", "assistant"] * 3)]
    views = [await view(session)]
    for command, payload in [
        ("context.seed.add", {"content": "A note"}),
        ("context.exclude", {"start_message_id": ids[4]}),
        ("context.compact", {"summary": "A summary", "through_message_id": ids[1]}),
        ("context.trim.set", {"mode": "keep_recent_messages", "keep_messages": 1}),
        ("context.seed.clear", {}),
    ]:
        await session.call(command, **payload)
        views.append(await view(session))

    await session.call("events.subscribe")
    for number, (version, seen) in enumerate(views, len(views)):
        await session.call("context.revert", version=version, expected_version=number - 1)
        assert await view(session) == (number, seen)
    assert [event["payload"]["action"] for event in session.events("context.updated")] == ["revert"] * len(views)
    assert (await session.refused("context.revert", version=0, expected_version=0))["code"] == "conflict"


async def test_twenty_versions_are_kept(session):
    for number in range(25):
        await session.call("context.seed.set", content=f"Note {number + 1}")
    for version in (4, 26):
        assert (await session.refused("context.revert", version=version))["code"] == "not_found"
    await session.call("context.revert", version=5)
    assert [seed["content"] for seed in (await session.call("context.preview"))["seeds"]] == ["Note 5"]
