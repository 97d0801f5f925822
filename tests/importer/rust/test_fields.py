"""The fields that the Rust server's clients read, and the input that they send."""

import pytest

from agentkernel_server.testing import FakeModel, Gate, Reply


async def test_a_sessions_events_say_how_it_began_and_ended(client):
    session = client.session()
    await session.call("events.subscribe")
    await session.call("session.update", metadata={"user": 7})
    await session.insert("user", "Hi")
    archived = await session.call("session.archive")
    assert (await session.call("session.info"))["metadata"] == {"user": 7}
    assert (await session.call("session.close"))["note"]
    await session.call("session.delete", permanent=True)

    assert (await session.event("session.created"))["payload"]["auto_created"] is True
    assert (await session.event("message.added"))["payload"]["session_id"] == session.id
    event = await session.event("session.archived")
    assert event["payload"]["archived_at"] == event["timestamp"]
    assert archived["session"]["metadata"] == {"user": 7, "archived_at": event["timestamp"]}
    assert (await session.event("session.closed"))["payload"]["reason"] == "closed"
    assert (await session.event("session.deleted"))["payload"]["permanent"] is True
    assert (await client.call("events.unsubscribe", clear_all=True))["session_ids"] == [session.id]


@pytest.mark.edits_history
async def test_a_checkpoint_and_a_cancel_are_named_as_the_rust_server_names_them(session, model):
    await session.call("context.trim.set", mode="checkpoint", trigger_max_context_messages=1, retain_recent_turns=1)
    model.script("One.", Reply([Gate()]))
    await session.send("1")
    await session.call("run.cancel", run_id=await session.begin("2"))
    assert "trim.checkpoint_applied" in [event["payload"].get("action") for event in await session.log()]
    assert (await session.event("run.cancelled"))["payload"]["reason"] == "user_cancelled"


async def test_a_tool_is_given_with_its_schema_for_each_api(session):
    await session.register("t")
    schema = {"type": "object", "properties": {}, "required": []}
    tool = (await session.call("tool.get", tool_name="t"))["tool"]
    assert tool["compiled_schemas"] == {"claude": schema, "openai": schema}


async def test_listings_take_the_other_spellings_and_bounds(session, client):
    for text in "ab":
        await session.insert("user", text)

    async def texts(**query):
        return "".join(message["text"] for message in await session.messages(**query))

    assert [await texts(order=order) for order in ("descending", "DESC", "ASC", "")] == ["ba", "ba", "ab", "ab"]
    assert await texts(page=-1) == "ab"
    page = await session.call("session.messages", limit=0)
    assert (page["messages"], page["total"], page["pages"]) == ([], 2, 0)
    page = await client.call("session.list", limit=0, page=-1, query=session.id)
    assert (page["sessions"], page["total"]) == ([], 1)
    page = await client.call("session.list", status="all\0")
    assert (page["sessions"], len(page["warnings"])) == ([], 1)
    assert (await session.refused("session.messages", order="newest"))["code"] == "invalid_request"


async def test_a_new_origin_that_drops_the_key_is_named_in_a_warning(new_kernel, connect, model):
    client = await connect(await new_kernel("--api-key", "the-kernels-key", model=model))

    async def warnings(session_id, **settings):
        return (await client.call("provider.update", session_id, **settings)).get("warnings", [])

    async with FakeModel() as other:
        [inherited] = await warnings("a", base_url=other.url)
        assert "key was dropped" in inherited and other.url in inherited
        assert await warnings("a", model="m") == await warnings("a", base_url=model.url) == []

        assert await warnings("b", base_url=other.url, api_key="own") == []
        assert await warnings("b", base_url=f"{other.url}/v1") == []
        assert len(await warnings("b", base_url=model.url, api_key="********")) == 1

        assert await warnings("c", base_url=other.url, api_key="own") == await warnings("c", reset=True) == []
        assert len(await warnings("c", reset=True, base_url=other.url)) == 1
