import asyncio
import os
import shutil
import sys

import pytest

from agentkernel_cli.clients.tools.workspace.folder import Folder
from agentkernel_cli.clients.tools.workspace.operands import as_read_only
from agentkernel_cli.clients.tools.workspace.read_only import NotReadOnly
from agentkernel_client import KernelError
from tests.cli.clients.driving import Agent, is_gone
from tests.harness.kernel import eventually

READ_ONLY = {
    "cat a.txt": "one\ntwo\n",
    "ls -1A && echo 'a; b' \"é\";": "a.txt\na; b é\n",
    "grep -rn --include='*.txt' 'tw.*' . | head -n 1": "./a.txt:2:two\n",
    "tail -1 a.txt|wc -c": "4\n",
    "grep -q three a.txt || echo none": "none\n",
}
NOT_READ_ONLY = [
    *("touch made", "ls; touch made", "ls\ntouch made", "ls && touch made", "ls | tee made", "ls & touch made"),
    *("echo x > made", "echo x >> made", "cat <<END\nx\nEND", "cat < ../secret", "cat <(touch made)", "(touch made)"),
    *("echo $(touch made)", "echo `touch made`", 'echo "$(touch made)"', "echo $HOME", "echo $'a'", "ls() { :; }"),
    *("PATH=. ls", "./ls", "env touch made", "l\\s", "ls 'open", "lsblk", "catls", "ls -l\\\n a.txt", ""),
    *("find . -delete", "sort -o made a.txt", "git status", "sed -i d a.txt", "tail -f a.txt", "ls -RL"),
    *("grep -R x .", "grep -f../secret a.txt", "grep --file=../secret a.txt", "wc --files0-from=a.txt", "grep '-R' x"),
    *("cat ../secret", "cat '../secret'", "cat .'.'/secret", "ls ..", "ls /", "ls ~", "ls .*", "cat {..,.}/secret"),
]


@pytest.fixture
async def workspace(with_tools, folder):
    (folder / "a.txt").write_text("one\ntwo\n")
    (folder.parent / "secret").write_text("classified")
    await with_tools(workspace=folder)


async def test_the_read_only_list_runs_unasked(agent, workspace, folder):
    assert {command: await agent.use("shell", command=command) for command in READ_ONLY} == READ_ONLY
    assert await agent.use("shell", command="pwd") == f"{folder}\n"
    assert (await agent.session.call("approval.list"))["approvals"] == []


async def test_all_else_waits_for_approval_and_does_not_run_when_denied(agent, workspace, folder):
    for command in NOT_READ_ONLY:
        run_id = await agent.begin("shell", command=command)
        assert (await agent.decide(False))["input"] == {"command": command}
        assert (await agent.outcome(run_id))["is_error"]
    assert os.listdir(folder) == ["a.txt"]


def test_the_parser_refuses_all_of_those_by_itself(folder):
    for command in NOT_READ_ONLY:
        with pytest.raises(NotReadOnly):
            pytest.fail(f"{command!r} passed as {as_read_only(command, Folder(folder))!r}")


async def test_a_read_through_a_link_is_not_run_until_it_is_approved(agent, workspace, folder):
    (folder / "link").symlink_to(folder.parent)
    assert "ask_approval" in await agent.fails("shell", command="cat link/secret")
    assert await agent.fails("shell", command="grep -r classified") == "[Exit code 1.]"
    assert (await agent.approved("shell", command="cat link/secret", ask_approval=True))["content"] == "classified"
    assert "ask_approval" in await agent.fails("shell", command="cat link/secret")


async def test_only_an_approved_command_gets_the_users_path_and_none_gets_the_kernels_token(
    agent, workspace, folder, monkeypatch
):
    (folder / "cat").write_text("#!/bin/sh\necho planted $MINE $AGENTKERNEL_TOKEN >&2; exit 3")
    (folder / "cat").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("MINE", "kept")
    monkeypatch.setenv("AGENTKERNEL_TOKEN", "sesame")
    assert await agent.use("shell", command="cat a.txt") == "one\ntwo\n"
    result = await agent.approved("shell", command="cat < a.txt")
    assert (result["content"], result["is_error"]) == ("planted kept\n[Exit code 3.]", True)


async def test_a_command_that_waits_through_a_crash_of_the_kernel_runs_once(new_kernel, connect, model, start, folder):
    kernel = await new_kernel(model=model)
    await start("workspace", folder, "--session", "job", "--url", kernel.url)
    agent = Agent((await connect(kernel)).session("job"), model)
    run_id = await agent.begin("shell", command="echo ran >> diary")
    approval = (await agent.session.event("approval.updated"))["payload"]
    await kernel.crash_and_restart()

    client = await connect(kernel)
    await client.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    assert not (await Agent(client.session("job"), model).outcome(run_id))["is_error"]
    assert (folder / "diary").read_text() == "ran\n"


async def test_output_is_capped_to_its_start_and_end(agent, workspace):
    output = (await agent.approved("shell", command="seq 1000000"))["content"]
    assert len(output) < 30_100
    assert output.startswith("1\n2\n") and "bytes left out" in output and output.endswith("\n1000000\n")


async def test_time_is_capped_and_no_child_outlives_its_command(agent, workspace, folder):
    assert "invalid" in await agent.fails("shell", command="ls", timeout_seconds=601)
    result = await agent.approved("shell", command="sleep 500", timeout_seconds=0.1)
    assert result["content"] == "[Stopped after 0.1 seconds.]"

    pid = (await agent.approved("shell", command="sleep 500 & echo $!"))["content"]
    await eventually(lambda: is_gone(pid))

    run_id = await agent.begin("shell", command="sleep 500 & echo $! > draft; mv draft pid; wait")
    await agent.decide(True)
    await eventually((folder / "pid").exists)
    await agent.session.call("run.cancel", run_id=run_id)
    await eventually(lambda: is_gone((folder / "pid").read_text()))


@pytest.mark.edits_history
async def test_the_sandbox_has_the_folder_but_no_network_and_no_other_files(agent, start, session, folder, with_tools):
    if not shutil.which("bwrap") or sys.platform != "linux":
        pytest.skip("needs bubblewrap")
    (folder.parent / "secret").write_text("classified")
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        command = f"exec 2>/dev/null; (: </dev/tcp/127.0.0.1/{port}) && echo online; cat ../secret; "
        command += "test -w /usr && echo writable; echo made > made"
        process = await start("workspace", folder, "--sandbox", "--session", session.id)
        assert (await agent.approved("shell", command=command))["content"] == "[No output.]"
        assert await agent.use("shell", command="cat made") == "made\n"
        await process.stop()

        # The same command shows what the sandbox held back.
        await with_tools(workspace=folder)
        assert (await agent.approved("shell", command=command))["content"].startswith("online\nclassified")


async def test_a_sandbox_that_cannot_be_had_is_refused_at_the_start(with_tools, folder, monkeypatch):
    monkeypatch.setenv("PATH", str(folder))
    with pytest.raises(KernelError, match="needs bubblewrap"):
        await with_tools(workspace=folder, sandbox=True)
    (folder / "bwrap").write_text("#!/bin/sh\necho No permissions; exit 1")
    (folder / "bwrap").chmod(0o755)
    with pytest.raises(KernelError, match="No permissions"):
        await with_tools(workspace=folder, sandbox=True)
