import asyncio
import shlex
import shutil
import subprocess
import sys
import tempfile

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import agentkernel, clean_environment, eventually
from tests.harness.kernel import COMMAND


@pytest.fixture
def tmux():
    if shutil.which("tmux") is None:
        pytest.skip("needs tmux")
    # A socket's path must be short, which tmp_path is not.
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*arguments):
            command = ["tmux", "-u", "-S", f"{folder}/socket", "-f", "/dev/null", *arguments]
            return subprocess.run(command, env=clean_environment(), capture_output=True, text=True, check=True).stdout

        tmux("start-server", ";", "set-option", "-g", "exit-empty", "off")
        yield tmux
        tmux("kill-server")


async def test_in_a_real_terminal_a_command_waits_for_approval_and_then_runs(tmux, kernel, session, model, tmp_path):
    async def sees(text):
        await eventually(lambda: text in tmux("capture-pane", "-pJ"), 60)

    def approved():
        tmux("send-keys", "C-y")
        return (tmp_path / "made").exists()

    model.script(Reply(calls=[Call("shell", {"command": "touch made"})]), "It is **there**. \x1b]2;retitled\x07")
    chat = [*COMMAND, "chat", "--url", kernel.url, "--session", session.id, "--workspace", str(tmp_path)]
    tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", f"{shlex.join(chat)}; echo exit $?; read _")
    await sees("Ready")
    tmux("send-keys", "Make", "C-j", "文件", "Enter")
    await sees("Approval needed")
    assert not (tmp_path / "made").exists()
    await eventually(approved)
    await sees(r"It is there. \x1b]2;retitled\x07")
    assert "retitled" not in tmux("display-message", "-p", "#{pane_title}")
    tmux("send-keys", "C-q")
    await sees(f"--session {session.id}\nexit 0")
    assert tmux("display-message", "-p", "#{alternate_on} #{mouse_any_flag} #{cursor_flag}") == "0 0 1\n"
    assert model.requests[0].turns[-1].text == "Make\n文件"


async def test_without_a_terminal_it_points_to_run(kernel):
    done = await agentkernel("chat", "--url", kernel.url)
    assert (done.returncode, done.stdout, "agentkernel run" in done.stderr) == (1, "", True)


async def test_without_the_extra_it_says_how_to_install_it(kernel):
    program = "import sys; sys.modules['textual'] = None; from agentkernel_cli.main import main; main()"
    command = [sys.executable, "-c", program, "chat", "--url", kernel.url]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "--editable '.[tui]'" in done.stderr) == (1, 1, True)
