import contextlib
import random
import shutil
import subprocess
import sys

import pytest

from agentkernel_server.store.sqlite.database import connect
from agentkernel_server.testing import Call, Reply
from tests.harness import agentkernel, eventually
from tests.store.folders import files_with, patched, sql
from tests.store.stray_bytes import plant_in_unused_space


async def churn(client, marks):
    """Interleaves sessions whose rows grow and shrink, so that rows move between pages."""
    rng, requests = random.Random(1), []
    for _ in range(6):
        for mark in rng.sample(marks, len(marks)):
            text = mark * rng.randint(1, 40)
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
    for (table,) in sql(kernel.data_dir, f"{tables} AND t.name NOT IN ('usage_records', 'feed')"):
        assert sql(kernel.data_dir, f"SELECT count(*) FROM {table} WHERE session_key NOT IN (?, 0)", kept) == [(0,)], (
            table
        )


async def test_rows_that_moved_between_pages_leave_no_copy(new_kernel, connect):
    kernel = await new_kernel()
    client = await connect(kernel)
    marks = [f"mark{number:02}x" for number in range(60)]
    await churn(client, marks)
    for mark in marks[:40]:
        await client.call("session.delete", mark, permanent=True)

    # A start finishes at once the sweep that a serving kernel spreads over time.
    await kernel.crash_and_restart()

    assert [mark for mark in marks if files_with(kernel.data_dir, mark)] == marks[40:]


@pytest.fixture(scope="module")
def large_folder(tmp_path_factory):
    """A database of over 32 MiB. The unused space of its pages has copies of text, as rows that moved leave them."""
    folder = tmp_path_factory.mktemp("large")
    with contextlib.closing(connect(folder)) as database:
        numbers = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9000)"
        database.execute(
            f"INSERT INTO calls (call_id, session_key, body) {numbers} SELECT n, n, zeroblob(3000) FROM numbers"
        )
    plant_in_unused_space(folder / "kernel.db", b"erase-me", every=25)
    return folder


@pytest.fixture
def kernel_folder(large_folder, tmp_path):
    """A kernel's folder with a copy of the large database."""
    return shutil.copytree(large_folder, tmp_path / "large/data").parent


async def delete_one(client):
    await client.session("s").insert("user", "erase-me")
    await client.call("session.delete", "s", permanent=True)


def is_erased(data_dir):
    return not files_with(data_dir, "erase-me") and not sql(data_dir, "SELECT * FROM chores WHERE name LIKE 'scrub%'")


# Each slice sweeps one page, so that the sweep is far from complete when the delete is answered.
SHORT_SLICES = "from agentkernel_server.store.sqlite import sweep; sweep._MAX_WRITES_PER_SLICE = 1"
FREQUENT_MAINTENANCE = "from agentkernel_server.store.sqlite import maintenance; maintenance._ROUND_SECONDS = 0.1"
NO_MAINTENANCE = "from agentkernel_server.store.sqlite import maintenance; maintenance._ROUND_SECONDS = 1e6"


async def test_a_large_database_is_swept_by_a_kernel_that_is_never_idle(new_kernel, connect, kernel_folder):
    kernel = await new_kernel(folder=kernel_folder, command=patched(FREQUENT_MAINTENANCE))
    client = await connect(kernel)
    await delete_one(client)

    async def commit_and_check():
        await client.session("busy").insert("user", "keep-me")
        return not sql(kernel.data_dir, "SELECT * FROM chores WHERE name LIKE 'scrub%'")

    await eventually(commit_and_check)
    assert is_erased(kernel.data_dir)
    assert sql(kernel.data_dir, "PRAGMA integrity_check") == [("ok",)]


async def test_an_orderly_stop_completes_the_sweep(new_kernel, connect, kernel_folder):
    kernel = await new_kernel(folder=kernel_folder, command=patched(NO_MAINTENANCE))
    await delete_one(await connect(kernel))
    assert not is_erased(kernel.data_dir)

    await kernel.stop()

    assert is_erased(kernel.data_dir)


@pytest.mark.parametrize("end", ["kill", "stop"])
async def test_a_sweep_resumes_after_a_crash_or_a_stop_that_timed_out(new_kernel, connect, kernel_folder, end):
    no_time = "from agentkernel_server.store.sqlite import erasure; erasure._MAX_STOP_SECONDS = -1"
    kernel = await new_kernel(folder=kernel_folder, command=patched(f"{NO_MAINTENANCE}; {SHORT_SLICES}; {no_time}"))
    await delete_one(await connect(kernel))
    await getattr(kernel, end)()
    assert files_with(kernel.data_dir, "erase-me") == ["kernel.db"]

    await (await new_kernel(folder=kernel_folder)).stop()

    assert is_erased(kernel.data_dir)
    assert sql(kernel.data_dir, "PRAGMA integrity_check") == [("ok",)]


