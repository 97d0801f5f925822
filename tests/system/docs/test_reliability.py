import re
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_each_test_that_is_said_to_hold_a_promise_exists():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/reliability.md").read_text()))
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert named
    assert named - set(re.findall(r"def (test_\w+)", source)) == set()
