"""Node, for the tests of the JavaScript SDK."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def node():
    if not (path := shutil.which("node")):
        pytest.skip("needs the Node.js toolchain")
    if not (ROOT / "node_modules/ws").exists():
        pytest.skip("needs the Node.js toolchain's packages: run `npm ci --ignore-scripts`")
    return path
