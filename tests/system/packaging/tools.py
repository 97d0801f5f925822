import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
CONSTRAINTS = ROOT / "constraints.txt"
PACKAGES = {
    "agentkernel_protocol": ROOT / "protocol",
    "agentkernel_server": ROOT / "kernel",
    "agentkernel_client": ROOT / "sdk/python",
    "agentkernel_cli": ROOT / "cli",
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", *arguments)


def install(venv, *requirements):
    # uv splits the value of --constraint at spaces, which a URL has none of.
    uv("pip", "install", "--python", venv, "--constraint", CONSTRAINTS.as_uri(), *requirements)


def installed_command(venv):
    for package in PACKAGES:
        location = run(venv / "bin/python", "-c", f"import {package}; print({package}.__file__)")
        assert Path(location.strip()).is_relative_to(venv)
    return [venv / "bin/agentkernel"]
