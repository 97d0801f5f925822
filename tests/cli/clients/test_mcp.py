import asyncio
import json
import os
import shutil
import signal
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as PageServer

from tests.cli.clients.driving import Agent, is_gone, node_server, npm_server, own_server, write_servers
from tests.harness.kernel import eventually

pytestmark = [pytest.mark.edits_history, pytest.mark.slow]
TIME = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}


@pytest.fixture
async def http_server():
    children = []

    async def start(port=0):
        entry = own_server("http", str(port))
        children.append(await asyncio.create_subprocess_exec(entry["command"], *entry["args"], stdout=-1))
        return children[-1], int(await children[-1].stdout.readline())

    yield start
    for child in children:
        if child.returncode is None:
            child.kill()
        await child.communicate()


async def test_the_time_server_is_shared_with_all_sessions_whatever_other_servers_do(
    new_kernel, connect, model, start, config
):
    kernel = await new_kernel(model=model)
    write_servers(
        config,
        absent={"command": "no-such-program"},
        crashing={"command": "sh", "args": ["-c", "echo bad key $KEY >&2"], "env": {"KEY": "${KEY}"}},
        silent={"command": "sh", "args": ["-c", "cat >/dev/null"], "start_timeout_ms": 100},
        faulty={"command": "x", "args": "one"},
        time=TIME,
    )
    bridge = await start("mcp", config, env={"AGENTKERNEL_URL": kernel.url, "KEY": "hunter22"})
    client = await connect(kernel)
    given = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    for _ in range(2):
        assert "T21:00:00+09:00" in await Agent(client.session(), model).use("time__convert_time", **given)

    assert await bridge.stop() == 0
    assert "no-such-program; check its command" in bridge.notes
    assert "bad key ${KEY}" in bridge.notes and "hunter22" not in bridge.notes
    assert "raise its start_timeout_ms" in bridge.notes
    assert f"{config}: mcpServers.faulty.args: " in bridge.notes


async def test_the_filesystem_server_serves_one_session_under_approval_rules(
    agent, client, start, config, folder, session
):
    (folder / "note.txt").write_text("héllo")
    rules = {"*": "blocking", "read_*": "never", "wrtie_file": "never", "*_file": "never", "move_file": "deferred"}
    rules |= {"write*": "blocking"}  # As long as *_file, and stricter.
    write_servers(config, files=npm_server("mcp-server-filesystem", folder) | {"approval": rules})
    bridge = await start("mcp", config, "--session", session.id)
    assert "mcpServers.files.approval.wrtie_file matches none" in bridge.notes
    assert "files__read_text_file" not in await Agent(client.session(), None).tools()
    assert await agent.use("files__read_text_file", path=str(folder / "note.txt")) == "héllo"
    assert "ENOENT" in await agent.fails("files__read_text_file", path=str(folder / "absent"))
    assert (await session.call("tool.get", tool_name="files__move_file"))["registration"]["approval"] == "deferred"

    given = {"path": str(folder / "new.txt"), "content": "made"}
    run_id = await agent.begin("files__write_file", **given)
    await agent.decide(False)
    await agent.outcome(run_id)
    assert not (folder / "new.txt").exists()
    await agent.approved("files__write_file", **given)
    assert (folder / "new.txt").read_text() == "made"


async def test_the_everything_server_gives_images_and_progress_and_gets_only_its_own_secrets(
    agent, with_tools, config, session, monkeypatch
):
    monkeypatch.setenv("WANTED", "sesame")
    monkeypatch.setenv("UNWANTED", "private")
    env = {"TOKEN": "Bearer ${WANTED}", "REGION": "${NOT_SET_ANYWHERE:-north}", "PORT": 80}
    await with_tools(mcp=write_servers(config, all=npm_server("mcp-server-everything") | {"env": env}))

    seen = json.loads(await agent.use("all__get-env"))
    assert [seen.get(name) for name in (*env, "UNWANTED")] == ["Bearer sesame", "north", "80", None]
    (image,) = (await agent.outcome(await agent.begin("all__get-tiny-image")))["images"]
    assert image["source"]["media_type"] == "image/png"
    assert "temperature" in json.loads(await agent.use("all__get-structured-content", location="Chicago"))
    assert "](demo://" in await agent.use("all__get-resource-links", count=1)
    assert "plaintext resource" in await agent.use("all__get-resource-reference")
    await agent.use("all__trigger-long-running-operation", duration=0.2, steps=2)
    progress = (await session.event("tool.call.progress"))["payload"]["progress"]
    assert progress == {"progress": 1, "total": 2, "message": None}


