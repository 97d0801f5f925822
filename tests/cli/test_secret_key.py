"""`agentkernel secret-key change` on SQLite. tests/cluster/test_secret_key.py covers Postgres."""

import contextlib
import json
import sqlite3

import pytest

from tests.cli.secret_key import (
    AFTER_COMMIT,
    NEW,
    OLD,
    change,
    change_and_die,
    check_refusals_and_a_kill_change_nothing,
    check_secrets_are_used,
    encrypted_values,
    store_secrets,
    with_key,
)
from tests.gateway.access.guard import files_with, only_sentence
from tests.harness import Kernel, agentkernel

pytestmark = pytest.mark.single_node


def leave_a_trace(kernel):
    """Puts copies of the encrypted values in free pages, and returns the salt that each of those values has."""
    with contextlib.closing(sqlite3.connect(kernel.data_dir / "kernel.db")) as database:
        database.executescript(
            "PRAGMA secure_delete = OFF; CREATE TABLE copy AS SELECT documents.body FROM documents, events; "
            "DROP TABLE copy"
        )
    [salt] = {json.loads(value)["salt"] for value in encrypted_values(kernel)}
    assert files_with(kernel.data_dir, salt) == ["kernel.db"]
    return salt


async def test_every_secret_opens_with_the_new_key_and_none_is_left_under_the_old(new_kernel, connect, model):
    kernel = await new_kernel(model=model, env=with_key(OLD))
    call = await store_secrets(await connect(kernel), model)
    assert "stop it first" in only_sentence(await change(kernel))
    await kernel.kill()
    await check_refusals_and_a_kill_change_nothing(kernel)
    old_salt, count = leave_a_trace(kernel), len(encrypted_values(kernel))

    # The kernel trims its secret key, so the command must too.
    done = await change(kernel, AGENTKERNEL_NEW_SECRET_KEY=f" {NEW}\n")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"Encrypted {count} values")
    for text in (old_salt, OLD, NEW, "key-of-session", "key-of-run", "of-agent"):
        assert files_with(kernel.data_dir, text) == []

    serve = ("serve", "--addr", "127.0.0.1:0", *kernel.where, *kernel.flags)
    assert "does not open them" in only_sentence(await agentkernel(*serve, env=with_key(OLD)))
    kernel.env |= with_key(NEW)
    await check_secrets_are_used(await connect(await kernel.start()), model, call)


@pytest.mark.parametrize("finisher", ["command", "kernel"])
async def test_a_change_that_is_killed_after_its_commit_is_finished_later(new_kernel, connect, model, finisher):
    kernel = await new_kernel(model=model, env=with_key(OLD))
    call = await store_secrets(await connect(kernel), model)
    await kernel.kill()
    old_salt = leave_a_trace(kernel)
    await change_and_die(kernel, AFTER_COMMIT)
    assert files_with(kernel.data_dir, old_salt)

    kernel.env |= with_key(NEW)
    if finisher == "command":
        assert (await change(kernel)).stdout.startswith("No stored value needed a change")
        assert files_with(kernel.data_dir, old_salt) == []
    await check_secrets_are_used(await connect(await kernel.start()), model, call)
    assert files_with(kernel.data_dir, old_salt) == []


async def test_plain_values_need_no_old_key(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    call = await store_secrets(await connect(kernel), model)
    await kernel.kill()
    assert files_with(kernel.data_dir, "key-of-session")
    assert (await change(kernel, **with_key(""))).returncode == 0
    assert files_with(kernel.data_dir, "key-of-session") == []
    kernel.env |= with_key(NEW)
    await check_secrets_are_used(await connect(await kernel.start()), model, call)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ("", "AGENTKERNEL_NEW_SECRET_KEY is not set"),
        (" ", "printable ASCII"),
        ("sécret", "printable ASCII"),
        (OLD, "is the same as"),
        (NEW, "There is no database"),
    ],
)
async def test_a_bad_new_key_or_a_missing_database_is_refused(tmp_path, new, words):
    kernel = Kernel(tmp_path)
    if new != NEW:
        assert (await agentkernel("token", "create", *kernel.where)).returncode == 0
    assert words in only_sentence(await change(kernel, AGENTKERNEL_NEW_SECRET_KEY=new))
