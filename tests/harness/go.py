"""Go, for the tests of the Go SDK."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.kernel import clean_environment

MODULE = Path(__file__).resolve().parents[2] / "sdk/go"


def go(*arguments, cwd=MODULE, **env):
    """Runs the `go` command, which must succeed, and returns its output."""
    if not (path := shutil.which("go")):
        pytest.skip("needs the Go toolchain")
    done = subprocess.run([path, *arguments], cwd=cwd, env=clean_environment(**env), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
