import codecs
import json
import os
import shutil

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import agentkernel
from tests.store.folders import (
    TIME,
    contents,
    delegate,
    edit_summary,
    files_with,
    fill,
    patched,
    rust_folder,
    snapshot,
    sql,
    write_lines,
)

pytestmark = pytest.mark.edits_history


async def test_a_round_trip_keeps_every_message_rule_and_event(kernel, client, model, new_kernel, connect, tmp_path):
    first = await client.session("Round/trip 1").use(model, protocol="claude", temperature=0.5)
    ids = await fill(first, model)
    await first.call("context.exclude", start_message_id=ids[6])
    await first.call("context.exclude", start_message_id=ids[8], end_message_id=ids[10], results_only=True)
    sessions = [first]
    for name in ("compacted", "recent", "checkpoint"):
        await client.call("session.fork", source_session_id=first.id, new_session_id=f"round-trip-{name}")
        sessions.append(client.session(f"round-trip-{name}"))
    await sessions[1].call("context.compact", summary="They looked.", through_message_id=ids[1])
    await sessions[2].call("context.trim.set", mode="keep_recent_messages", keep_messages=2)
    await sessions[3].call("context.trim.set", mode="checkpoint", trigger_max_context_messages=4, retain_recent_turns=2)
    await sessions[3].send("Cut here.")
    await sessions[3].call("session.archive")
    before = [await snapshot(session) for session in sessions]
    assert "applied_after_message_id" in before[3]["context"]["active_context"]["rules"]["trim"]
    assert '"signature"' in json.dumps(before[0]["context"]["request"])

    names, export = [session.id for session in sessions], tmp_path / "export"
    assert (await agentkernel("export", export, *names, "--data-dir", kernel.data_dir)).returncode == 0
    exported = contents(export)
    assert files_with(export, "test-key") == []
    other = await new_kernel()
    reader = await connect(other)
    assert await reader.session(first.id).messages() == []
    done = await agentkernel("import", export, "--data-dir", other.data_dir)

    assert (done.returncode, done.stderr) == (0, "")
    assert [await snapshot(reader.session(name)) for name in names] == before
    assert contents(export) == exported
    logs = {name: data for name, data in exported.items() if name.endswith(".jsonl")}
    assert len(logs) == 8 and logs.items() <= contents(other.data_dir).items()
    assert (await reader.call("session.list", metadata={"user": 7}, query="TRIP"))["total"] == 3
    model.script("Still here.")
    assert (await reader.session(first.id).send("Go on."))["content"] == "Still here."


