"""The suite must be able to fail, and to say why."""

import subprocess
import sys
from pathlib import Path

from protocol.conformance.matching import matches

# A driver that reports success for every order and does nothing.
PRETENDER = """
import json, sys
for line in sys.stdin:
    print(json.dumps({"saw": "answer", "id": json.loads(line)["id"], "value": None}), flush=True)
"""


def test_a_driver_that_only_pretends_fails_with_the_step_and_the_difference():
    command = [
        sys.executable,
        "-m",
        "protocol.conformance",
        "--only",
        "lost-send-answer",
        "--only",
        "errors-carry-codes",
    ]
    done = subprocess.run(
        [*command, "--", sys.executable, "-c", PRETENDER], cwd=Path(__file__).parents[3], capture_output=True, text=True
    )

    assert done.returncode == 1, done.stderr
    assert "FAILED  lost-send-answer, step 5" in done.stdout
    assert 'Expected {"error": {"code": "unreachable"' in done.stdout
    assert done.stdout.endswith("0 of 2 scenarios passed.\n")


def test_the_runner_needs_no_package_beyond_the_kernel_s_own():
    without_extras = "import sys; sys.modules.update(pytest=None, asyncpg=None, redis=None, msgspec=None)"
    script = f"{without_extras}; import protocol.conformance.runner"
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_variable_is_bound_only_by_a_whole_match_and_then_holds():
    variables = {}
    assert not matches({"id": "$id", "n": 1}, {"id": "a", "n": 2}, variables)
    assert matches({"id": "$id", "n": 1}, {"id": "b", "n": 1, "more": True}, variables)
    assert not matches({"id": "$id"}, {"id": "c"}, variables)
    assert not matches({"text": {"$contains": "x"}}, {"text": "abc"}, variables)
    assert variables == {"$id": "b"}
