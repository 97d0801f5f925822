"""Storing agents, and which version a session's run uses."""

import asyncio

import pytest

from agentkernel_server.testing import Call, Reply

pytestmark = pytest.mark.edits_history


async def test_each_change_is_a_version_that_never_changes(client, put, name, model):
    versions = [await put(system_prompt=prompt, limits={"max_steps": 3}) for prompt in ("One", "One", "Two")]
    versions.append(await put(description="Helps."))
    first, newest = [await client.call("agent.get", name=name, **query) for query in ({"version": 1}, {})]

    assert versions == [1, 1, 2, 3]
    provider = {"base_url": model.url, "model": "scripted"}
    assert first.items() >= {"system_prompt": "One", "limits": {"max_steps": 3}, "provider": provider}.items()
    assert newest.keys() == {"name", "version", "description", "created_at", "provider"}
    assert (await client.refused("agent.get", name=name, version=4))["code"] == "not_found"


async def test_expected_version_lets_one_of_many_writers_win(kernel, connect, client, name):
    others = [await connect(kernel) for _ in range(6)]
    started = [
        await each.start("agent.put", name=name, description=str(n), expected_version=0)
        for n, each in enumerate(others)
    ]
    answers = await asyncio.gather(*(each.response(request) for each, request in zip(others, started, strict=True)))
    assert sorted(answer["payload"].get("code", "") for answer in answers) == [""] + ["conflict"] * 5

    winner = (await client.call("agent.get", name=name))["description"]
    assert (await client.call("agent.put", name=name, description=winner, expected_version=0))["created"] is False
    stored = await asyncio.gather(
        *(each.call("agent.put", name=name, system_prompt=str(n)) for n, each in enumerate(others))
    )
    assert sorted(each["version"] for each in stored) == [2, 3, 4, 5, 6, 7]


async def test_the_list_has_the_newest_version_of_each_agent_that_is_not_deleted(new_kernel, connect):
    client = await connect(await new_kernel())
    for name, description in ("c1", "a1", "b1", "a2", "d1"):
        await client.call("agent.put", name=name, description=description)
    assert [(await client.call("agent.delete", name="b"))["deleted"] for _ in range(2)] == [True, False]
    first = await client.call("agent.list", limit=2)
    rest = await client.call("agent.list", cursor=first["next_cursor"])
    listed = [(each["name"], each["version"], each["description"]) for each in first["agents"] + rest["agents"]]
    assert (listed, rest["has_more"]) == ([("a", 2, "2"), ("c", 1, "1"), ("d", 1, "1")], False)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"prompt": "Hi"}, "system_prompt"),
        ({"limits": {"steps": 1}}, "max_steps"),
        ({"provider": {"modell": "m"}}, "provider.modell"),
        ({"context": {"pause": 80}}, "pause_at"),
        ({"provider": {"api_key": "sk-1"}}, "profile"),
        ({"provider": {"base_url": "http://127.0.0.1:1/v1?key=1"}}, "profile"),
        ({"provider": {"profile": "nope"}}, "no profile"),
    ],
)
async def test_a_bad_definition_is_refused_by_name_and_stores_nothing(client, name, fields, words):
    assert words in (await client.refused("agent.put", name=name, **fields))["error"]
    assert (await client.refused("agent.get", name=name))["code"] == "not_found"


async def test_sessions_follow_the_newest_version_unless_they_are_pinned(kernel, connect, put, name, model):
    await put(system_prompt="One")
    client = await connect(kernel)
    following, pinned = client.session(), client.session()
    assert (await following.send("Hi", agent=name))["agent_version"] == 1
    await pinned.call("session.update", agent=name, agent_version=1)
    before = await following.log()
    await put(system_prompt="Two")
    assert await following.log() == before

    runs = [await each.end_of(await each.begin("Hi")) for each in (following, pinned)]
    assert [request.system for request in model.requests] == ["One", "Two", "One"]
    assert [(run["agent"], run["agent_version"]) for run in runs] == [(name, 2), (name, 1)]
    assert (await following.call("system_prompt.get"))["system_prompt"] == "Two"
    await following.call("session.update", agent="")
    assert (await following.call("session.info"))["agent"] is None


async def test_a_run_keeps_its_version_through_a_crash_and_a_queued_run_gets_the_newest(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    client = await connect(kernel)
    await client.call("agent.put", name="support", system_prompt="One")
    session = client.session()
    await session.register("ask", external=True)
    model.script(Reply(calls=[Call("ask")]))
    await session.begin("Go", agent="support")
    call = (await session.event("tool.call.detached"))["payload"]
    queued = await session.begin("Next", if_busy="queue")
    await client.call("agent.put", name="support", system_prompt="Two")
    await kernel.crash_and_restart()

    client = await connect(kernel)
    await client.call("tool.execute.result", call_id=call["call_id"], result="Yes")
    await client.session(session.id).end_of(queued)
    assert [request.system for request in model.requests] == ["One", "One", "Two"]


async def test_after_a_delete_a_run_finishes_and_nothing_new_starts(client, put, name, model):
    await put(system_prompt="One")
    session, pinned = client.session(), client.session()
    await pinned.call("session.update", agent=name, agent_version=1)
    await session.register("ping")
    model.script(Reply(calls=[Call("ping")]))
    running, queued = await session.begin("Go", agent=name), await session.begin("Next", if_busy="queue")
    await client.call("agent.delete", name=name)
    await session.answer()

    assert ((await session.end_of(running))["status"], (await session.end_of(queued))["code"]) == (
        "completed",
        "not_found",
    )
    assert (await session.refused("session.send", message="Hi"))["code"] == "not_found"
    assert await put(system_prompt="One") == 2
    await session.send("Hi")
    assert (await pinned.refused("session.send", message="Hi"))["code"] == "not_found"


async def test_a_send_that_is_refused_creates_no_session_and_sets_no_agent(client, put, name):
    await put()
    session = client.session()
    assert (await session.refused("session.send", message="Hi", agent="nobody"))["code"] == "not_found"
    await session.refused("session.send", message="Hi", agent=name, tool_choice={"name": "none such"})
    await session.refused("session.send", message="Hi", agent_version=1)
    assert (await session.call("session.info"))["session"] is None
