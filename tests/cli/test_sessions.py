import json

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import agentkernel
from tests.store.folders import delegate, files_with, rust_folder, sql


async def listed(data_dir, *flags):
    done = await agentkernel("sessions", "list", "--json", "--data-dir", data_dir, *flags)
    return [(each["tenant"], each["session_id"]) for each in json.loads(done.stdout)]


def make_old(data_dir, session_id):
    """As if the session and its messages were made in the first millisecond of 1970."""
    sql(data_dir, "UPDATE sessions SET created_ms = 1, updated_ms = 1 WHERE session_id = ?", session_id)
    body = "CAST(json_set(CAST(body AS TEXT), '$.created_at', '1970-01-01T00:00:00.001Z') AS BLOB)"
    key = "(SELECT session_key FROM sessions WHERE session_id = ?)"
    sql(data_dir, f"UPDATE messages SET body = {body} WHERE session_key IN {key}", session_id)


async def test_list_and_show_read_beside_a_running_kernel_and_need_no_secret(new_kernel, connect, model):
    kernel = await new_kernel(env={"AGENTKERNEL_SECRET_KEY": "a secret"})
    client = await connect(kernel)
    await client.session("old").call("session.archive")
    session = await client.session("会话 1").use(model)
    await session.call("session.update", title="A\x1b[2Jtitle\n")
    await session.register("look")
    hidden = await session.insert("user", "Two\nlines\x1b[2J")
    await session.call("context.exclude", start_message_id=hidden)
    model.script(Reply(calls=[Call("look", {"q": "é"})]))
    run_id = await session.begin("Look.")
    await session.next_call()
    here = ("--data-dir", kernel.data_dir)

    table = (await agentkernel("sessions", "list", *here)).stdout
    text = (await agentkernel("sessions", "show", session.id, *here)).stdout
    record = json.loads((await agentkernel("sessions", "show", session.id, "--json", *here)).stdout)

    assert [line.split()[:5] for line in table.splitlines()[1:]] == [
        ["会话", "1", "default", "active", "3"],
        ["old", "default", "archived", "0", (await client.call("session.info", "old"))["session"]["updated_at"]],
    ]
    assert "(hidden)\n  Two\n  lines" in text and 'calls look with {"q": "é"}' in text
    assert "\x1b" not in table + text
    assert (record["messages"], record["unfinished_runs"]) == (await session.messages(), [run_id])
    assert "test-key" not in text + json.dumps(record)


async def test_a_running_kernel_does_the_delete_itself_and_tells_its_clients(kernel, session, model):
    await session.register("look")
    model.script(Reply(calls=[Call("look", {})]))
    await session.call("events.subscribe")
    request = await session.start("session.send", message="Look.")
    await session.next_call()

    wrong = await agentkernel("sessions", "delete", session.id, "no-such-id", "--data-dir", kernel.data_dir)
    assert (wrong.returncode, "has no session 'no-such-id'" in wrong.stderr) == (1, True)
    assert len(await session.messages()) == 2
    done = await agentkernel("sessions", "delete", session.id, "--data-dir", kernel.data_dir)

    assert (done.returncode, done.stdout) == (0, f"Deleted {session.id} of the tenant default.\n")
    assert not kernel.folder(session.id).exists()
    assert (await session.client.result(request))["status"] == "cancelled"
    await session.event("session.deleted")
    assert await session.messages() == []


async def test_with_a_stopped_kernel_prune_and_delete_resume_no_run(new_kernel, connect, model, tmp_path):
    data = tmp_path / "k/data"
    for place in ("sessions/old", "tenants/acme/sessions/old"):
        rust_folder(data / place, "old")
    kernel = await new_kernel(folder=data.parent, model=model)
    client = await connect(kernel)
    await client.session("fresh").insert("user", "Hello.")
    waiting, parent = client.session("waiting"), client.session("parent")
    await waiting.register("look")
    model.script(Reply(calls=[Call("look", {})]))
    await waiting.begin("erase-me")
    await waiting.next_call()
    child = await delegate(parent, model)
    await kernel.stop()
    for name in ("waiting", "parent", "old"):
        make_old(data, name)
    asked, prune = len(model.requests), ("sessions", "prune", "--data-dir", data, "--older-than", "30d")

    assert (await agentkernel(*prune, "--dry-run")).stdout.splitlines()[-1] == "Would delete 2 sessions."
    assert (await agentkernel(*prune, "--tenant", "acme")).stdout == "Deleted old of the tenant acme.\n"
    make_old(data, child)
    assert (await agentkernel(*prune)).stdout.splitlines()[-1] == "Deleted 2 sessions."
    assert await listed(data) == [("default", "fresh"), ("default", "waiting")]
    assert (await agentkernel("sessions", "delete", "waiting", "--data-dir", data)).returncode == 0

    assert files_with(data, "erase-me") == []
    assert [folder.name for folder in (data / "sessions").iterdir()] == ["fresh"]
    assert len(model.requests) == asked


async def test_a_session_that_is_used_after_a_prune_chose_it_is_spared(new_kernel, connect):
    kernel = await new_kernel()
    client = await connect(kernel)
    for name in ("used", "idle"):
        await client.session(name).insert("user", "Hello.")
    make_old(kernel.data_dir, "idle")
    sql(kernel.data_dir, "UPDATE sessions SET created_ms = 1")
    await client.session("idle").call("events.subscribe")

    sql(kernel.data_dir, "INSERT INTO chores SELECT 'delete_session/' || session_key || '/2' FROM sessions")

    await client.event("session.deleted", "idle")
    assert [each["session_id"] for each in (await client.call("session.list"))["sessions"]] == ["used"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sessions", "prune", "--older-than", "30"], "--older-than is wrong"),
        (["sessions", "list"], "There is no database in"),
        (["import", "nowhere"], "There is no session at nowhere"),
    ],
)
async def test_a_wrong_command_is_told_in_one_sentence_and_makes_nothing(tmp_path, arguments, words):
    done = await agentkernel(*arguments, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines()), words in done.stderr) == (1, 1, True)
    assert list(tmp_path.iterdir()) == []
