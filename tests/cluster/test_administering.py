"""Moving to a cluster, and the commands that work on its database."""

import json
import shutil
import socket
from pathlib import Path

import pytest

from tests.gateway.access.guard import bearer, get, handshake, only_sentence
from tests.harness import agentkernel
from tests.harness.services import query
from tests.store.test_format_1 import FORMAT_1, check_format_1_goes_on


async def test_a_migrated_kernel_keeps_its_tokens_calls_approvals_and_cursors(new_cluster, connect, model, tmp_path):
    source = shutil.copytree(FORMAT_1, tmp_path / "single")
    cluster = new_cluster("--tool-grace", 10**9)
    done = await agentkernel("migrate", "--data-dir", source, *cluster.where)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Migrated 3 sessions" in done.stdout

    again = await agentkernel("migrate", "--data-dir", source, *cluster.where)
    assert "cannot be merged" in only_sentence(again)
    await check_format_1_goes_on(await cluster.start(), connect, model)


async def test_runs_that_have_moved_are_not_finished_in_their_old_folder_too(new_cluster, new_kernel):
    kernel = await new_kernel()
    await kernel.stop()
    shutil.rmtree(kernel.data_dir)
    shutil.copytree(FORMAT_1, kernel.data_dir)
    assert (await agentkernel("migrate", *kernel.where, *new_cluster().where)).returncode == 0
    refusal = only_sentence(await agentkernel("serve", "--addr", "127.0.0.1:0", *kernel.where))
    assert "their tools would run again" in refusal

    Path(refusal.strip().removesuffix(".").rpartition(" delete ")[2]).unlink()
    assert await get(await kernel.start(), "/ready") == 200


async def test_a_migrated_folder_with_no_unfinished_run_can_still_be_served(new_cluster, new_kernel, on, model):
    kernel = await new_kernel(model=model)
    await (await on(kernel)).send("Hi")
    await kernel.stop()
    assert (await agentkernel("migrate", *kernel.where, *new_cluster().where)).returncode == 0
    assert len(await (await on(await kernel.start())).messages()) == 2


async def test_a_running_kernel_is_not_migrated(new_kernel, new_cluster):
    done = await agentkernel("migrate", *(await new_kernel()).where, *new_cluster().where)
    assert "stop it first" in only_sentence(done)


async def test_tokens_import_export_and_delete_work_beside_running_nodes(cluster, a, b, on, tmp_path):
    async def command(*arguments):
        done = await agentkernel(*arguments, *cluster.where, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    token = (await command("token", "create", "--role", "admin")).strip()
    assert [(await handshake(node.url))[0] for node in (a, b)] == [401, 401]
    await command("import", FORMAT_1 / "sessions/history")
    history = await on(b, "history", **bearer(token))
    assert len(await history.messages()) == 8

    await command("export", "out")
    exported, original = (
        [json.loads(line) for line in (folder / "sessions/history/messages.jsonl").read_bytes().splitlines()]
        for folder in (tmp_path / "out", FORMAT_1)
    )
    assert exported == original

    await history.call("events.subscribe")
    await command("sessions", "delete", "history")
    await history.event("session.deleted")
    assert query(cluster.database_url, "SELECT (SELECT count(*) FROM messages), folder FROM tombstones") == [(0, None)]
    await command("token", "revoke", token)
    assert await history.client.closed() == 1008
    assert not any(node.data_dir.exists() for node in (a, b))


async def test_keys_are_encrypted_in_postgres_and_a_node_without_the_secret_does_not_start(new_cluster, on, model):
    plain = await new_cluster(size=1).start()
    await (await on(plain)).use(model, api_key="sk-very-secret")
    await plain.stop()
    sealed = new_cluster(database_url=plain.database_url, size=1, env={"AGENTKERNEL_SECRET_KEY": "x" * 32})
    await (await on(await sealed.start())).send("Hi")

    assert model.requests[0].headers["Authorization"] == "Bearer sk-very-secret"
    assert b"very-secret" not in b"".join(body for (body,) in query(plain.database_url, "SELECT body FROM documents"))
    done = await agentkernel("serve", "--addr", "127.0.0.1:0", *sealed.nodes[0].flags)
    assert "AGENTKERNEL_SECRET_KEY is not set" in only_sentence(done)


@pytest.mark.parametrize(
    ("database", "redis", "words"),
    [
        ("{database}", None, "needs both --database-url and --redis-url"),
        ("postgresql://kernel:hunter2@127.0.0.1:{closed}/x", "{redis}", "check that Postgres is up"),
        ("mysql://kernel:hunter2@127.0.0.1:{closed}/x", "{redis}", "the URL cannot be read"),
        ("{database}", "redis://:hunter2@127.0.0.1:{closed}", "check that Redis is up"),
        ("{database}", "hunter2", "the URL cannot be read"),
    ],
)
async def test_a_service_that_cannot_be_used_gets_one_sentence_without_its_password(services, database, redis, words):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        known = {"database": services[0].new_database(), "redis": services[1].url, "closed": closed.getsockname()[1]}
        flags = ["--database-url", database.format(**known), *(["--redis-url", redis.format(**known)] if redis else [])]
        sentence = only_sentence(
            await agentkernel(
                "serve", "--addr", "127.0.0.1:0", "--model", "any", "--base-url", "http://127.0.0.1:1", *flags
            )
        )
    assert words in sentence
    assert "hunter2" not in sentence


async def test_a_database_of_a_later_format_is_refused(cluster, a):
    query(cluster.database_url, "UPDATE cluster SET format = 999")
    assert "upgrade AgentKernel" in only_sentence(await agentkernel("serve", "--addr", "127.0.0.1:0", *a.flags))


async def test_a_database_that_cannot_hold_every_session_id_is_refused(services):
    postgres = services[0]
    query(postgres.url, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    done = await agentkernel("token", "list", "--database-url", postgres.url.replace("/postgres?", "/latin?"))
    assert "encoding is LATIN1" in only_sentence(done)


async def test_a_missing_database_and_a_missing_right_each_get_their_own_fix(services):
    postgres = services[0]
    query(postgres.url, "CREATE ROLE visitor LOGIN")
    for old, new, fix in (
        ("/postgres?", "/absent?", "CREATE DATABASE"),
        ("kernel@", "visitor@", "CREATE on the schema"),
    ):
        done = await agentkernel("token", "list", "--database-url", postgres.url.replace(old, new))
        assert fix in only_sentence(done)
