import os
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from agentkernel_cli.admin.local_model import local_model
from agentkernel_cli.admin.local_model.supervisor import MAX_RESTARTS_IN_A_ROW
from tests.cli.local_model.holder import Holder, answer, ask
from tests.cli.local_model.processes import wait_until_gone
from tests.cli.local_model.tiny_granite import TRAINED_TOKENS


def test_a_users_file_is_served_on_loopback_behind_a_key_until_the_block_ends(tiny_gguf):
    others = psutil.Process().children()
    with local_model(str(tiny_gguf), context_tokens=300, threads=1) as model:
        (child,) = set(psutil.Process().children()) - set(others)
        assert (model.name, model.context_tokens) == ("tiny 模型", 300)
        assert len(answer(model)) == 16
        assert ask(model, api_key="guess").status_code == 401
        listening = [each.laddr for each in child.net_connections() if each.status == psutil.CONN_LISTEN]
        assert listening == [("127.0.0.1", httpx.URL(model.base_url).port)]
        assert model.api_key not in str([child.cmdline(), child.environ(), model])
    assert not child.is_running()


def test_the_context_is_no_larger_than_the_model_was_trained_for(tiny_gguf):
    with local_model(str(tiny_gguf), context_tokens=4096, threads=None) as model:
        assert model.context_tokens == TRAINED_TOKENS


def test_modules_in_the_working_folder_do_not_reach_the_server(tiny_gguf, tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text("raise SystemExit('imported from the working folder')")
    monkeypatch.chdir(tmp_path)
    with local_model(str(tiny_gguf), context_tokens=256, threads=1) as model:
        assert answer(model)


def test_the_server_dies_with_a_parent_that_is_killed(tiny_gguf):
    with Holder(tiny_gguf) as holder:
        model, child = holder.model(), holder.child()
        holder.kill()
        wait_until_gone(child)
    with pytest.raises(httpx.ConnectError):
        ask(model)


def test_ctrl_c_leaves_the_server_running_while_its_parent_drains(tiny_gguf):
    with Holder(tiny_gguf) as holder:
        model, child = holder.model(), holder.child()
        os.killpg(holder.pid, signal.SIGINT)
        holder.wait_until_it_says("draining")
        assert answer(model)
        assert holder.child() == child
        holder.stdin.close()
        assert holder.wait() == 0
        assert not child.is_running()
        assert holder.stderr.read() == ""


def test_a_server_that_dies_comes_back_at_its_address_a_bounded_number_of_times(tiny_gguf):
    with Holder(tiny_gguf) as holder:
        model = holder.model()
        for _ in range(MAX_RESTARTS_IN_A_ROW):
            holder.child().kill()
            holder.wait_until_it_says("ready again")
            assert answer(model)
        holder.child().kill()
        holder.wait_until_it_says("stays down")
        assert psutil.Process(holder.pid).children() == []
        holder.stdin.close()
        assert holder.wait() == 0


def test_leaving_the_block_during_a_restart_neither_hangs_nor_crashes(tiny_gguf):
    with Holder(tiny_gguf) as holder:
        holder.model()
        holder.child().kill()
        holder.wait_until_it_says("starting it again")
        holder.stdin.close()
        assert holder.wait() == 0
        assert "Traceback" not in holder.stderr.read()


def test_the_parent_never_imports_the_heavy_libraries(hub):
    program = """
import sys
from agentkernel_cli.admin.local_model import local_model
with local_model(None, context_tokens=256, threads=1):
    print(sorted({"gguf", "huggingface_hub", "numpy", "xllamacpp"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
