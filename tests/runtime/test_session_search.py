"""The filters and default titles of `session.list`."""

import base64

import pytest

from agentkernel_server.testing import Call, Failure, Reply


async def found(client, **filters):
    return {each["session_id"] for each in (await client.call("session.list", **filters))["sessions"]}


async def default_title(session):
    [listed] = (await session.client.call("session.list", query=session.id))["sessions"]
    return listed["default_title"]


async def test_the_default_title_is_the_start_of_the_first_user_message(session):
    await session.insert("assistant", "Welcome")
    assert await default_title(session) == ""
    document = {"media_type": "text/plain", "data": base64.b64encode(b"x" * 5000).decode(), "name": "a.txt"}
    await session.send('Say\n\n"hi"  ' + "😀\x01" * 500, documents=[document])
    await session.insert("user", "Later")
    assert await default_title(session) == ('Say "hi" ' + "😀\x01" * 500)[:120]
    await session.call("session.update", title="Mine")
    assert await default_title(session) == ""


async def test_messages_are_searched_only_on_request_and_a_redaction_reaches_the_search_and_the_title(client):
    one, other, word = client.session(), client.session(), f"Straße-{client.session().id}"
    await one.insert("user", f"I live in {word}")
    await other.call("session.update", title=word)
    assert await found(client, query=word) == {other.id}
    assert await found(client, query=word.upper(), search_messages=True) == {one.id, other.id}
    assert await default_title(one) == f"I live in {word}"

    [message] = await one.messages()
    await one.call("session.message.redact", message_id=message["message_id"])
    assert await found(client, query=word, search_messages=True) == {other.id}
    assert await default_title(one) == (await one.messages())[0]["text"]


@pytest.mark.edits_history
async def test_sessions_are_found_by_their_present_agent_and_their_account(client, session, model):
    first, second, account = (f"{session.id}-{name}" for name in ("first", "second", "account"))
    await client.call("agent.put", name=second)
    await client.call("agent.put", name=first, handoffs=[second])
    lookalike = client.session()
    await lookalike.call("session.update", account=first, metadata={"agent": first, "agent_name": first})
    await session.call("session.update", account=account)
    await session.send("Hello", agent=first)
    assert await found(client, agent=first) == await found(client, account=account) == {session.id}
    assert await found(client, agent=first, account=first) == set()

    [handoff] = model.requests[-1].tools
    model.script(Reply(calls=[Call(handoff, {"agent": second})]), "Here.")
    await session.send("Pass me on")
    await client.call("session.fork", source_session_id=session.id, new_session_id=f"{session.id}-fork")
    assert await found(client, agent=first) == set()
    assert await found(client, agent=second) == {session.id, f"{session.id}-fork"}
    await session.call("session.update", agent="")
    assert await found(client, agent=second) == {f"{session.id}-fork"}


async def test_sessions_are_found_by_a_failed_run_and_not_by_metadata_that_looks_like_one(client, session, model):
    healthy = await client.session(f"{session.id}-healthy").use(model)
    model.script(Failure(400))
    await session.end_of(await session.begin("Fail", metadata={"status": "completed"}))
    await session.send("Again")
    await healthy.send("Hello", metadata={"status": "failed"})
    assert await found(client, query=session.id) == {session.id, healthy.id}
    assert await found(client, query=session.id, has_failed_run=True) == {session.id}
