import asyncio

import pytest

from agentkernel_server.testing import Failure, Gate, Reply
from tests.harness import eventually
from tests.runtime.privacy.traces import answer, next_request

PAST = "2020-01-01T00:00:00Z"
EACH_SECOND = "* * * * * *"


async def schedule(client, name="n", where=lambda _: True):
    async def found():
        listed = (await client.call("schedule.list"))["schedules"]
        return next((each for each in listed if each["name"] == name and where(each)), None)

    return await eventually(found)


async def fired(client, name="n"):
    found = await schedule(client, name, lambda each: each["last_run_id"])
    await client.call("run.get", run_id=found["last_run_id"], wait=True)
    return await schedule(client, name)


async def test_an_agents_schedule_starts_a_new_session_and_a_repeated_put_fires_nothing(client, model):
    model.script("Good morning")
    await client.call("agent.put", name="a")
    fields = {"name": "n", "agent": "a", "message": "Report", "at": PAST, "account": "acme", "metadata": {"user": 1}}
    await client.call("schedule.put", **fields)

    found = await fired(client)
    session = client.session(found["last_session_id"])
    assert (found["next_at"], found["last_error"]) == (None, None)
    assert [(each["text"], each["metadata"]) for each in await session.messages()] == [
        ("Report", {"schedule": "n"}),
        ("Good morning", {}),
    ]
    info, run = await session.call("session.info"), await session.end_of(found["last_run_id"])
    assert [(each["agent"], each["account"], each["metadata"]) for each in (info, run)] == [
        ("a", "acme", {"user": 1})
    ] * 2
    assert (await client.call("schedule.put", **fields | {"message": "Changed"}))["next_at"] is None
    assert (await client.call("session.list", metadata={"user": 1}))["total"] == 1


async def test_expected_version_lets_one_of_many_editors_win(kernel, connect, client):
    fields = {"name": "n", "agent": "a", "at": "2999-01-01T00:00:00Z"}
    await client.call("agent.put", name="a")
    editors, version = [await connect(kernel) for _ in range(4)], ""
    for action in ("create", "edit"):
        puts = [fields | {"message": f"{action} {n}", "expected_version": version} for n in range(len(editors))]
        started = [await each.start("schedule.put", **put) for each, put in zip(editors, puts, strict=True)]
        answers = await asyncio.gather(*(each.response(sent) for each, sent in zip(editors, started, strict=True)))

        [winner] = [n for n, each in enumerate(answers) if each["success"]]
        assert [each["payload"]["code"] for each in answers if not each["success"]] == ["conflict"] * 3
        stored = await schedule(client)
        assert (stored, stored["message"]) == (answers[winner]["payload"], puts[winner]["message"])
        assert await client.call("schedule.put", **puts[winner]) == stored  # As after a lost response.
        version = stored["version"]

    stale = fields | {"message": "Stale", "expected_version": version}
    await client.call("schedule.delete", name="n")
    assert (await client.refused("schedule.put", **stale))["code"] == "conflict"
    await client.call("schedule.put", **fields | {"message": "Another"})
    assert (await client.refused("schedule.put", **stale))["code"] == "conflict"
    assert (await schedule(client))["message"] == "Another"


async def test_a_cron_time_is_skipped_while_the_last_run_is_unfinished_but_an_at_time_queues(client, model):
    model.script(Reply([gate := Gate(), "First"]), "Second")
    await client.call("schedule.put", "s", name="n", message="Tick", cron=EACH_SECOND)
    await gate.reached()
    first = await schedule(client)
    skipped = await schedule(client, where=lambda each: each["next_at"] > first["next_at"])
    assert skipped["last_run_id"] == first["last_run_id"]

    await client.call("schedule.put", "s", name="n", message="Once", at=PAST)
    await schedule(client, where=lambda each: each["last_run_id"] != first["last_run_id"])
    gate.open()
    await fired(client)
    assert [text for _, text in await client.session("s").transcript()] == ["Tick", "First", "Once", "Second"]


async def test_a_retryable_refusal_stays_due_and_any_other_is_reported(kernel, connect, client, model):
    model.script("Done", Failure(401))
    server = await connect(kernel)
    await server.call("hook.register", name="mask", timeout_ms=1000)
    await client.call("session.update", "s", hooks={"input": "mask"})
    put = await client.start("schedule.put", "s", name="n", message="Hi", at=PAST)
    await answer(server, await next_request(server))
    await client.result(put)
    await next_request(server)
    waiting = await schedule(client, where=lambda each: each["last_error"])
    assert (waiting["last_error"]["code"], waiting["next_at"]) == ("hook_unavailable", "2020-01-01T00:00:00.000Z")
    await client.call("session.update", "s", reset=["hooks"])
    assert (await fired(client))["last_error"] is None

    await client.call("schedule.put", "s", name="fails", message="Hi", at=PAST)
    assert (await fired(client, "fails"))["last_error"]["code"] == "provider_auth"
    await client.call("agent.put", name="a", provider={"profile": "azure"})
    await client.call("schedule.put", name="refused", agent="a", message="Hi", at=PAST)
    refused = await schedule(client, "refused", lambda each: each["last_error"])
    assert (refused["last_error"]["code"], refused["next_at"]) == ("provider_not_configured", None)


@pytest.mark.single_node
async def test_schedules_wait_their_turn_under_max_active_runs(new_kernel, connect, model):
    client = await connect(await new_kernel("--max-active-runs", 2, model=model))
    model.respond_with(lambda _: "Done")
    for number in range(5):
        await client.call("schedule.put", f"s{number}", name=f"n{number}", message="Hi", at=PAST)
    for number in range(5):
        await fired(client, f"n{number}")
    assert len(model.requests) == 5


async def test_listing_pages_and_deleting(client):
    await client.session("exists").insert("user", "Hi")
    for name, session_id in (("a", "exists"), ("a b", "not yet"), ("b", "other")):
        await client.call("schedule.put", session_id, name=name, message="Hi", cron="0 0 1 1 *")
    page = await client.call("schedule.list", limit=1)
    rest = await client.call("schedule.list", cursor=page["next_cursor"])
    assert [[each["name"] for each in listed["schedules"]] for listed in (page, rest)] == [["a"], ["a b", "b"]]

    for session_id in ("exists", "not yet"):
        await client.call("session.delete", session_id, permanent=True)
    assert [(await client.call("schedule.delete", name=name))["deleted"] for name in ("a", "a b", "b")] == [
        False,
        False,
        True,
    ]
    for fields, words in (
        ({"at": PAST}, "session_id or agent"),
        ({"at": PAST, "agent": "nobody"}, "no agent 'nobody'"),
        ({"cron": "61 * * * *", "agent": "a"}, "bad minute"),
    ):
        assert words in (await client.refused("schedule.put", name="n", message="Hi", **fields))["error"]
