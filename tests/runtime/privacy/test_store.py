"""A session's private key-value store."""

import asyncio
import json

import pytest

from tests.cli.secret_key import NEW, OLD, change, with_key
from tests.harness import agentkernel

SECRET = "a-private-value"


async def keys(session, **query):
    return [each["key"] for each in (await session.call("session.store.list", **query))["entries"]]


async def value_of(session, key):
    return (await session.call("session.store.get", key=key))["value"]


def files_with(text, folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


async def test_values_come_back_as_they_were_set_and_are_listed_by_prefix(session):
    values = {"a": {"list": [1, None, 2.5]}, "a%": False, "a/1": 0, "a/名": "\0'", "a/\U0010ffff": "", "b": 2**63}
    for key, value in values.items():
        await session.call("session.store.set", key=key, value=value)
    assert {key: await value_of(session, key) for key in values} == values
    assert await session.call("session.store.get", key="A") == {"key": "A", "value": None, "version": ""}
    assert (await keys(session), await keys(session, prefix="a%")) == (list(values), ["a%"])

    first = await session.call("session.store.list", prefix="a/", limit=2)
    rest = await session.call("session.store.list", prefix="a/", limit=2, cursor=first["next_cursor"])
    assert [each["key"] for each in first["entries"] + rest["entries"]] == ["a/1", "a/名", "a/\U0010ffff"]
    assert (first["has_more"], rest["has_more"], rest["next_cursor"]) == (True, False, None)
    assert [(await session.call("session.store.delete", key="a"))["deleted"] for _ in range(2)] == [True, False]
    assert await keys(session) == list(values)[1:]


async def test_of_writers_that_expect_one_version_only_the_first_succeeds(kernel, connect, client):
    session = client.session()
    writers = [await connect(kernel) for _ in range(4)]

    async def claim(number):
        writer = writers[number]
        sent = await writer.start("session.store.set", session.id, key="owner", value=number, expected_version="")
        return (await writer.response(sent))["payload"]

    outcomes = await asyncio.gather(*map(claim, range(4)))
    won = await session.call("session.store.get", key="owner")
    assert outcomes.pop(won["value"]) == {"key": "owner", "version": won["version"]}
    assert [each["code"] for each in outcomes] == ["conflict"] * 3

    await session.call("session.store.delete", key="owner", expected_version=won["version"])
    await session.call("session.store.set", key="owner", value=won["value"])
    assert (await session.refused("session.store.delete", key="owner", expected_version=won["version"]))[
        "code"
    ] == "conflict"


async def test_a_read_or_a_refused_write_creates_no_session(client):
    session = client.session()
    assert (await keys(session), await value_of(session, "a")) == ([], None)
    await session.call("session.store.delete", key="a")
    for payload, code in [
        ({"key": "a", "value": 1, "expected_version": "old"}, "conflict"),
        ({"key": "a", "value": "é" * 32_768}, "limit_exceeded"),
        ({"key": "a", "value": None}, "invalid_request"),
        ({"key": "a", "value": [2**70 + 1]}, "invalid_request"),
        ({"key": "", "value": 1}, "invalid_request"),
        ({"key": "a\0", "value": 1}, "invalid_request"),
        ({"key": "a" * 257, "value": 1}, "invalid_request"),
        ({"key": "a", "value": 1, "if_absent": True}, "invalid_request"),
    ]:
        assert (await session.refused("session.store.set", **payload))["code"] == code
    assert (await session.call("session.info"))["session"] is None


async def test_a_full_store_refuses_more_but_takes_a_replacement(session):
    largest = "x" * 65_534
    for number in range(64):
        await session.call("session.store.set", key=str(number), value=largest)
    refusal = await session.refused("session.store.set", key="more", value=1)
    assert (refusal["code"], "4 MiB" in refusal["error"]) == ("limit_exceeded", True)
    await session.call("session.store.set", key="0", value=largest[1:])
    await session.call("session.store.set", key="more", value=1)


async def test_no_model_event_fork_or_later_session_of_the_same_id_gets_a_value(client, session, model):
    await session.call("session.store.set", key=SECRET, value=SECRET)
    await session.send("Hello")
    await session.call("context.seed.clear")
    await session.call("context.reset")
    assert await value_of(session, SECRET) == SECRET
    shown = [await session.call(name) for name in ("session.state", "session.info", "context.preview")]
    assert SECRET not in json.dumps([shown, await session.log()]) + model.requests[0].raw.decode()

    fork = client.session()
    await client.call("session.fork", source_session_id=session.id, new_session_id=fork.id)
    await session.call("session.delete", permanent=True)
    await session.insert("user", "Again")
    assert (await keys(fork), await keys(session)) == ([], [])


@pytest.mark.single_node
async def test_only_the_database_holds_a_value_and_a_delete_erases_it(new_kernel, connect, tmp_path):
    kernel = await new_kernel("--comm-log-dir", tmp_path / "frames")
    client = await connect(kernel)
    for name in ("one", "two"):
        await client.call("session.store.set", name, key="token", value={"of": f"{SECRET}-{name}"})
    await kernel.crash_and_restart()
    client = await connect(kernel)
    assert await value_of(client.session("one"), "token") == {"of": f"{SECRET}-one"}
    assert await keys(client.session("two")) == ["token"]
    assert (await agentkernel("export", tmp_path / "export", *kernel.where)).returncode == 0
    assert await kernel.stop() == 0
    assert files_with(SECRET, tmp_path) == ["kernel.db"]

    client = await connect(await kernel.start())
    await client.call("session.store.delete", "one", key="token")
    await client.call("session.delete", "two", permanent=True)
    assert await kernel.stop() == 0
    assert files_with(SECRET, tmp_path) == []


@pytest.mark.single_node
async def test_a_secret_key_encrypts_old_and_new_values_and_can_be_changed(new_kernel, connect, tmp_path):
    kernel = await new_kernel()
    await (await connect(kernel)).call("session.store.set", "s", key="old", value=SECRET)
    assert await kernel.stop() == 0
    kernel = await new_kernel(folder=kernel.data_dir.parent, env=with_key(OLD))
    await (await connect(kernel)).call("session.store.set", "s", key="new", value=SECRET)
    assert await kernel.stop() == 0
    assert files_with(SECRET, tmp_path) == []

    assert (await change(kernel)).returncode == 0
    kernel = await new_kernel(folder=kernel.data_dir.parent, env=with_key(NEW))
    session = (await connect(kernel)).session("s")
    assert [await value_of(session, key) for key in ("old", "new")] == [SECRET] * 2
