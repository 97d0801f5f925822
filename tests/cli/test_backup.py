import asyncio
import itertools

from agentkernel_server.testing import Call, Reply
from tests.harness import agentkernel
from tests.store.folders import contents, files_with, sql


async def test_a_kernel_started_on_the_backup_of_a_busy_one_goes_on_from_one_moment(
    new_kernel, connect, model, tmp_path
):
    data, copy = tmp_path / "live/data", tmp_path / "restored/data"
    data.mkdir(parents=True)
    (data / "config.toml").write_text(f'base_url = "{model.url}"\nmodel = "scripted"\n')
    client = await connect(await new_kernel(folder=data.parent))
    waiting = client.session("waiting")
    await waiting.register("look")
    model.script(Reply(calls=[Call("look", {})]), "Seen.")
    run_id = await waiting.begin("Look.")
    call = await waiting.next_call()
    await client.session("a").insert("user", "0")
    sql(data, "UPDATE sessions SET files_dirty = 0")

    backup = asyncio.create_task(agentkernel("backup", copy, "--data-dir", data))
    for number, name in enumerate(itertools.cycle("ba"), 1):
        await client.session(name).insert("user", str(number))
        if (await asyncio.wait([backup], timeout=0.01))[0]:
            break

    assert backup.result().stdout == f"Backed up 3 sessions to {copy}.\n"
    assert sorted(contents(copy)) == ["config.toml", "kernel.db"]
    assert copy.stat().st_mode & 0o077 == 0
    restored = await new_kernel(folder=copy.parent)
    numbers = [int(line["content"][0]["text"]) for name in "ab" for line in restored.lines(name, "messages.jsonl")]
    assert sorted(numbers) == list(range(len(numbers)))
    assert len(restored.lines("waiting", "messages.jsonl")) == 2
    waiting = (await connect(restored)).session("waiting")
    await waiting.call("tool.execute.result", call_id=call["call_id"], result="ok")
    assert (await waiting.end_of(run_id))["content"] == "Seen."


async def test_a_copy_overwrites_nothing_and_a_failed_one_leaves_nothing(kernel, session, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")

    taken = await agentkernel("backup", tmp_path, "--data-dir", kernel.data_dir)
    unknown = await agentkernel("export", tmp_path / "out", session.id, "no-such-id", "--data-dir", kernel.data_dir)

    assert (taken.returncode, "exists already" in taken.stderr) == (1, True)
    assert (unknown.returncode, "has no session 'no-such-id'" in unknown.stderr) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


async def test_an_export_into_an_empty_folder_has_every_tenant_even_with_no_session_files(
    new_kernel, connect, tmp_path
):
    kernel = await new_kernel("--no-session-files")
    await (await connect(kernel)).session("s").insert("user", "Hello.")
    await kernel.stop()
    sql(kernel.data_dir, "UPDATE sessions SET tenant = 'acme'")
    (tmp_path / "out").mkdir()

    assert (await agentkernel("export", tmp_path / "out", "--data-dir", kernel.data_dir)).returncode == 0

    assert [path.name for path in (tmp_path / "out").iterdir()] == ["tenants"]
    assert "messages.jsonl" in files_with(tmp_path / "out/tenants/acme/sessions/s", "Hello.")
