"""Runs the commands of the Dockerfile and the systemd unit directly, in temporary folders."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import clean_environment
from tests.harness.otlp import Collector
from tests.system.packaging.tools import ROOT, install, run

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
UNIT = (ROOT / "deploy/agentkernel.service").read_text()
PREFIX = "/opt/agentkernel"


def instructions(name):
    return re.findall(rf"^{name} +(.*)", DOCKERFILE, re.MULTILINE)


def without_own_flags(command):
    """Wraps `command` to ignore the arguments that the harness appends. The deployed command must work alone."""
    return ("/bin/sh", "-c", f"exec {shlex.join(command)}", "--")


@pytest.mark.timeout(600)
@pytest.mark.long
async def test_the_images_commands_install_a_kernel_that_serves_traces_and_reports_its_health(
    new_kernel, connect, model, tmp_path
):
    prefix, arguments = tmp_path / "opt", dict(each.split("=") for each in instructions("ARG"))
    builder = clean_environment(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}", **arguments)
    make_venv, install_kernel = (
        each.replace(PREFIX, shlex.quote(str(prefix))) for each in instructions("RUN") if PREFIX in each
    )
    run("/bin/sh", "-c", make_venv, env=builder)
    # Installs only the dependencies, since uv is much faster than pip.
    install(prefix, "--requirements", ROOT / "pyproject.toml", "--extra", arguments["EXTRAS"])
    run("/bin/sh", "-c", install_kernel, env=builder, cwd=ROOT)

    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", instructions("USER")[-1])
    image = dict(each.split("=") for each in instructions("ENV"))
    assert [image["AGENTKERNEL_DATA_DIR"]] == instructions("VOLUME")
    port = image["AGENTKERNEL_ADDR"].rpartition(":")[2]
    assert [port] == instructions("EXPOSE")
    env = image | {
        "PATH": image["PATH"].replace(PREFIX, str(prefix)).replace("$PATH", os.defpath),
        "AGENTKERNEL_ADDR": "127.0.0.1:0",
        "AGENTKERNEL_DATA_DIR": str(tmp_path / "volume"),
    }
    entrypoint, command = (json.loads(instructions(name)[-1]) for name in ("ENTRYPOINT", "CMD"))
    token = run(*entrypoint, "token", "create", "--role", "admin", env=env).strip()
    async with Collector() as collector:
        kernel = await new_kernel(command=without_own_flags(entrypoint + command), env=env | collector.env)
        probe = instructions("HEALTHCHECK")[0].partition("CMD")[2]
        assert f"'127.0.0.1:{port}'" in probe
        probe = probe.replace(f":{port}", f":{kernel.port}")
        assert subprocess.run(json.loads(probe), env=env).returncode == 0
        assert subprocess.run(json.loads(probe.replace("/ready", "/absent")), env=env).returncode == 1

        client = await connect(kernel, additional_headers={"Authorization": f"Bearer {token}"})
        answer = await (await client.session("s").use(model)).send("Hi")
        assert await kernel.stop() == 0
        assert len(await collector.trace(answer["run_id"])) == 2
    assert (tmp_path / "volume/sessions/s/messages.jsonl").is_file()
    shutil.rmtree(prefix)


async def test_the_units_command_serves_from_its_state_directory(new_kernel, connect, tmp_path):
    def settings(name):
        return re.findall(rf"^{name}=(.*)", UNIT.replace("=/var/", f"={tmp_path}/"), re.MULTILINE)

    program, *arguments = settings("ExecStart")[0].split()
    env = dict(each.split("=") for each in settings("Environment")) | {"AGENTKERNEL_ADDR": "127.0.0.1:0"}
    kernel = await new_kernel(command=without_own_flags([program.replace(PREFIX, sys.prefix), *arguments]), env=env)
    await (await connect(kernel)).session().insert("user", "Hi")
    assert await kernel.stop() == 0
    assert (tmp_path / "lib" / settings("StateDirectory")[0] / "kernel.db").is_file()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    (unit := tmp_path / "agentkernel.service").write_text(UNIT.replace(f"={PREFIX}/bin/agentkernel", "=/bin/true"))
    done = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True, text=True)
    # A misspelt setting is only a warning, which names the file.
    assert done.returncode == 0 and "agentkernel" not in done.stdout + done.stderr, done
