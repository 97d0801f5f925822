import json
from pathlib import Path

from agentkernel_cli.clients.watch.changes import Batch, Changes
from agentkernel_cli.clients.watch.message import compose, local_time
from agentkernel_cli.clients.watch.timing import Timing, with_run

ROOT = Path("/project/src")


def test_a_batch_has_the_net_change_of_each_file():
    changes = Changes({"saved": "1", "gone": "1", "restored": "1", "same": "1"})
    changes.observe({"saved": None, "gone": "2", "restored": "2", "new": "1", "draft": "1", "same": "1"}, 10)
    changes.observe({"saved": "2", "gone": None, "restored": "1", "new": "2", "draft": None}, 11)
    assert changes.take() == Batch({"gone": "deleted", "new": "added", "saved": "modified"}, 0, 10, 11)
    assert changes.take() == Batch()


def test_an_own_write_neither_adds_a_file_nor_removes_a_persons_change():
    changes = Changes({"before": "1", "after": "1", "own": "1"})
    changes.observe({"before": "person"}, 1)
    changes.observe(dict.fromkeys(["before", "after", "own"], "agent"), 2, lambda _: True)
    changes.observe({"before": "agent", "after": "person", "own": "agent"}, 3)
    assert changes.batch().files == {"after": "modified", "before": "modified"}


def test_a_restored_batch_describes_the_files_as_they_are_now():
    changes = Changes({"new": "1", "back": "1"})
    changes.restore(Batch({"new": "added", "draft": "added", "back": "deleted", "gone": "modified"}, 7, 5, 5))
    assert changes.take() == Batch({"back": "modified", "gone": "deleted", "new": "added"}, 7, 5, 5)
    assert not changes.batch()


def test_a_burst_ends_when_it_is_quiet_and_a_trickle_after_30_seconds():
    changes, timing, due = Changes({}), Timing(debounce=2, max_runs_per_hour=1), []
    for now in range(100, 140):
        changes.observe({"log": str(now)}, now)
        due.append(timing.due_at(changes.batch(), []))
    assert (due[:2], due[-1]) == ([102, 103], 130)


def test_the_ceiling_counts_the_last_60_minutes():
    timing, batch = Timing(debounce=2, max_runs_per_hour=2), Batch({"a": "added"}, 0, 5000, 5000)
    assert [timing.due_at(batch, runs) for runs in ([4000], [1000, 4000], [2000, 3000, 4000])] == [5002, 5002, 6600]
    assert [timing.is_held(batch, runs) for runs in ([1000, 4000], [3000, 4000])] == [False, True]
    assert with_run([1000, 4000], 5002.5) == [4000, 5003]


def test_a_message_has_the_instruction_paths_in_the_workspace_and_the_delay():
    batch = Batch({"a.py": "modified", "b\ndeleted: c\x1b\u2028\udcff": "added"}, 0, 1000, 1001)
    assert compose(batch, "Review.", ROOT, ROOT.parent, held=True).splitlines() == [
        "Review.",
        "",
        "Files changed. Paths are relative to /project.",
        "modified: src/a.py",
        r"added: src/b\ndeleted: c\x1b\u2028\udcff",
        "",
        f"The limit on runs an hour held these changes back. The first was at {local_time(1000)}.",
    ]


def test_a_long_list_is_cut_and_says_how_many_more():
    many = compose(Batch({str(n): "added" for n in range(10_000)}, unlisted=5), "", ROOT, ROOT, held=False)
    assert many.splitlines()[100:] == ["added: 99", "[And 9905 more.]"]
    long = compose(Batch({f"{n}{'é' * 900}": "added" for n in range(50)}), "", ROOT, ROOT, held=False)
    assert long.endswith("[And 48 more.]") and len(json.dumps(long)) < 13_000