async def test_a_first_start_imports_the_rust_servers_folders(new_kernel, connect, model, tmp_path):
    data = tmp_path / "k" / "data"
    model.api_key = "sk-from-rust"
    provider = {"protocol": "openai", "base_url": model.url, "api_key": model.api_key, "model": "theirs"}
    original = contents(rust_folder(data / "sessions/debug", "debug", provider))
    copy = contents(rust_folder(data / "sessions/Copy of debug", "debug"))
    # Folder A is read first, but its session's path is taken by folder b.
    rust_folder(data / "sessions/A", "b", rules={"include_after_message_id": "msg_2", "keep_recent_messages": 6})
    rust_folder(data / "sessions/b", "B/c", rules={"trim": {"mode": "include_after", "message_id": "msg_5"}})
    rust_folder(data / "tenants/acme/sessions/debug", "debug")
    (rust_folder(data / "sessions/bad", "bad") / "seeds.jsonl").write_text("\n[]\n")
    bad = contents(data / "sessions/bad")

    kernel = await new_kernel(folder=data.parent, env={"AGENTKERNEL_SECRET_KEY": "a secret"})
    client = await connect(kernel)
    session = client.session("debug")

    listed = (await client.call("session.list"))["sessions"]
    assert {each["session_id"]: each["message_count"] for each in listed} == {"debug": 7, "b": 7, "B/c": 7}
    assert {(each["title"], each["created_at"], each["summary"]) for each in listed} == {
        ("时间", "2026-05-18T08:30:00.123Z", "八点半。")
    }
    assert (await session.call("session.info"))["metadata"] == {"customer": "c-7"}
    assert (await session.call("tool.get", tool_name="get_time"))["registration"]["timeout_ms"] == 30000
    messages = await session.messages()
    assert messages[6]["content"][0]["reasoning_content"] == "Read the clock."
    assert all(message["token_estimate"] for message in messages)
    for name, hidden in (("debug", 2), ("b", 2), ("B/c", 3)):
        assert [each["hidden"] for each in await client.session(name).messages()] == [n < hidden for n in range(7)]

    await session.send("And now?")
    [request] = model.requests
    assert (request.model, request.system, request.tools) == ("theirs", "Be brief.\n\nLikes tea.", ["get_time"])
    assert [turn.role for turn in request.turns] == ["user", "assistant", "tool", "tool", "assistant", "user"]
    assert "temperature" not in request.body

    assert contents(data / "imported/debug") == original
    assert kernel.folder("debug", "acme").is_dir() and (data / "imported/debug.2").is_dir()
    assert (contents(data / "sessions/bad"), contents(data / "sessions/Copy of debug")) == (bad, copy)
    assert "seeds.jsonl, line 2 is not a JSON object" in kernel.log and "exists already" in kernel.log
    shutil.rmtree(data / "imported")
    assert files_with(data.parent, model.api_key) == []

    (data / "sessions/bad/seeds.jsonl").unlink()
    await kernel.crash_and_restart()
    client = await connect(kernel)
    assert await client.session("bad").messages() == []
    done = await agentkernel("import", data / "sessions/bad", "--data-dir", data)
    assert done.stdout.startswith("Imported bad (7 messages)")
    assert len(await client.session("bad").messages()) == 7 == len(kernel.lines("bad", "messages.jsonl"))
    assert (data / "imported/bad/context_state.json").exists()
    done = await agentkernel("import", rust_folder(tmp_path / "keyed", "keyed", provider), "--data-dir", data)
    assert done.returncode == 1 and "set AGENTKERNEL_SECRET_KEY" in done.stderr


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param("pathlib.Path.rename = lambda *_: os._exit(9)", id="before the move"),
        pytest.param("pathlib.Path.rename = lambda *paths: (os.rename(*paths), os._exit(9))", id="after the move"),
        pytest.param("writer.after_commit = lambda *_: os._exit(9)", id="after the commit"),
    ],
)
async def test_an_interrupted_first_import_is_finished_by_the_next_start(new_kernel, connect, tmp_path, fault):
    data = tmp_path / "k" / "data"
    originals = {name: contents(rust_folder(data / "sessions" / name, name)) for name in ("a", "b")}
    with pytest.raises(AssertionError, match="did not start"):
        await new_kernel(folder=data.parent, command=patched(fault))

    kernel = await new_kernel(folder=data.parent)

    client = await connect(kernel)
    for name in originals:
        assert len(await client.session(name).messages()) == len(kernel.lines(name, "messages.jsonl")) == 7
    assert {folder.name: contents(folder) for folder in (data / "imported").iterdir()} == originals
    assert sql(data, "SELECT * FROM chores") == []
    assert "left a folder out" not in kernel.log


async def test_a_delete_or_a_redaction_erases_the_original_folder_and_no_other(new_kernel, connect, tmp_path):
    data = tmp_path / "k" / "data"
    for name in ("deleted", "redacted", "kept", "replaced", "stopped"):
        rust_folder(data / "sessions" / name, name)
    (data / "sessions/linked").symlink_to(outside := rust_folder(tmp_path / "outside", "linked"))
    kernel = await new_kernel(folder=data.parent)
    client = await connect(kernel)
    shutil.rmtree(data / "imported/replaced")
    rust_folder(data / "imported/replaced", "another")
    done = await agentkernel("import", data / "imported/deleted", "--data-dir", data)
    assert "first copy the folder out of imported/" in done.stderr

    for name in ("deleted", "replaced", "linked"):
        await client.call("session.delete", name, permanent=True)
    message = (await client.session("redacted").messages())[0]
    await client.call("session.message.redact", "redacted", message_id=message["message_id"])
    await kernel.stop()
    assert (await agentkernel("sessions", "delete", "stopped", "--data-dir", data)).returncode == 0

    assert sorted(each.name for each in (data / "imported").iterdir()) == ["kept", "replaced"]
    assert (outside / "messages.jsonl").exists()
    assert sql(data, "SELECT * FROM chores") == []