async def test_a_delete_with_the_kernel_stopped_completes_the_sweep(new_kernel, connect, kernel_folder):
    kernel = await new_kernel(folder=kernel_folder)
    await (await connect(kernel)).session("s").insert("user", "erase-me")
    await kernel.stop()

    assert (await agentkernel("sessions", "delete", "s", *kernel.where)).returncode == 0

    assert is_erased(kernel.data_dir)


async def test_a_delete_with_the_kernel_stopped_erases_temporary_forks(new_kernel, connect):
    kernel = await new_kernel()
    client = await connect(kernel)
    await client.session("source").insert("user", "erase-me")
    await client.call("session.fork", source_session_id="source", new_session_id="fork", temporary=True)
    await kernel.stop()

    assert (await agentkernel("sessions", "delete", "source", *kernel.where)).returncode == 0

    assert files_with(kernel.data_dir, "erase-me") == []


async def test_scrub_shrinks_the_file_of_a_stopped_kernel(new_kernel, kernel_folder):
    kernel = await new_kernel(folder=kernel_folder)
    refused = await agentkernel("sessions", "scrub", *kernel.where)
    assert (refused.returncode, "stop it first" in refused.stderr) == (1, True)
    await kernel.stop()
    sql(kernel.data_dir, "DELETE FROM calls WHERE session_key > 100")
    assert not is_erased(kernel.data_dir)

    assert (await agentkernel("sessions", "scrub", *kernel.where)).returncode == 0

    assert is_erased(kernel.data_dir)
    assert (kernel.data_dir / "kernel.db").stat().st_size < 1 << 20


async def test_each_of_many_deletes_that_arrive_together_is_answered_after_its_folder_is_gone(new_kernel, connect):
    kernel = await new_kernel(command=patched(NO_MAINTENANCE))
    client, names = await connect(kernel), [f"s{number}" for number in range(40)]
    for name in names:
        await client.session(name).insert("user", "erase-me")

    requests = [await client.start("session.delete", name, permanent=True) for name in names]

    for name, request in zip(names, requests, strict=True):
        await client.result(request)
        assert not kernel.folder(name).exists()
    assert files_with(kernel.data_dir, "erase-me") == []


async def fill_large_session(client):
    await client.session("kept").insert("user", "keep-me")
    for _ in range(6):
        await client.session("s").insert("user", "erase-me" * 200_000)


async def test_a_session_too_large_for_one_commit_is_gone_when_the_delete_is_answered(new_kernel, connect):
    kernel = await new_kernel(command=patched(NO_MAINTENANCE))
    client = await connect(kernel)
    await fill_large_session(client)

    await client.call("session.delete", "s", permanent=True)

    assert files_with(kernel.data_dir, "erase-me") == []
    assert await client.session("kept").transcript() == [("user", "keep-me")]


async def test_a_crash_between_the_commits_of_a_large_delete_leaves_no_rows(new_kernel, connect):
    crash = "from agentkernel_server.store.sqlite import bulk_rows as d; d.delete_some = lambda *_: os._exit(9)"
    kernel = await new_kernel(command=patched(crash))
    client = await connect(kernel)
    await fill_large_session(client)
    await client.start("session.delete", "s", permanent=True)
    await client.closed()
    await kernel.kill()

    kernel = await new_kernel(folder=kernel.data_dir.parent)

    assert await (await connect(kernel)).session("s").transcript() == []
    await kernel.stop()
    assert is_erased(kernel.data_dir)


async def test_an_interrupted_delete_is_finished_at_the_next_start(new_kernel, connect):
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


LONG_READ = """
import sqlite3, sys
reader = sqlite3.connect(sys.argv[1], isolation_level=None)
reader.execute("BEGIN")
print(reader.execute("SELECT count(*) FROM messages").fetchone(), flush=True)
sys.stdin.read()
"""


async def test_a_long_read_such_as_a_backup_delays_only_the_erasing_of_the_wal(new_kernel, connect):
    kernel = await new_kernel(command=patched(FREQUENT_MAINTENANCE))
    session = (await connect(kernel)).session("s")
    await session.insert("user", "erase-me")
    # In this process, `files_with` would drop the reader's POSIX locks when it closes the database's files.
    command = sys.executable, "-c", LONG_READ, kernel.data_dir / "kernel.db"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "(1,)\n"
        await session.call("session.delete", permanent=True)
        await session.insert("user", "Commits go on.")
        assert files_with(kernel.data_dir, "erase-me") == ["kernel.db-wal"]

    await eventually(lambda: not files_with(kernel.data_dir, "erase-me"))
