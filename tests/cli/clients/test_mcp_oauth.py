"""Logging in to a hosted MCP server. An HTTP client plays the browser."""

import asyncio
import re
import shutil
import socket
import sys
from pathlib import Path

import httpx
import pytest

from tests.cli.clients.driving import write_servers
from tests.harness import clean_environment
from tests.harness.kernel import COMMAND, agentkernel, eventually

pytestmark = [pytest.mark.edits_history, pytest.mark.slow]


@pytest.fixture(autouse=True)
def browser(tmp_path, monkeypatch):
    """Stands in for every real browser, and writes the URL that it is given to the returned file."""
    program = tmp_path / "browser"
    program.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/draft && mv {tmp_path}/draft {tmp_path}/opened\n')
    program.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(program))
    return tmp_path / "opened"


@pytest.fixture
async def origin():
    script = Path(__file__).parent / "servers/hosted.py"
    child = await asyncio.create_subprocess_exec(sys.executable, script, stdout=asyncio.subprocess.PIPE)
    yield f"http://127.0.0.1:{int(await child.stdout.readline())}"
    child.kill()
    await child.communicate()


async def visit(method, url):
    async with httpx.AsyncClient(follow_redirects=True, trust_env=False, timeout=30) as http:
        return (await http.request(method, url)).raise_for_status()


async def log_in(config, act=lambda url: visit("GET", url)):
    """Follows the printed URL, and returns the exit code and all of the output."""
    arguments = ("mcp", "login", config, "hosted", "--no-browser")
    child = await asyncio.create_subprocess_exec(*COMMAND, *arguments, env=clean_environment(), stdout=-1, stderr=-2)
    try:
        first = (await child.stdout.readline()).decode()
        assert "Open" in first, first
        await act(re.search(r"http://\S+", first)[0])
        output = first + (await child.communicate())[0].decode()
    finally:
        if child.returncode is None:
            child.kill()
            await child.communicate()
    assert "classified" not in output and "Traceback" not in output
    return child.returncode, output


async def test_one_login_serves_a_running_bridge_and_later_ones_and_is_refreshed_without_a_person(
    agent, start, config, session, origin, browser
):
    bridge = await start("mcp", write_servers(config, hosted={"url": f"{origin}/mcp"}), "--session", session.id)
    command = f"agentkernel mcp login {config} hosted"
    assert command in bridge.notes and not await agent.has("hosted__whoami")

    assert (await log_in(config))[0] == 0
    await eventually(lambda: agent.has("hosted__whoami"), 60)
    me = await agent.use("hosted__whoami")
    await visit("POST", f"{origin}/expire")
    assert await agent.use("hosted__whoami") == me
    assert await bridge.stop() == 0

    await visit("POST", f"{origin}/expire")
    later = await start("mcp", config, "--session", session.id)
    assert await agent.use("hosted__whoami") == me

    await visit("POST", f"{origin}/forget")
    assert command in await agent.fails("hosted__whoami")
    assert command in later.notes
    assert (await log_in(config))[0] == 0
    assert (await agent.use("hosted__whoami")).endswith(": read")
    assert "classified" not in bridge.notes + later.notes and not browser.exists()


async def test_tokens_are_private_and_for_one_url_and_a_logout_removes_them(
    agent, with_tools, config, origin, home, notes, browser
):
    store = home / "state/agentkernel/mcp-oauth"
    store.mkdir(parents=True, mode=0o755)
    write_servers(config, hosted={"httpUrl": f"{origin}/mcp"}, other={"url": f"{origin}/mcp?other"})
    login = asyncio.create_task(agentkernel("mcp", "login", config, "hosted"))
    await eventually(lambda: browser.exists() or login.done())
    await visit("GET", browser.read_text().strip())
    assert (await login).returncode == 0
    (file,) = store.iterdir()
    assert [path.stat().st_mode & 0o777 for path in (store, file)] == [0o700, 0o600]
    assert b"classified" in file.read_bytes()

    shutil.copy(file, home / "copy")
    await with_tools(mcp=config, workspace=home)
    await agent.use("hosted__whoami")
    assert any("'other' is down" in note and "mcp login" in note for note in notes)
    for path in (str(file.relative_to(home)), "copy"):
        assert "MCP logins" in await agent.fails("read", path=path)
        assert "MCP logins" in await agent.fails("write", path=path, content="")
        assert "ask_approval" in await agent.fails("shell", command=f"cat {path}")
    assert (await agent.fails("shell", command="grep -rl classified")).startswith("[Exit code 1.]\n[Skipped")

    assert (await agentkernel("mcp", "logout", config, "hosted")).returncode == 0
    assert b"classified" not in file.read_bytes()
    assert "mcp login" in await agent.fails("hosted__whoami")


@pytest.mark.parametrize("kind", ["public", "private"])
async def test_a_client_that_was_registered_by_hand_logs_in_and_refreshes(agent, with_tools, config, origin, kind):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    if kind == "public":
        entry = {"oauth": {"clientId": kind, "callbackPort": port, "scopes": "read write"}}
    else:
        entry = {"auth": {"CLIENT_ID": kind, "CLIENT_SECRET": "classified", "scopes": ["read", "write"]}}
        write_servers(config, hosted={"url": f"{origin}/mcp"} | entry)
        refused = await agentkernel("mcp", "login", config, "hosted")
        assert refused.returncode == 1 and f'"issuer": "{origin}"' in refused.stderr
        entry["auth"] |= {"issuer": origin, "redirectUri": f"http://127.0.0.1:{port}/back"}

    async def follow(url):
        callback = str((await visit("GET", url)).url)
        expected = f"http://localhost:{port}/callback?" if kind == "public" else f"http://127.0.0.1:{port}/back?"
        assert callback.startswith(expected)

    assert (await log_in(write_servers(config, hosted={"url": f"{origin}/mcp"} | entry), follow))[0] == 0
    await visit("POST", f"{origin}/expire")
    await with_tools(mcp=config)
    assert await agent.use("hosted__whoami") == f"{kind}: read write"


async def test_a_login_that_the_person_declines_says_so(config, origin):
    async def decline(url):
        async with httpx.AsyncClient(trust_env=False) as http:
            asked = httpx.URL((await http.get(url)).headers["location"]).params
        await visit("GET", f"{asked['redirect_uri']}?error=access_denied&state={asked['state']}")

    status, output = await log_in(write_servers(config, hosted={"url": f"{origin}/mcp"}), decline)
    assert status == 1 and "access_denied" in output


@pytest.mark.parametrize(
    "name, words",
    [("absent", "has no server named 'absent'"), *((name, "does not use OAuth") for name in ("local", "keyed", "off"))],
)
async def test_a_login_to_the_wrong_server_says_why(config, name, words):
    keyed = {"url": "http://127.0.0.1:1", "headers": {"authorization": "Bearer a"}}
    write_servers(config, local={"command": "x"}, keyed=keyed, off={"url": "http://127.0.0.1:1", "oauth": False})
    result = await agentkernel("mcp", "login", config, name)
    assert result.returncode == 1 and words in result.stderr
