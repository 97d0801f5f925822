"""A row for each SDK: given a folder to build in, its function gives the driver's command, or skips with a reason."""

from tests.harness.node import ROOT, node


def javascript(_folder):
    return [node(), str(ROOT / "tests/conformance/js_driver.mjs")]


DRIVERS = {"javascript": javascript}
