"""Inserts large messages and events without copying them.

SQLite copies a value when it is bound and again when it builds the row, and the statement cache keeps the first copy.
A row that ends in `zeroblob`s costs neither, and its bytes are then written straight to its pages.
"""

import sqlite3
from collections.abc import Sequence
from typing import Any

from agentkernel_server.store.transaction import INSERT_EVENT, INSERT_MESSAGE
from agentkernel_server.util.large_json import LARGE_BYTES

_LAST_COLUMNS = {INSERT_MESSAGE: ("messages", ("folded_text", "body")), INSERT_EVENT: ("events", ("body",))}


def is_large(sql: str, values: Sequence[Any]) -> bool:
    return sql in _LAST_COLUMNS and len(values[-1]) > LARGE_BYTES


def insert(connection: sqlite3.Connection, sql: str, values: Sequence[Any]) -> None:
    table, columns = _LAST_COLUMNS[sql]
    small, large = values[: -len(columns)], values[-len(columns) :]
    places = ", ".join(["?"] * len(small) + ["zeroblob(?)"] * len(large))
    rowid = connection.execute(f"INSERT INTO {table} VALUES ({places})", (*small, *map(len, large))).lastrowid
    assert rowid is not None
    for column, value in zip(columns, large, strict=True):
        with connection.blobopen(table, column, rowid) as blob:
            blob.write(value)