async def test_an_interrupted_import_is_finished_if_the_folders_name_is_not_utf_8(new_kernel, connect, tmp_path):
    rust_folder(tmp_path / "k" / "data" / "sessions" / os.fsdecode("会话".encode("gbk")), "a")
    crash_after_the_move = patched("pathlib.Path.rename = lambda *paths: (os.rename(*paths), os._exit(9))")
    with pytest.raises(AssertionError, match="did not start"):
        await new_kernel(folder=tmp_path / "k", command=crash_after_the_move)

    client = await connect(await new_kernel(folder=tmp_path / "k"))

    assert len(await client.session("a").messages()) == 7


async def test_an_open_run_is_failed_and_no_event_number_is_used_twice(kernel, client, session, model, tmp_path):
    await session.register("look")
    model.script(Reply("One moment.", calls=[Call("look", {"n": 1}), Call("look", {"n": 2})]), "Both seen.")
    run_id = await session.begin("Look twice.")
    await session.answer("the first", input={"n": 1})
    await agentkernel("export", tmp_path / "out", session.id, "--data-dir", kernel.data_dir)
    exported = await session.log()
    folder = tmp_path / "out/sessions" / session.id
    edit_summary(shutil.copytree(folder, tmp_path / "twin"), session_id=f"{session.id}-twin")

    assert (await agentkernel("import", tmp_path / "twin", "--data-dir", kernel.data_dir)).returncode == 0
    assert (await session.call("run.get", run_id=run_id))["status"] == "running"
    assert {event["session_id"] for event in await client.session(f"{session.id}-twin").log()} == {f"{session.id}-twin"}

    await session.call("session.delete", permanent=True)
    deleted = await session.event("run.cancelled")
    assert (await agentkernel("import", folder, "--data-dir", kernel.data_dir)).returncode == 0

    *events, failed = await session.log()
    assert [(each["event_type"], each["payload"]) for each in events] == [
        (each["event_type"], each["payload"]) for each in exported
    ]
    assert [each["event_seq"] for each in events] == [each["event_seq"] + deleted["event_seq"] + 1 for each in exported]
    assert (failed["event_type"], failed["payload"]["code"]) == ("run.failed", "interrupted")
    assert (await session.end_of(run_id))["code"] == "interrupted"
    known, unknown = (await session.messages())[-1]["content"]
    assert (known["content"], known["is_error"], unknown["is_error"]) == ("the first", False, True)
    assert "outcome is unknown" in unknown["content"]
    assert (await session.call("session.retry"))["content"] == "Both seen."


async def test_a_child_agent_is_imported_as_a_session_that_stands_alone(kernel, client, session, model, tmp_path):
    await session.register("look")
    child = await delegate(session, model)
    folder = shutil.copytree(kernel.folder(child), tmp_path / "child")
    summary = json.loads((folder / "session.json").read_bytes())
    assert summary["settings"]["agent"] and summary["tools"][0]["owner"] == session.id
    edit_summary(folder, session_id=f"{session.id}-alone")

    assert (await agentkernel("import", folder, "--data-dir", kernel.data_dir)).returncode == 0

    summary = json.loads((kernel.folder(f"{session.id}-alone") / "session.json").read_bytes())
    assert summary["settings"]["agent"] is None and "owner" not in summary["tools"][0]
    assert (await client.call("session.list", parent_session_id=session.id))["total"] == 1


@pytest.mark.parametrize("is_finished", [True, False], ids=["finished", "unfinished"])
async def test_a_retry_after_an_import_is_paid_by_its_sends_account(kernel, session, model, tmp_path, is_finished):
    await session.call("session.update", account="own")
    await session.register("look")
    model.script("An answer." if is_finished else Reply(calls=[Call("look")]), "Again.")
    run_id = await session.begin("Hi", account="guest")
    await (session.end_of(run_id) if is_finished else session.next_call())
    await agentkernel("export", tmp_path / "out", session.id, *kernel.where)
    await session.call("session.delete", permanent=True)
    assert (await agentkernel("import", tmp_path / "out", *kernel.where)).returncode == 0

    answer_id = (await session.messages())[-1]["message_id"] if is_finished else None
    retry = await session.call("session.retry", from_message_id=answer_id)
    assert (await session.end_of(retry["run_id"]))["account"] == "guest"


def gates_of(folder):
    summary = json.loads((folder / "session.json").read_bytes())
    policies = [*summary["tools"], *summary.get("gates", ())]
    return {each["tool_name"]: each["approval"] for each in policies if each["approval"] != "never"}


