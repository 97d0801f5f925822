"""`agentkernel token`, and what the handshake asks for."""

import json

import pytest

from agentkernel_server.testing import Gate, Reply
from tests.gateway.access.guard import bearer, files_with, get, handshake, new_token, only_sentence
from tests.harness import agentkernel


async def token_command(kernel, *arguments):
    done = await agentkernel("token", *arguments, "--data-dir", kernel.data_dir)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def test_tokens_are_created_listed_and_revoked_beside_a_running_kernel(new_kernel, connect):
    kernel = await new_kernel("--log-level", "debug")
    anonymous = await connect(kernel)
    assert (anonymous.hello["tenant"], anonymous.hello["role"]) == ("default", "admin")

    printed = await token_command(kernel, "create", "--tenant", "acme", "--role", "observer", "--label", "wall\x1b[2J")
    (first,) = printed.splitlines()
    assert await anonymous.closed() == 1008
    assert (await handshake(kernel.url))[0] == 401
    second = new_token(kernel)
    watcher, admin = await connect(kernel, **bearer(first)), await connect(kernel, **bearer(second))
    assert (watcher.hello["tenant"], watcher.hello["role"]) == ("acme", "observer")

    row = json.loads(await token_command(kernel, "list", "--json"))[0]
    assert (row["tenant"], row["role"], row["label"], row["revoked_at"]) == ("acme", "observer", "wall\x1b[2J", None)
    await token_command(kernel, "revoke", row["token_id"])
    assert await watcher.closed() == 1008
    assert "revoked" in watcher.socket.close_reason
    status, sentence = await handshake(kernel.url, **bearer(first))
    assert (status, "unknown or revoked" in sentence) == (401, True)
    await admin.call("system.stats")

    await token_command(kernel, "revoke", second)
    assert await admin.closed() == 1008
    await kernel.crash_and_restart()
    assert (await handshake(kernel.url))[0] == 401
    table = await token_command(kernel, "list")
    assert (len(table.splitlines()), row["token_id"] in table, "\x1b" in table) == (3, True, False)
    for token in (first, second):
        assert token not in table
        assert files_with(kernel.log_path.parent, token) == []


async def test_a_run_outlives_the_token_that_started_it(new_kernel, connect, join, model):
    kernel = await new_kernel(model=model)
    token = new_token(kernel, "acme", "client")
    client, gate = await connect(kernel, **bearer(token)), Gate()
    model.script(Reply(["Before ", gate, "and after"]))
    run_id = await client.session("s").begin("Go")
    await token_command(kernel, "revoke", token)
    assert await client.closed() == 1008
    gate.open()
    assert (await (await join(kernel, "acme")).session("s").end_of(run_id))["content"] == "Before and after"


async def test_the_environments_token_comes_by_header_or_by_subprotocol_and_in_no_other_way(new_kernel, connect):
    token = "the-operators-own-token"
    kernel = await new_kernel(env={"AGENTKERNEL_TOKEN": token})
    by_header = await connect(kernel, additional_headers={"Authorization": f"bearer {token}"})
    in_browser = await connect(kernel, subprotocols=[f"bearer.{token}", "agentkernel"])
    for client in (by_header, in_browser):
        assert (client.hello["tenant"], client.hello["role"]) == ("default", "admin")
    assert in_browser.socket.subprotocol == "agentkernel"

    wrong = [
        {},
        bearer(""),
        bearer(token[:-1]),
        bearer("é"),
        {"additional_headers": {"Authorization": f"Basic {token}"}},
        {"subprotocols": ["agentkernel", "bearer.wrong"]},
    ]
    assert [(await handshake(kernel.url, **options))[0] for options in wrong] == [401] * len(wrong)
    assert (await handshake(f"{kernel.url}?token={token}"))[0] == 401
    assert await get(kernel, "/health") == 200
    assert token not in kernel.log


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["create", "--tenant", "../acme"], "--tenant is wrong"), (["list"], "There is no database")],
)
async def test_a_bad_token_command_says_why_and_creates_nothing(tmp_path, arguments, words):
    assert words in only_sentence(await agentkernel("token", *arguments, "--data-dir", tmp_path / "data"))
    assert list(tmp_path.iterdir()) == []


async def test_revoking_an_unknown_token_fails(kernel):
    done = await agentkernel("token", "revoke", "tok_unknown", "--data-dir", kernel.data_dir)
    assert "no such token" in only_sentence(done)
