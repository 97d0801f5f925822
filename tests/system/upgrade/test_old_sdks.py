"""The previous release's SDKs pass their own tests against this release's kernel."""

import re
import sys

import pytest

from tests.harness.go import go

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("sdk", ["python", "javascript", "go"])
def test_an_old_sdk_passes_the_old_conformance_suite(old, sdk):
    if sdk == "javascript":
        old.install_node_modules()
    scenarios = [path.stem for path in old.tree.glob("protocol/conformance/scenarios/*.json")]
    tests = [f"tests/conformance/test_sdks.py::test_the_sdk_conforms[{sdk}-{name}]" for name in scenarios]
    assert old.run_tests(*tests) == (22, {})


def test_the_old_python_sdk_passes_its_tests(old):
    _, failures = old.run_tests("tests/sdk_python")
    # It counts compactions, and a result that is larger than the window is now shortened instead.
    assert list(failures) == ["test_it_compacts_again_and_again_inside_one_tool_loop[2500]"], failures


def test_the_old_javascript_sdk_passes_its_tests(old):
    old.install_node_modules()
    _, failures = old.run_tests("tests/sdk_js/test_sdk.py::test_the_javascript_tests_pass")
    [output] = failures.values()
    assert set(re.findall(r"^E +not ok \d+ - (.*)", output, re.MULTILINE)) == {
        "tool output that alone fills the window is summarised too",  # Such a result is now shortened instead.
        "a result outlasts its session once the run's events have been read",  # It allows `run.get` no new field.
    }, output
    assert "# pass 28\n" in output


def test_the_old_go_sdk_passes_its_tests(old):
    output = go("test", "-count=1", ".", cwd=old.tree / "sdk/go", AGENTKERNEL_TEST_PYTHON=sys.executable)
    assert re.fullmatch(r"ok\s+\S+\s+[\d.]+s\n", output), output
