"""The query of a `base_url`, and `extra_body`, are guarded like `api_key`."""

# ruff: noqa: F811

import contextlib
import json
import shutil
import sqlite3

import pytest

from agentkernel_protocol.payloads.providers import KEY_MASK
from agentkernel_server.gateway.frame_log.redaction import Masker
from agentkernel_server.testing import Call, Failure, Reply
from tests.gateway.access.guard import files_with
from tests.gateway.access.provider_secrets import (
    BODY,
    FORMAT_1_FLAGS,
    FORMAT_1_TOKEN,
    MARK,
    QUERY,
    SECRET,
    gateway,  # noqa: F401
    old_folder,
    tables_with_secrets,
)
from tests.harness import agentkernel

ECHO = f"Saw {QUERY} and {json.dumps(BODY)}"


def sql(data_dir, statement):
    with contextlib.closing(sqlite3.connect(data_dir / "kernel.db")) as database, database:
        return database.execute(statement).fetchall()


async def test_secrets_reach_the_provider_from_forks_and_children_and_are_nowhere_in_clear(
    new_kernel, connect, gateway, tmp_path
):
    kernel = await new_kernel("--comm-log-dir", tmp_path / "frames", "--log-level", "debug", env=SECRET)
    client = await connect(kernel)
    parent = await client.session("parent").use(gateway, **gateway.settings)
    await client.call("session.fork", source_session_id="parent", new_session_id="fork")
    await parent.call("session.update", toolsets=["agents"])
    await parent.call("events.subscribe")
    gateway.script(Reply(calls=[Call("agent_spawn", {"task": "Help"})]), "Done", "Done")
    await parent.send("Delegate")
    child_id = (await parent.event("agent.updated", status="completed"))["payload"]["agent_id"]
    await kernel.crash_and_restart()

    client = await connect(kernel)
    for session_id in ("parent", child_id, "fork"):
        await client.session(session_id).send("Hello")
    fork = client.session("fork")
    assert (await fork.call("provider.get"))["provider"].items() >= gateway.settings.items()
    assert (await fork.call("context.preview", request=True))["request"].items() >= BODY.items()
    gateway.script(Failure(400, ECHO))
    assert "Saw who=[key]&[key]" in (await fork.refused("session.send", message="Fail"))["error"]
    gateway.context_window = 300
    await fork.call("context.configure", pause_at=95)
    await fork.begin("word " * 400)
    await fork.event("run.paused")
    gateway.check_got_the_secrets()

    shown = await agentkernel("sessions", "show", "fork", "--json", *kernel.where)
    assert (shown.returncode, MARK in shown.stdout) == (0, False)
    assert (await agentkernel("export", tmp_path / "out", *kernel.where)).returncode == 0
    assert files_with(tmp_path, MARK) == []
    assert await kernel.stop() == 0
    assert files_with(tmp_path, MARK) == []
    assert not kernel.database_url or tables_with_secrets(kernel.database_url) == []


async def test_a_change_to_extra_body_lets_a_run_that_overflowed_try_again(client, gateway):
    session = await client.session().use(gateway, **gateway.settings)
    gateway.context_window = 300
    await session.call("context.configure", pause_at=95)
    run_id = await session.begin("word " * 400)
    await session.event("run.paused")
    gateway.context_window = None
    await session.call("provider.update", extra_body={"user": "another"})
    await client.call("run.resume", run_id=run_id)
    assert (await session.end_of(run_id))["status"] == "completed"


async def test_settings_that_are_read_and_sent_back_keep_their_secrets(new_kernel, join, gateway):
    kernel = await new_kernel("--allow-base-url", gateway.url, env={"AGENTKERNEL_TOKEN": "the-operators-own-token"})
    operator = await (await join(kernel)).session("s").use(gateway, **gateway.settings)
    in_file = json.loads((kernel.folder("s") / "session.json").read_text())["settings"]["provider"]
    del in_file["key_origin"]
    for settings in ((await operator.call("provider.get"))["provider"], in_file):
        await operator.call("provider.update", **settings)
        await operator.send("Hello")
        gateway.check_got_the_secrets()

    address = f"{gateway.url}/v1"
    client = await (await join(kernel, "acme", "client")).session().use(gateway, base_url=f"{address}?{QUERY}")
    seen = (await client.call("provider.get"))["provider"]
    assert seen["base_url"] == address
    for settings in (seen, {"base_url": f"{address}?"}):
        await client.call("provider.update", **settings)
        await client.send("Hello")
    assert gateway.queries == [QUERY, ""]


