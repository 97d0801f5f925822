"""The sweep writes to the database file directly, so these tests check it against SQLite's own page statistics."""

import contextlib
import random
import sqlite3
import subprocess
import sys

import pytest

from agentkernel_server.store.sqlite import sweep
from agentkernel_server.store.sqlite.pages import zero_unused
from agentkernel_server.store.sqlite.wal import empty_wal
from tests.store.stray_bytes import plant_in_unused_space


def opened(path, *pragmas):
    connection = sqlite3.connect(path, isolation_level=None)
    for pragma in (*pragmas, "journal_mode = WAL", "synchronous = OFF"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute("CREATE TABLE IF NOT EXISTS rows (name BLOB UNIQUE, body BLOB)")
    return connection


def change_rows(connection, rng, count, largest=900):
    with connection:
        connection.execute("BEGIN")
        for _ in range(count):
            rowid = rng.randrange(-600, 600) << 40
            row = (
                rowid,
                rng.randbytes(rng.randint(8, largest // 4)),
                rng.randbytes(rng.randrange(largest)),
            )
            connection.execute("REPLACE INTO rows (rowid, name, body) VALUES (?, ?, ?)", row)
            connection.execute("DELETE FROM rows WHERE rowid = ?", (rng.randrange(-600, 600) << 40,))


def sweep_slice(connection, sweeper):
    sweeper.note_written_pages()
    assert empty_wal(connection)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        return sweeper.sweep_slice()


@pytest.mark.parametrize("page_size", [512, 4096, 65536])
def test_only_what_sqlite_counts_as_unused_is_zeroed_and_all_of_it_but_fragments(tmp_path, page_size):
    path = tmp_path / "db"
    with contextlib.closing(opened(path, f"page_size = {page_size}", "auto_vacuum = 2", "secure_delete = 0")) as db:
        change_rows(db, random.Random(1), 1500, largest=min(page_size * 3, 20_000))
        rows = db.execute("SELECT * FROM rows").fetchall()
        assert empty_wal(db)
        before = path.read_bytes()
        with contextlib.closing(sweep.Sweeper(db, path)) as sweeper:
            while not sweep_slice(db, sweeper):
                pass
    after = path.read_bytes()

    with contextlib.closing(opened(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT * FROM rows").fetchall() == rows
        pages = db.execute("SELECT (pageno - 1) * pgsize, pagetype, unused FROM dbstat WHERE pageno > 1").fetchall()
    assert after != before
    for start, kind, unused in pages:
        page = after[start : start + page_size]
        if kind == "overflow":
            assert page == before[start : start + page_size]
        else:
            assert page.count(0) >= unused - page[7] - 4 * count_freeblocks(page)


def count_freeblocks(page):
    count, at = 0, int.from_bytes(page[1:3])
    while at:
        count, at = count + 1, int.from_bytes(page[at : at + 2])
    return count


def test_a_page_that_only_begins_like_a_b_tree_page_is_left_alone():
    rng = random.Random(1)
    for _ in range(2000):
        header = bytes([rng.choice([2, 5, 10, 13]), 0, 0, 0, rng.randrange(4), rng.randrange(1, 16)])
        assert zero_unused(header + rng.randbytes(4090)) is None


@pytest.mark.parametrize("writer", ["the same connection", "past automatic checkpoints", "another connection"])
def test_no_stray_bytes_outlast_a_sweep_during_which_pages_are_written_and_renumbered(tmp_path, monkeypatch, writer):
    monkeypatch.setattr(sweep, "_MAX_WRITES_PER_SLICE", 1)
    for seed in range(5):
        path, rng = tmp_path / f"db{seed}", random.Random(seed)
        with contextlib.closing(opened(path, "secure_delete = 1")) as db:
            change_rows(db, rng, 1500)
        plant_in_unused_space(path, b"erase-me")
        pragmas = ("secure_delete = 1", f"wal_autocheckpoint = {5 if 'checkpoints' in writer else 1000}")
        with (
            contextlib.closing(opened(path, *pragmas)) as db,
            contextlib.closing(opened(path, *pragmas)) as other,
            contextlib.closing(sweep.Sweeper(db, path)) as sweeper,
        ):
            db.execute("SELECT * FROM rows").fetchall()
            for _ in range(50):
                sweep_slice(db, sweeper)
            for _ in range(100):
                change_rows(other if writer == "another connection" else db, rng, 2)
                sweeper.after_commit()
                if writer == "another connection":
                    empty_wal(other)
            while not sweep_slice(db, sweeper):
                pass
            # These would write back any stray bytes that the connection's cache still has.
            change_rows(db, rng, 50)
        assert b"erase-me" not in path.read_bytes()


def test_a_finished_sweeper_leaves_the_locks_of_the_process_in_place(tmp_path):
    path = tmp_path / "db"
    with contextlib.closing(opened(path)) as db:
        sweep.Sweeper(db, path).close()
        # A connection that finds no other's lock removes the WAL as it closes.
        script = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('SELECT * FROM rows'); db.close()"
        subprocess.run([sys.executable, "-c", script, path], check=True)
        assert (tmp_path / "db-wal").exists()
