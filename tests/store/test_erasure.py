import contextlib
import random
import sqlite3

from agentkernel_server.testing import Call, Reply
from tests.harness import agentkernel, eventually
from tests.store.folders import files_with, patched, sql


async def churn(client, marks):
    """Interleaves sessions whose rows grow and shrink, so that rows move between pages."""
    chance, requests = random.Random(1), []
    for _ in range(6):
        for mark in chance.sample(marks, len(marks)):
            text = mark * chance.randint(1, 40)
            requests.append(await client.start("session.update", mark, title=text))
            requests.append(await client.start("session.message.insert", mark, role="user", content=text))
    for request in requests:
        await client.result(request)


async def test_a_delete_leaves_nothing_in_database_wal_or_files(new_kernel, connect, model):
    kernel, mark = await new_kernel(), "erase-me"
    client = await connect(kernel)
    await client.session("kept").insert("user", "keep-me")
    session = await client.session(mark).use(model, api_key=mark)
    await session.call("session.update", title=mark, metadata={mark: mark}, toolsets=["agents"])
    await session.call("system_prompt.set", system_prompt=mark)
    await session.call("context.seed.add", content=mark, idempotency_key=mark)
    await session.register(mark, description=mark)
    await session.register("pay", approval="blocking")
    calls = [Call(mark, {mark: mark}), Call("agent_spawn", {"task": mark}), Call("pay", {"to": mark})]
    model.script(Reply(mark, calls=calls), mark)
    await session.begin(mark * 100_000, metadata={"who": mark})
    await session.answer(mark * 100_000)
    await session.event("approval.updated")
    await model.wait_for_requests(2)
    await session.begin(mark, if_busy="queue")
    assert {"kernel.db-wal", "messages.jsonl", "events.jsonl"} <= set(files_with(kernel.data_dir, mark))

    await session.call("session.delete", permanent=True)

    assert files_with(kernel.data_dir, mark) == []
    assert "kernel.db" in files_with(kernel.data_dir, "keep-me")
    [(kept,)] = sql(kernel.data_dir, "SELECT session_key FROM sessions")
    tables = "SELECT t.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE c.name = 'session_key'"
    for (table,) in sql(kernel.data_dir, tables):
        assert sql(kernel.data_dir, f"SELECT count(*) FROM {table} WHERE session_key != ?", kept) == [(0,)], table


async def test_rows_that_moved_between_pages_leave_no_copy(new_kernel, connect):
    kernel = await new_kernel()
    client = await connect(kernel)
    marks = [f"mark{number:02}x" for number in range(60)]
    await churn(client, marks)
    for mark in marks[:40]:
        await client.call("session.delete", mark, permanent=True)

    # A start does at once what a serving kernel spreads out.
    await kernel.crash_and_restart()

    assert [mark for mark in marks if files_with(kernel.data_dir, mark)] == marks[40:]


async def test_a_database_too_large_to_rewrite_while_serving_is_scrubbed_by_the_command(new_kernel, connect):
    patch = "from agentkernel_server.store import erasure; erasure._LARGEST_SCRUBBED_BYTES = 0"
    kernel = await new_kernel(command=patched(patch))
    client = await connect(kernel)
    marks = [f"mark{number:02}x" for number in range(60)]
    await churn(client, marks)
    for mark in marks[:40]:
        await client.call("session.delete", mark, permanent=True)
    refused = await agentkernel("sessions", "scrub", "--data-dir", kernel.data_dir)
    assert (refused.returncode, "stop it first" in refused.stderr) == (1, True)
    await kernel.stop()
    # Whether moving rows leaves stray bytes depends on how commits fell together, so some are left for certain.
    with contextlib.closing(sqlite3.connect(kernel.data_dir / "kernel.db", isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("INSERT INTO chores VALUES (?)", (marks[0] * 2000,))
        database.execute("DELETE FROM chores WHERE length(name) > 2000")
    assert {name for mark in marks[:40] for name in files_with(kernel.data_dir, mark)} == {"kernel.db"}

    assert (await agentkernel("sessions", "scrub", "--data-dir", kernel.data_dir)).returncode == 0

    assert [mark for mark in marks if files_with(kernel.data_dir, mark)] == marks[40:]


async def test_a_delete_that_was_cut_off_is_finished_at_the_next_start(new_kernel, connect):
    kernel = await new_kernel(command=patched("import shutil; shutil.rmtree = lambda *_: os._exit(9)"))
    session = (await connect(kernel)).session("erase-me")
    await session.insert("user", "erase-me")
    last_seq = (await session.log())[-1]["event_seq"]
    await session.start("session.delete", permanent=True)
    await session.client.closed()
    await kernel.kill()
    assert {"kernel.db-wal", "messages.jsonl"} <= set(files_with(kernel.data_dir, "erase-me"))

    kernel = await new_kernel(folder=kernel.data_dir.parent)

    assert files_with(kernel.data_dir, "erase-me") == []
    session = (await connect(kernel)).session("erase-me")
    await session.insert("user", "A namesake.")
    assert await session.transcript() == [("user", "A namesake.")]
    assert (await session.log())[0]["event_seq"] == last_seq + 2


async def test_a_long_read_such_as_a_backup_delays_only_the_last_of_the_erasing(new_kernel, connect):
    kernel = await new_kernel()
    session = (await connect(kernel)).session("s")
    await session.insert("user", "erase-me")
    reader = sqlite3.connect(kernel.data_dir / "kernel.db", isolation_level=None)
    try:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM messages").fetchall()
        await session.call("session.delete", permanent=True)
        await session.insert("user", "Commits go on.")
        assert files_with(kernel.data_dir, "erase-me") == ["kernel.db-wal"]
    finally:
        reader.close()

    await eventually(lambda: not files_with(kernel.data_dir, "erase-me"))
