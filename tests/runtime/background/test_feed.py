import pytest

from agentkernel_server.store.background import feed
from agentkernel_server.store.sqlite.database import SqliteStore
from agentkernel_server.testing import Call, Failure, Reply
from agentkernel_server.util.clock import now_ms


async def test_the_feed_has_each_ending_pause_approval_and_detached_call_without_content(client, model):
    session = client.session("s")
    await session.register("ask", external=True, approval="blocking")
    model.script(Reply(calls=[Call("ask", {"private": 1})]), Failure(401), "Private")
    cancelled = await session.begin("Private")
    approval = (await session.event("approval.updated"))["payload"]
    await client.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    await session.call("run.cancel")
    failed = (await session.refused("session.retry"))["run_id"]
    await session.call("provider.update", context_window_tokens=100)
    await session.call("context.configure", pause_at=1, pause_timeout_ms=1)
    completed = (await session.send("Private"))["run_id"]

    items, page = [], {"next_cursor": None, "has_more": True}
    while page["has_more"]:
        page = await client.call("feed.pull", cursor=page["next_cursor"], limit=3)
        items += page["items"]
    ids = {name: approval[name] for name in ("call_id", "approval_id")}
    assert [{name: each[name] for name in each.keys() - {"cursor", "time", "session_id"}} for each in items] == [
        {"type": "approval.updated", "run_id": cancelled, "status": "committed", **ids},
        {"type": "approval.updated", "run_id": cancelled, "status": "approved", **ids},
        {"type": "tool.call.detached", "run_id": cancelled, "call_id": ids["call_id"]},
        {"type": "run.cancelled", "run_id": cancelled},
        {"type": "run.failed", "run_id": failed},
        {"type": "run.paused", "run_id": completed},
        {"type": "run.completed", "run_id": completed},
    ]
    assert {each["session_id"] for each in items} == {"s"}
    await session.call("session.delete", permanent=True)
    assert (await client.call("feed.pull", cursor=items[-2]["cursor"]))["items"] == [items[-1] | {"session_id": None}]


async def test_deleting_a_session_cancels_its_deferred_approvals_in_the_feed(client, model):
    session = client.session()
    await session.register("pay", approval="deferred")
    model.script(Reply(calls=[Call("pay")]), "Asked")
    await session.send("Pay")
    cursor = (await client.call("feed.pull", cursor="now"))["next_cursor"]
    await session.call("session.delete", permanent=True)
    assert [each["status"] for each in (await client.call("feed.pull", cursor=cursor))["items"]] == ["cancelled"]


async def test_a_waiting_pull_holds_up_nothing_and_wakes_for_any_connections_run(kernel, connect, client, model):
    model.respond_with(lambda _: "Done")
    await client.session().send("Earlier")
    waiting = await client.start("feed.pull", cursor="now", wait_ms=60_000)
    assert (await client.call("feed.pull", cursor="now", wait_ms=1))["items"] == []
    run_id = (await (await connect(kernel)).session().send("Hi"))["run_id"]
    assert [each["run_id"] for each in (await client.result(waiting))["items"]] == [run_id]
    assert (await client.refused("feed.pull", cursor="99"))["code"] == "conflict"


@pytest.mark.single_node
async def test_a_cursor_expires_only_if_it_would_skip_an_item(kernel, connect, client, model):
    model.respond_with(lambda _: "Done")
    for _ in range(3):
        await client.session().send("Hi")
    first, second, third = (await client.call("feed.pull"))["items"]
    await kernel.stop()
    database = SqliteStore(kernel.data_dir, session_files=False)
    await database.open()
    try:
        await feed.expire(database, now_ms() + 6 * 86_400_000)
        assert len((await feed.page(database, "default", None, 10))[0]) == 3
        await feed.expire(database, now_ms() + 8 * 86_400_000)
    finally:
        await database.aclose()

    client = await connect(await kernel.start())
    assert "over 7 days old" in (await client.refused("feed.pull", cursor=first["cursor"]))["error"]
    assert (await client.call("feed.pull", cursor=second["cursor"]))["items"] == [third]
    await client.session().send("Hi")
    assert len((await client.call("feed.pull", cursor=third["cursor"]))["items"]) == 1
