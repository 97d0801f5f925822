"""Node, for the tests of the JavaScript SDK."""

import asyncio
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.kernel import clean_environment

ROOT = Path(__file__).resolve().parents[2]


def node():
    if not (path := shutil.which("node")):
        pytest.skip("needs the Node.js toolchain")
    if not (ROOT / "node_modules/ws").exists():
        pytest.skip("needs the Node.js toolchain's packages: run `npm ci --ignore-scripts`")
    return path


async def run(*command, cwd=ROOT, **env):
    options = {"cwd": cwd, "env": clean_environment(**env), "timeout": 100}
    return await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, **options)