def session_folder(parent_folder, session_id, parent_id=None, **fields):
    folder = parent_folder / session_id
    folder.mkdir(parents=True)
    (folder / "messages.jsonl").touch()
    settings = {"agent": {"parent_session_id": parent_id} if parent_id else None}
    summary = {"format_version": 1, "session_id": session_id, "created_at": TIME, "updated_at": TIME}
    (folder / "session.json").write_text(json.dumps(summary | {"settings": settings} | fields))
    return folder


async def test_a_child_gets_the_gates_of_ancestors_beside_it_or_in_the_kernel(tmp_path):
    source, data = tmp_path / "in", tmp_path / "data"
    unusable = {"tool_name": "broken", "approval": "blocking", "schema": {"$ref": "#/nowhere"}}
    gated = [{"tool_name": name, "approval": "blocking"} for name in ("pay", "lifted")]
    session_folder(source, "root", tools=[*gated, unusable])
    session_folder(source, "middle", "root", gates=[{"tool_name": "gone", "approval": "deferred"}])
    own = [{"tool_name": "pay", "owner": "root", "by_admin": True}, {"tool_name": "lifted", "by_admin": True}]
    session_folder(source, "leaf", "middle", tools=own)
    session_folder(tmp_path / "later", "sibling", "middle")
    session_folder(tmp_path / "later", "orphan", "unknown")

    first = await agentkernel("import", source, "--data-dir", data)
    second = await agentkernel("import", tmp_path / "later", "--data-dir", data)

    assert (first.returncode, second.returncode) == (0, 0)
    inherited = {"pay": "blocking", "broken": "blocking", "gone": "deferred"}
    assert gates_of(data / "sessions/root") == {"pay": "blocking", "lifted": "blocking", "broken": "blocking"}
    assert gates_of(data / "sessions/leaf") == inherited
    assert gates_of(data / "sessions/sibling") == inherited | {"lifted": "blocking"}
    [warning] = second.stderr.splitlines()
    assert "orphan" in warning and "'unknown'" in warning and "approval gates" in warning


@pytest.mark.parametrize("is_finished", [True, False], ids=["finished", "unfinished"])
async def test_a_retry_after_an_import_has_its_runs_metadata(kernel, session, model, tmp_path, is_finished):
    await session.register("look")
    model.script(*[Reply(calls=[Call("look")]), "Seen."] * 2, "Again.")
    metadata = {"user": "u" * 2000}  # Only the first run's event stores a value of this size.
    for is_last in (False, True):
        run_id = await session.begin("Hi", metadata=metadata)
        if is_last and not is_finished:
            await session.next_call()
        else:
            await session.answer("ok")
            await session.end_of(run_id)
    await agentkernel("export", tmp_path / "out", session.id, *kernel.where)
    await session.call("session.delete", permanent=True)
    assert (await agentkernel("import", tmp_path / "out", *kernel.where)).returncode == 0

    answer_id = (await session.messages())[-1]["message_id"] if is_finished else None
    retry = await session.call("session.retry", from_message_id=answer_id)
    assert (await session.end_of(retry["run_id"]))["metadata"] == metadata


TORN = '{"message_id": "msg_8", "role": "user", "content": [{"type": "text", "text": "你好'.encode()
SAVED = {
    "bom": lambda data, is_log: codecs.BOM_UTF8 + data,
    "crlf": lambda data, is_log: data.replace(b"\n", b"\r\n"),
    "utf-16": lambda data, is_log: data.decode().encode("utf-16"),
    "blank-lines": lambda data, is_log: b"\n" + data.replace(b"\n", b"\n \t\n") + b"\n\n",
    "no-last-newline": lambda data, is_log: data.rstrip(),
    "torn": lambda data, is_log: data + TORN * is_log,
    "torn-in-a-character": lambda data, is_log: data + TORN[:-1] * is_log,
    "torn-then-zeros": lambda data, is_log: data + (TORN + b"\0" * 9) * is_log,
    "torn-then-saved": lambda data, is_log: data + (TORN + b"\r\n") * is_log,
}


async def test_files_load_the_same_however_they_were_saved(tmp_path):
    for name, save in ({"plain": lambda data, is_log: data} | SAVED).items():
        for path in rust_folder(tmp_path / "in/tenants" / name / "sessions/s", "s").iterdir():
            path.write_bytes(save(path.read_bytes(), path.suffix == ".jsonl"))

    done = await agentkernel("import", tmp_path / "in", "--data-dir", tmp_path / "data")

    assert done.returncode == 0, done.stderr
    assert done.stderr.count("messages.jsonl, line 8 was cut short") == 4
    plain = contents(tmp_path / "data/tenants/plain/sessions/s")
    for name in SAVED:
        loaded = contents(tmp_path / "data/tenants" / name / "sessions/s")
        assert (loaded["session.json"], loaded["messages.jsonl"]) == (plain["session.json"], plain["messages.jsonl"])


