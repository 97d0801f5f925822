from pathlib import Path

import pytest

from agentkernel_server.testing import FakeModel
from tests.importer.rust.comparing import Comparer, Difference
from tests.importer.rust.intended import CAUSED_BY_THE_SCRIPTED_MODEL, INTENDED, reconcile
from tests.importer.rust.replaying import FLAGS, Replay

GUIDE = Path(__file__).parents[3] / "docs/from-rust.md"
RUN_ID = "run_00000000-0000-4000-8000-000000000000"


@pytest.mark.edits_history
async def test_every_frame_is_answered_as_the_rust_server_did_but_for_the_intended_differences(
    rust_data, new_kernel, connect, model
):
    transcript = (rust_data / "transcript.jsonl").read_text(encoding="utf-8")
    kernel = await new_kernel("--base-url", model.url, *FLAGS)
    async with FakeModel() as other_model:
        found = await Replay(transcript, lambda: connect(kernel), model, other_model).differences()

    unexpected, unused = reconcile(found, INTENDED | CAUSED_BY_THE_SCRIPTED_MODEL)
    assert not unexpected, "\n".join(f"{name}: {difference}"[:400] for name, difference in unexpected)
    assert not unused, f"These no longer differ; remove them from the table and the guide: {unused}"
    assert ["Authorization" in request.headers for request in other_model.requests] == [False]


def test_the_guide_has_a_row_for_each_intended_difference():
    guide = GUIDE.read_text(encoding="utf-8")
    assert [topic for topic in INTENDED if f"\n| {topic} |" not in guide] == []


def events(*types):
    return {"events": [{"event_type": each} for each in types]}


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        ({"a": 1}, {"a": 1.0, "added": 2}, []),
        ({"a": {"b": None}}, {"a": {}}, ["a.b missing"]),
        ({"a": 1, "b": 1}, {"a": True, "b": 2}, ["a type", "b value"]),
        ({"a": [1], "b": [1]}, {"a": [1, 2], "b": [2]}, ["a length", "b[] value"]),
        ({"a": RUN_ID, "b": RUN_ID, "c": RUN_ID}, {"a": "r1", "b": "r1", "c": "r2"}, ["c value"]),
        (dict.fromkeys("ab", "2026-01-01T00:00:00Z"), {"a": "2027-01-01T00:00:00.5Z", "b": ""}, ["b value"]),
        ({"r": {"success": True, "a": 1}}, {"r": {"success": False}}, ["r.success value"]),
        (events("x", "y"), events("x", "new", "y"), []),
        (events("x", "y"), events("x", "x"), ["events[y] missing", "events[x] extra"]),
        (events("x", "y"), events("y", "x"), ["events order"]),
    ],
)
def test_the_comparison_finds_each_kind_of_difference(theirs, ours, expected):
    assert [each.what for each in Comparer({"x", "y"}).differences("", theirs, ours)] == expected


def test_a_difference_outside_the_table_and_an_entry_that_matches_nothing_are_both_reported():
    listed, unlisted = ("one", Difference("a[x].b value", 1, 2)), ("two", Difference("a[x].b missing", 1, None))
    table = {"Topic": [(("one", "two"), "a[*].b value")]}
    assert reconcile([listed, unlisted], table) == ([unlisted], [("two", "a[*].b value")])
