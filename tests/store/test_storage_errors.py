import contextlib
import sqlite3

import pytest

from agentkernel_server.store.sqlite import database


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        (["PRAGMA max_page_count = 1", "INSERT INTO chores VALUES (zeroblob(100000))"], "has space"),
        (["PRAGMA query_only = 1", "DELETE FROM chores"], "can be written"),
        (["SELECT zeroblob(3000000000)"], "send less"),
        (["SELECT no_such_column FROM chores"], "report it"),
        (["INSERT INTO chores SELECT * FROM chores"], "report it"),
    ],
)
def test_only_a_full_disk_is_reported_as_one_by_sqlite(tmp_path, statements, words):
    with contextlib.closing(database.connect(tmp_path)) as connection, pytest.raises(sqlite3.Error) as failure:
        list(map(connection.execute, statements))
    message = database.storage_error(failure.value).message
    assert (words in message, "space" in message) == (True, words == "has space")


def test_a_lock_of_another_process_is_named(tmp_path):
    with (
        contextlib.closing(database.connect(tmp_path)) as holder,
        contextlib.closing(database.connect(tmp_path)) as waiter,
    ):
        holder.execute("BEGIN IMMEDIATE")
        waiter.execute("PRAGMA busy_timeout = 0")
        with pytest.raises(sqlite3.Error) as failure:
            database.apply(waiter, [])
    assert "another process has locked kernel.db" in database.storage_error(failure.value).message
