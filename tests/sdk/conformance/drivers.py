"""One function for each SDK. It takes a build folder, and returns the driver's command or skips with a reason."""

import sys

from tests.harness.go import go
from tests.harness.node import ROOT, node


def javascript(_folder):
    return [node(), str(ROOT / "tests/sdk/conformance/js_driver.mjs")]


def golang(folder):
    go("build", "-o", folder / "driver", "./internal/driver")
    return [str(folder / "driver")]


def python(_folder):
    return [sys.executable, str(ROOT / "tests/sdk/conformance/python_driver.py")]


DRIVERS = {"python": python, "go": golang, "javascript": javascript}
