"""Provider secrets that the first release stored in clear, on Postgres."""

# ruff: noqa: F811

import json

from agentkernel_server.store.rows import SessionRef
from tests.gateway.access.guard import bearer, files_with, new_token, only_sentence
from tests.gateway.access.provider_secrets import (
    FORMAT_1,
    FORMAT_1_FLAGS,
    FORMAT_1_TOKEN,
    MARK,
    SECRET,
    gateway,  # noqa: F401
    old_folder,
    tables_with_secrets,
)
from tests.harness import agentkernel
from tests.harness.kernel import eventually
from tests.harness.services import query


async def test_secrets_are_moved_only_when_the_last_old_node_has_left(new_cluster, on, gateway, tmp_path):
    cluster = new_cluster(*FORMAT_1_FLAGS, env=SECRET)
    url = cluster.database_url
    await agentkernel("migrate", "--data-dir", old_folder(tmp_path / "old", gateway), *cluster.where)
    query(url, "INSERT INTO nodes VALUES ('node_old', now() + interval '1 hour')")
    await cluster.start()
    client = (await on(cluster, None, **bearer(new_token(cluster)))).client
    await client.call("session.fork", source_session_id="history", new_session_id="fork")

    # The old node must find every session as it would have stored it.
    stored = [json.loads(body) for (body,) in query(url, "SELECT body FROM documents WHERE name = 'settings'")]
    assert [each["provider"].items() >= gateway.settings.items() for each in stored] == [True] * 4
    assert (await agentkernel("export", tmp_path / "out", *cluster.where)).returncode == 0
    assert files_with(tmp_path / "out", MARK) == []
    assert "upgrade them first" in only_sentence(await agentkernel("import", FORMAT_1, *cluster.where))
    # The old node owns this session and would ignore the field, so the command must not be forwarded.
    query(url, "INSERT INTO leases (tree, node_id) VALUES ($1, 'node_old')", SessionRef("default", "s").tree)
    assert (await client.refused("session.update", "s", hooks={"input": "mask"}))["code"] == "conflict"

    query(url, "DELETE FROM nodes WHERE node_id = 'node_old'")
    await eventually(lambda: not query(url, "SELECT 1 FROM chores WHERE name LIKE 'move_provider_secrets%'"))
    await client.call("session.update", "fork", title="Saved again from memory")
    assert tables_with_secrets(url) == []
    await cluster.crash_and_restart()
    gateway.api_key = "k"
    for session_id in ("history", "fork"):
        await (await on(cluster, session_id, **FORMAT_1_TOKEN)).send("Hello")
        gateway.check_got_the_secrets()


async def test_with_no_old_node_secrets_are_moved_before_a_node_serves(new_cluster, gateway, tmp_path):
    cluster = new_cluster(*FORMAT_1_FLAGS, env=SECRET, size=1)
    await agentkernel("migrate", "--data-dir", old_folder(tmp_path / "old", gateway), *cluster.where)
    assert tables_with_secrets(cluster.database_url) == ["documents", "runs"]
    await cluster.start()
    assert tables_with_secrets(cluster.database_url) == []


async def test_migrate_with_a_secret_copies_nothing_in_clear(new_cluster, gateway, tmp_path):
    cluster = new_cluster()
    done = await agentkernel("migrate", "--data-dir", old_folder(tmp_path / "old", gateway), *cluster.where, env=SECRET)
    assert (done.returncode, done.stderr, done.stdout.count("\n")) == (0, "", 1)
    assert (tables_with_secrets(cluster.database_url), files_with(tmp_path / "old", MARK)) == ([], [])
