import asyncio
import json
import sys

import pytest

from agentkernel_cli.clients.tools.options import ToolOptions, session_tools
from agentkernel_client import KernelError, Tool, connect
from agentkernel_server.testing import Call, Gate, Reply
from tests.cli.clients.driving import is_gone, node_server, write_servers
from tests.harness import agentkernel


@pytest.mark.edits_history
async def test_run_takes_all_three_flags_and_leaves_no_tool_behind(agent, kernel, client, session, model, folder):
    (folder / "SKILL.md").write_text("---\nname: tea\ndescription: Brewing.\n---\nBoil the water.")
    server = node_server("older.mjs")
    script = ["-c", 'echo $$ > "$0"; exec "$@"', str(folder / "pid"), server["command"], *server["args"]]
    config = write_servers(folder / "mcp.json", old={"command": "sh", "args": script})
    calls = [Call("old__grow", {}), Call("load_skill", {"name": "tea"}), Call("shell", {"command": "echo hi > made"})]
    model.script(Reply(calls=calls), "Done.")
    await client.call("events.subscribe", mode="add", cursors={session.id: 0}, observe=True)

    flags = ["--workspace", folder, "--mcp", config, "--skills", folder, "--session", session.id, "--url", kernel.url]
    done, _ = await asyncio.gather(agentkernel("run", "Go", "--json", *flags), agent.decide(True))
    assert (done.returncode, json.loads(done.stdout)["content"]) == (0, "Done."), done.stderr
    assert '{"command": "echo hi > made"}' in done.stderr
    assert (folder / "made").read_text() == "hi\n"
    assert "Grown." in model.requests[1].text and "Boil the water." in model.requests[1].system
    assert await agent.tools() & {"old__grow", "load_skill", "shell", "read"} == set()
    assert [seed["kind"] for seed in (await session.call("context.preview"))["seeds"]] == ["pin"]
    assert is_gone((folder / "pid").read_text())


async def test_a_run_that_is_refused_as_busy_leaves_the_session_as_it_was(kernel, session, model, folder):
    model.script(Reply([gate := Gate()]))
    await session.begin("Go")
    await gate.reached()
    log = await session.log()
    done = await agentkernel("run", "Too", "--workspace", folder, "--session", session.id, "--url", kernel.url)
    assert (done.returncode, "unfinished run" in done.stderr, await session.log()) == (1, True, log)


async def test_a_bad_file_ends_a_command_with_one_sentence(kernel, tmp_path):
    config = write_servers(tmp_path / "mcp.json", one={"command": "x", "args": "y"})
    done = await agentkernel("mcp", config, "--url", kernel.url)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"agentkernel: {config}: mcpServers.one.args: Input should be a valid list.\n"


async def test_flags_that_cannot_be_used_say_why(with_tools, tmp_path, monkeypatch):
    for flag in ("workspace", "skills"):
        with pytest.raises(KernelError, match="absent is not a folder"):
            await with_tools(**{flag: tmp_path / "absent"})
    with pytest.raises(KernelError, match="add --workspace"):
        await with_tools(sandbox=True)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(KernelError, match="needs the extra `mcp`"):
        await with_tools(mcp=tmp_path / "mcp.json")


async def test_a_client_that_leaves_does_not_take_the_tools_of_one_that_stays(agent, with_tools, kernel, folder, notes):
    await with_tools(workspace=folder)
    same = ToolOptions(workspace=folder)
    async with (
        connect(kernel.url, token="") as other,
        session_tools(other.session(agent.session.id), same, notes.append),
    ):
        assert (await agent.session.call("tool.list"))["tools"][-1]["executors"] == 2
    assert await agent.use("shell", command="pwd") == f"{folder}\n"


async def test_a_client_that_leaves_does_not_take_the_seed_of_a_workspace_that_stays(
    agent, with_tools, kernel, folder, notes
):
    await with_tools(workspace=folder)
    workspace = await agent.seeds("world_state")
    skills = ToolOptions(skills=folder)
    async with (
        connect(kernel.url, token="") as other,
        session_tools(other.session(agent.session.id), skills, notes.append),
    ):
        assert len(await agent.seeds("world_state")) == 2
    assert (await agent.seeds("world_state"), await agent.has("load_skill")) == (workspace, False)


async def test_an_applications_replicas_keep_no_tool_of_a_client_that_leaves(agent, kernel, folder, notes):
    async with connect(kernel.url, token="") as first, connect(kernel.url, token="") as second:
        for replica in (first, second):
            await replica.session(agent.session.id).register(Tool("pay", lambda call: "Paid."))
        async with connect(kernel.url, token="") as own:
            async with session_tools(own.session(agent.session.id), ToolOptions(workspace=folder), notes.append):
                assert await agent.has("shell")
            assert await agent.tools() & {"pay", "shell", "glob"} == {"pay"}
            assert await agent.seeds("world_state") == []
