"""Secrets under harmless names, a model that checks for them, and data in which the first release stored them."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from agentkernel_server.testing import FakeModel
from tests.harness.services import query

MARK = "PRIVATE"
QUERY = f"who={MARK}-query&{MARK}-bare"
BODY = {"user": f"{MARK}-body", "metadata": {"tags": [f"{MARK}-list"]}}
SECRET = {"AGENTKERNEL_SECRET_KEY": "a long secret, made for this test"}
FORMAT_1 = Path(__file__).parents[2] / "fixtures/format-1"
FORMAT_1_TOKEN = {"additional_headers": {"Authorization": "Bearer ak_not-a-secret"}}
FORMAT_1_FLAGS = ("--tool-grace", 10**9)


class Gateway(FakeModel):
    """Also records the query of each request for a reply."""

    def __init__(self):
        super().__init__()
        self.queries = []

    async def _handle(self, http):
        if http.method == "POST":
            self.queries.append(http.query_string)
        return await super()._handle(http)

    @property
    def settings(self):
        return {"base_url": f"{self.url}/v1?{QUERY}", "extra_body": BODY}

    def check_got_the_secrets(self):
        """Checks every request since the last check."""
        assert self.requests and self.queries == [QUERY] * len(self.requests)
        assert [{name: each.body.get(name) for name in BODY} for each in self.requests] == [BODY] * len(self.requests)
        self.requests.clear()
        self.queries.clear()


@pytest.fixture
async def gateway():
    async with Gateway() as gateway:
        yield gateway


def old_folder(data_dir, gateway):
    """Every session has the secrets. A finished run and an unfinished run have them too, in `refused_view`."""
    shutil.copytree(FORMAT_1, data_dir)
    provider = gateway.settings | {"model": "scripted", "key_origin": gateway.url}
    with contextlib.closing(sqlite3.connect(data_dir / "kernel.db")) as database, database:
        database.execute(
            "INSERT OR REPLACE INTO documents SELECT session_key, 'provider_key', ? FROM sessions", (b'"k"',)
        )
        for table, field, value, condition in [
            ("documents", "provider", provider, "name = 'settings'"),
            ("runs", "refused_view", [9, 1, provider], """instr(body, '"status":"queued"') = 0"""),
        ]:
            changed = f"CAST(json_set(CAST(body AS TEXT), '$.{field}', json(?)) AS BLOB)"
            database.execute(f"UPDATE {table} SET body = {changed} WHERE {condition}", (json.dumps(value),))
        database.execute("UPDATE sessions SET files_dirty = 0")
    for path in data_dir.glob("sessions/*/session.json"):
        summary = json.loads(path.read_text())
        summary["settings"]["provider"] = provider
        path.write_text(json.dumps(summary))
    return data_dir


def tables_with_secrets(database_url):
    sql = "SELECT 1 FROM {} WHERE instr(body, $1) > 0"
    tables = ("documents", "runs", "events", "receipts")
    return [table for table in tables if query(database_url, sql.format(table), MARK.encode())]