@pytest.mark.single_node
@pytest.mark.parametrize("flags", [(), ("--no-session-files",)])
async def test_the_first_start_moves_stored_secrets_and_leaves_no_trace(new_kernel, connect, gateway, tmp_path, flags):
    data_dir = old_folder(tmp_path / "k/data", gateway)
    shutil.copy(data_dir / "sessions/gated/session.json", data_dir / "sessions/gated/.session.json.new")
    assert (await agentkernel("export", tmp_path / "out", "--data-dir", data_dir)).returncode == 0
    assert files_with(tmp_path / "out", MARK) == []

    kernel = await new_kernel(*FORMAT_1_FLAGS, *flags, folder=tmp_path / "k", env=SECRET)
    assert files_with(tmp_path, MARK) == []
    # With no job left, a later start reads no idle session.
    assert sql(data_dir, "SELECT * FROM chores") == []
    await kernel.crash_and_restart()
    gateway.api_key = "k"
    await (await connect(kernel, **FORMAT_1_TOKEN)).session("history").send("Hello")
    gateway.check_got_the_secrets()


@pytest.mark.single_node
async def test_secrets_moved_in_clear_are_encrypted_later_and_can_be_dropped(new_kernel, connect, gateway, tmp_path):
    data_dir = old_folder(tmp_path / "k/data", gateway)
    kernel = await new_kernel(*FORMAT_1_FLAGS, folder=tmp_path / "k")
    assert files_with(data_dir / "sessions", MARK) == []
    assert sql(data_dir, f"SELECT DISTINCT name FROM documents WHERE instr(body, '{MARK}')") == [("provider_key",)]
    kernel.env |= SECRET
    await kernel.crash_and_restart()
    assert files_with(tmp_path, MARK) == []

    # The recovery from a lost secret that docs/security.md describes.
    await kernel.stop()
    sql(data_dir, "DELETE FROM documents WHERE name = 'provider_key'")
    kernel.env |= {"AGENTKERNEL_SECRET_KEY": "another"}
    session = (await connect(await kernel.start(), **FORMAT_1_TOKEN)).session("history")
    failure = await session.refused("session.send", message="Hello")
    assert (failure["code"], gateway.requests) == ("provider_not_configured", [])


@pytest.mark.single_node
async def test_an_import_encrypts_the_secrets_that_it_finds_and_reports_missing_ones(
    new_kernel, connect, gateway, tmp_path
):
    old = old_folder(tmp_path / "old", gateway) / "sessions/history"
    rust = tmp_path / "rust"
    rust.mkdir()
    time = "2026-01-01T00:00:00Z"
    summary = {"session_id": "rust", "created_at": time, "updated_at": time}
    metadata = {"provider_config": gateway.settings | {"model": "scripted"}}
    (rust / "session.json").write_text(json.dumps(summary | {"metadata": metadata}))
    kernel = await new_kernel(env=SECRET)
    client = await connect(kernel)
    for source, session_id in ((old, "history"), (rust, "rust")):
        done = await agentkernel("import", source, *kernel.where, env=SECRET)
        assert (done.returncode, done.stderr) == (0, "")
        await client.session(session_id).send("Hello")
        gateway.check_got_the_secrets()
    assert files_with(kernel.data_dir, MARK) == []

    await agentkernel("export", tmp_path / "out", "rust", *kernel.where)
    session = client.session("rust")
    await session.call("session.delete", permanent=True)
    done = await agentkernel("import", tmp_path / "out", *kernel.where, env=SECRET)
    assert (done.returncode, "lacks the query of base_url and extra_body" in done.stderr) == (0, True)
    await session.call("provider.update", **(await session.call("provider.get"))["provider"])
    for name, value in gateway.settings.items():
        failure = await session.refused("session.send", message="Again")
        assert (failure["code"], name in failure["error"]) == ("provider_not_configured", True)
        await session.call("provider.update", **{name: value})
    await session.send("Again")
    gateway.check_got_the_secrets()


async def test_doctor_does_not_repeat_a_secret_that_the_provider_quotes(gateway, tmp_path):
    body = f'{{ user = "{MARK}-body", metadata = {{ tags = ["{MARK}-list"] }} }}'
    profile = f'[profiles.main]\nbase_url = "{gateway.url}/v1?{QUERY}"\nmodel = "scripted"\nextra_body = {body}\n'
    (tmp_path / "config.toml").write_text(profile)
    gateway.script(Failure(400, ECHO))
    done = await agentkernel("doctor", "--data-dir", tmp_path)
    assert ("Saw who=[key]" in done.stdout, MARK in done.stdout + done.stderr) == (True, False)


@pytest.mark.parametrize(
    ("given", "logged"),
    [
        ("https://model.test/v1?a=b", f"https://model.test/v1?{KEY_MASK}"),
        ("me:pw@model.test/v1", "model.test/v1"),
        (["https://model.test/v1?a=b"], KEY_MASK),
        ("https://model.test/v1", "https://model.test/v1"),
    ],
)
def test_the_frame_log_has_a_base_url_without_its_query_and_user_info(given, logged):
    frame = json.dumps({"command": "provider.update", "payload": {"base_url": given}}).encode()
    assert Masker([]).incoming(frame)["payload"] == {"base_url": logged}
