"""Helpers for the tests of `agentkernel secret-key change`, which run on both databases."""

import asyncio
import contextlib
import signal
import sqlite3
import sys

from agentkernel_server.testing import Call, Reply
from tests.gateway.access.guard import only_sentence
from tests.harness import agentkernel, clean_environment
from tests.harness.services import query

OLD, NEW = "the old secret, made for this test", "the new secret, made for this test"
BOTH = {"AGENTKERNEL_SECRET_KEY": OLD, "AGENTKERNEL_NEW_SECRET_KEY": NEW}

_DYING = """
import os, signal
from agentkernel_cli.main import main
from agentkernel_server.store.encryption import key_change, keys

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

{fault}
main()
"""
BETWEEN_TABLES = """
calls = iter([key_change._encrypted_again, die])
key_change._encrypted_again = lambda *arguments: next(calls)(*arguments)
"""
AFTER_COMMIT = "keys.rewrite_if_due = die"


def with_key(secret):
    return {"AGENTKERNEL_SECRET_KEY": secret}


async def change(kernel, **env):
    return await agentkernel("secret-key", "change", *kernel.where, env=BOTH | env)


async def change_and_die(kernel, fault):
    command = ("-c", _DYING.format(fault=fault), "secret-key", "change", *kernel.where)
    process = await asyncio.create_subprocess_exec(sys.executable, *command, env=clean_environment(**BOTH))
    assert await process.wait() == -signal.SIGKILL


def encrypted_values(kernel):
    """Searches by content, so that a value is found even if the command does not know of its kind."""
    sql = "SELECT body FROM documents UNION ALL SELECT body FROM snapshots"
    if kernel.database_url:
        rows = query(kernel.database_url, sql)
    else:
        with contextlib.closing(sqlite3.connect(kernel.data_dir / "kernel.db")) as database:
            rows = database.execute(sql).fetchall()
    return sorted(body for (body,) in rows if b"aes_gcm" in body)


async def store_secrets(client, model):
    """Stores those of a session, a fork, an agent, a past step and an unfinished run. Returns that run's call."""
    await client.call("provider.update", "own", api_key="key-of-session")
    await client.call("session.fork", source_session_id="own", new_session_id="fork")
    await client.call("agent.put", name="a", provider={"extra_body": {"user": "of-agent"}})
    session = client.session("waiting")
    await session.register("ask", external=True)
    model.script(Reply(calls=[Call("ask")]))
    await session.begin("Go", provider={"api_key": "key-of-run", "extra_body": {"user": "of-run"}})
    return await session.event("tool.call.detached")


async def check_secrets_are_used(client, model, call):
    await client.call("tool.execute.result", call_id=call["payload"]["call_id"], result="Yes")
    await client.session("waiting").end_of(call["run_id"])
    assert model.requests[-1].headers["authorization"] == "Bearer key-of-run"
    past = await client.call("context.preview", run_id=call["run_id"], step=1, request=True)
    assert past["request"]["user"] == "of-run"
    for session_id in ("own", "fork"):
        await client.session(session_id).send(f"Hello from {session_id}")
        assert model.requests[-1].headers["authorization"] == "Bearer key-of-session"
    await client.session().send("Hello, agent", agent="a")
    assert model.requests[-1].body["user"] == "of-agent"


async def check_refusals_and_a_kill_change_nothing(kernel):
    before = encrypted_values(kernel)
    assert before
    for env, words in [
        (with_key("another secret"), "AGENTKERNEL_SECRET_KEY does not open them"),
        (with_key(""), "AGENTKERNEL_SECRET_KEY is not set"),
    ]:
        assert words in only_sentence(await change(kernel, **env))
    await change_and_die(kernel, BETWEEN_TABLES)
    assert encrypted_values(kernel) == before