def replacing(name, old, new):
    def damage(folder):
        data = (folder / name).read_bytes()
        assert old.encode() in data
        (folder / name).write_bytes(data.replace(old.encode(), new.encode("latin-1"), 1))

    return damage


def ours(**fields):
    return lambda folder: edit_summary(folder, format_version=1, **fields)


def repeated_event(folder):
    ours()(folder)
    write_lines(folder / "events.jsonl", [{"id": "e", "event_type": "x", "timestamp": TIME, "event_seq": 1}] * 2)


DAMAGED = {
    "messages.jsonl, line 2 is not JSON": replacing("messages.jsonl", '"Forgotten."}], "token_estimate"', '"Forg\n'),
    "messages.jsonl, line 7 is not JSON": replacing("messages.jsonl", '"Read the clock."', "Read the clock."),
    "messages.jsonl, line 2 is not UTF-8": replacing("messages.jsonl", "Forgotten", "Oublié"),
    "messages.jsonl, line 2: role is wrong": replacing("messages.jsonl", '"assistant"', '"robot"'),
    "messages.jsonl, line 1: created_at is wrong": replacing("messages.jsonl", TIME, "yesterday"),
    "messages.jsonl, line 3: an earlier line has the same": replacing("messages.jsonl", "msg_3", "msg_1"),
    "messages.jsonl, line 1 is nested too deeply": replacing("messages.jsonl", "{}", "[" * 300 + "]" * 300),
    "events.jsonl, line 2: event_seq is not above": repeated_event,
    "session.json, line 3 is not JSON": replacing("session.json", '"chat"', "'chat'"),
    "session.json (No such file": lambda folder: (folder / "session.json").unlink(),
    "messages.jsonl is missing": lambda folder: (ours()(folder), (folder / "messages.jsonl").unlink()),
    "session.json: session_id is wrong": ours(session_id="a\nb"),
    "session.json: this AgentKernel reads format_version 1": lambda folder: edit_summary(folder, format_version=2),
    "session.json: settings.pause_at is wrong": ours(settings={"pause_at": 400}),
    "session.json: in settings.provider, There is no profile": ours(settings={"provider": {"profile": "gone"}}),
    "session.json: settings.provider.api_key is wrong": ours(settings={"provider": {"api_key": "sk-secret-é"}}),
    "session.json: a rule names 'gone'": ours(context={"rules": {"muted": [{"start_id": "gone", "end_id": "gone"}]}}),
    "context_state.json: the trim mode checkpoint needs": replacing("context_state.json", '"none"', '"checkpoint"'),
}


async def test_a_bad_folder_is_named_with_its_file_and_line_and_the_others_are_imported(tmp_path):
    source, data = tmp_path / "in", tmp_path / "data"
    for number, damage in enumerate(DAMAGED.values()):
        damage(rust_folder(source / f"{number:02}", f"s{number}"))
    rust_folder(source / "good", "good")
    before = contents(source)

    done = await agentkernel("import", source, "--data-dir", data, "--tenant", "acme")

    *errors, last = done.stderr.splitlines()
    for number, (words, error) in enumerate(zip(DAMAGED, errors, strict=True)):
        assert f"{source}/{number:02}/{words}" in error
    assert (done.returncode, last) == (1, f"agentkernel: Imported 1 session, and left out {len(DAMAGED)} folders.")
    assert "sk-secret" not in done.stderr
    assert sql(data, "SELECT tenant, session_id FROM sessions") == [("acme", "good")]
    assert contents(source) == before


@pytest.mark.parametrize("name", ["sessions", "tenants"])
async def test_a_folder_of_sessions_is_not_taken_for_a_data_folder_by_one_sessions_name(name, tmp_path):
    for session_id in (name, "other"):
        rust_folder(tmp_path / "folders" / session_id, session_id)
    done = await agentkernel("import", tmp_path / "folders", "--data-dir", tmp_path / "data")
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(sql(tmp_path / "data", "SELECT session_id FROM sessions")) == [("other",), (name,)]