async def test_playwright_loads_a_page(agent, with_tools, config, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on PATH")

    async def page(_):
        return web.Response(text="<h1></h1><script>document.querySelector('h1').append(6 * 7)</script>", headers=html)

    html, app = {"content-type": "text/html"}, web.Application()
    app.router.add_get("/", page)
    flags = ["--headless", "--isolated", "--executable-path", chromium, *["--no-sandbox"] * (os.geteuid() == 0)]
    await with_tools(mcp=write_servers(config, web=npm_server("playwright-mcp", *flags) | {"cwd": str(tmp_path)}))
    async with PageServer(app) as site:
        await agent.use("web__browser_navigate", url=str(site.make_url("/")))
        assert 'heading "42"' in await agent.use("web__browser_snapshot")
        await agent.use("web__browser_close")


async def check_cancel_and_list_change(agent, tmp_path):
    diary = tmp_path / "waiting"
    run_id = await agent.begin("own__wait", diary=str(diary))
    await agent.session.event("tool.call.progress")
    await agent.session.call("run.cancel", run_id=run_id)
    await eventually(lambda: diary.exists() and diary.read_text() == "cancelled")

    await agent.use("own__swap")
    await eventually(lambda: agent.has("own__added"))
    assert not await agent.has("own__swap")
    assert await agent.use("own__added") == "new"


async def test_over_stdio_a_cancel_and_a_new_list_get_through_and_a_dead_server_is_restarted(
    agent, with_tools, config, tmp_path, notes
):
    await with_tools(mcp=write_servers(config, own=own_server()))
    await check_cancel_and_list_change(agent, tmp_path)

    os.kill(int(await agent.use("own__pid")), signal.SIGKILL)
    await eventually(lambda: agent.has("own__swap"), 60)
    assert any("'own' is down" in note for note in notes)

    pid = await agent.use("own__pid")
    assert "may or may not" in await agent.fails("own__die", diary=str(tmp_path / "deaths"))
    assert await agent.use("own__pid") != pid
    assert (tmp_path / "deaths").read_text() == "ran\n"


async def test_over_http_headers_a_cancel_and_a_new_list_get_through_and_an_outage_is_survived(
    agent, with_tools, config, tmp_path, notes, http_server, monkeypatch
):
    server, port = await http_server()
    monkeypatch.setenv("KEY", "sesame")
    entry = {"type": "http", "url": f"http://127.0.0.1:{port}/mcp"}
    write_servers(config, own=entry | {"headers": {"Authorization": "Bearer ${KEY}"}}, keyless=entry)
    await with_tools(mcp=config)
    assert any("'keyless' is down" in note and "HTTP 401" in note for note in notes)
    await check_cancel_and_list_change(agent, tmp_path)

    assert "may or may not" in await agent.fails("own__die", diary=str(tmp_path / "deaths"))
    await server.wait()
    await eventually(lambda: any("'own' is down" in note for note in notes))
    assert "was not run" in await agent.fails("own__pid")
    server, _ = await http_server(port)
    assert await agent.use("own__pid") == str(server.pid)


async def test_a_server_of_an_older_revision_changes_its_list_too(agent, with_tools, config):
    await with_tools(mcp=write_servers(config, old=node_server("older.mjs")))
    await agent.use("old__grow")
    await eventually(lambda: agent.has("old__grown"))
    assert await agent.use("old__grown") == '[Content of the type image/svg+xml is left out.]\n{"size": 2}'


async def test_edits_to_the_file_apply_while_it_runs_and_a_bad_one_changes_nothing(
    agent, with_tools, config, notes, tmp_path
):
    await with_tools(mcp=write_servers(config))
    write_servers(config, own=own_server())
    await eventually(lambda: agent.has("own__pid"), 60)
    pid = await agent.use("own__pid")

    config.write_text('{"mcpServers": {\n"own": ')
    await eventually(lambda: any(f"{config}, line 2" in note for note in notes))
    write_servers(config, own={"command": ["a list"]})
    await eventually(lambda: any("mcpServers.own.command" in note for note in notes))
    write_servers(config, own=own_server() | {"approval": {"pid": "blocking", "other": "never"}})
    await eventually(lambda: any("approval.other" in note for note in notes))
    assert (await agent.approved("own__pid"))["content"] == pid

    run_id = await agent.begin("own__wait", diary=str(tmp_path / "go"))
    await agent.session.event("tool.call.progress")
    write_servers(config, own=own_server("changed"))
    await eventually(lambda: sum("is up" in note for note in notes) == 2, 60)
    (tmp_path / "go").touch()
    assert (await agent.outcome(run_id))["content"] == "waited"
    await eventually(lambda: is_gone(pid))

    pid = await agent.use("own__pid")
    write_servers(config, own=own_server("changed") | {"disabled": True})
    await eventually(lambda: is_gone(pid))

    async def has_none():
        return not any(name.startswith("own__") for name in await agent.tools())

    await eventually(has_none)


async def test_sigterm_lets_a_call_finish_and_the_next_process_removes_what_the_file_has_lost(
    agent, start, with_tools, config, session, tmp_path
):
    bridge = await start("mcp", write_servers(config, own=own_server()), "--session", session.id)
    pid = await agent.use("own__pid")
    run_id = await agent.begin("own__wait", diary=str(tmp_path / "go"))
    await session.event("tool.call.progress")
    bridge.child.terminate()
    await eventually(lambda: "Stopping" in bridge.notes)
    (tmp_path / "go").touch()
    assert (await agent.outcome(run_id))["content"] == "waited"
    assert await bridge.child.wait() == 0
    assert is_gone(pid)

    await session.register("unrelated")
    assert await agent.has("own__pid")
    await with_tools(mcp=write_servers(config))
    assert await agent.tools() & {"own__pid", "unrelated"} == {"unrelated"}
