import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.bench import Bench, mock_model
from benchmarks.processes import running
from benchmarks.reporting import report, tables
from benchmarks.scenarios import comparison, growth, questions, schedules, usage
from benchmarks.workload import BenchmarkError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read CPU clocks that only Linux has")

LOSES_A_DELTA = """
import asyncio
from benchmarks import mock_model
whole = mock_model._deltas
mock_model._deltas = lambda *asked: [b"" if at == 7 else delta for at, delta in enumerate(whole(*asked))]
asyncio.run(mock_model._serve())
"""


async def test_the_kernel_and_the_relay_are_measured_and_their_table_goes_between_its_markers(tmp_path):
    async with mock_model() as mock:
        metrics = await comparison.burst(
            Bench(mock, chosen_repeats=1, scale=0.05, only=["kernel", "relay"], hurry=True)
        )
    assert {metric.name for metric in metrics if metric.column == "cpu" and metric.median > 0} == {"kernel", "relay"}

    document = tmp_path / "performance.md"
    document.write_text("Before\n<!-- figures: burst -->\nOld\n<!-- end of figures -->\nAfter\n")
    report.write_block("burst", table := tables.render("burst", metrics), document)
    assert "\n| AgentKernel, Python SDK | " in table
    assert document.read_text() == f"Before\n<!-- figures: burst -->\n\n{table}\n\n<!-- end of figures -->\nAfter\n"


@pytest.mark.long
async def test_both_kinds_of_sse_are_measured_beside_the_socket_and_the_page_has_a_place_for_them(tmp_path):
    async with mock_model() as mock:
        metrics = await comparison.sse(Bench(mock, chosen_repeats=1, scale=0.05, hurry=True))
    measured = [metric.name for metric in metrics if metric.column == "cpu" and metric.median > 0]
    assert measured == [
        f"{load}: {name}" for load in ("In a burst", "Paced") for name in comparison.TRANSPORTS.values()
    ]

    document = Path(shutil.copy(report.DOCUMENT, tmp_path))
    report.write_block("sse", tables.render("sse", metrics), document)
    assert all(f"\n| {name} | " in document.read_text() for name in measured)


@pytest.mark.long
async def test_a_tool_loop_is_measured_with_each_sdk():
    names = ["kernel", "js", "go", "relay"]
    async with mock_model() as mock:
        metrics = await comparison.tools(Bench(mock, chosen_repeats=1, scale=0.1, only=names, hurry=True))
    assert [metric.name for metric in metrics if metric.column == "client" and metric.median > 0] == names


@pytest.mark.long
async def test_every_row_of_growth_is_measured_at_two_sizes():
    async with mock_model() as mock:
        metrics = await growth.growth(Bench(mock, chosen_repeats=1, scale=0.02))
    assert len({metric.name for metric in metrics if metric.median > 0}) * 2 == len(metrics) == 38


async def test_a_lost_delta_is_an_error_and_not_a_measurement():
    async with running((sys.executable, "-c", LOSES_A_DELTA)) as mock:
        with pytest.raises(BenchmarkError, match="Delta 7 arrived as ' 0008'"):
            await comparison.burst(Bench(mock, chosen_repeats=1, scale=0.05, only=["kernel"], hurry=True))


@pytest.mark.long
async def test_more_open_questions_than_handlers_survive_a_crash_of_the_kernel_and_the_worker():
    async with mock_model() as mock:
        metrics = await questions.questions(Bench(mock, scale=0.015))
    assert metrics[0].name == "Memory with 150 open questions"


@pytest.mark.long
async def test_a_small_year_of_usage_is_stored_and_its_summaries_count_the_right_records():
    async with mock_model() as mock:
        metrics = await usage.usage(Bench(mock, chosen_repeats=1, scale=0.0002))
    assert sum(metric.name.startswith("`usage.summary`") and metric.median > 0 for metric in metrics) == 16


@pytest.mark.long
async def test_a_few_schedules_are_stored_and_fired_and_every_figure_is_measured():
    async with mock_model() as mock:
        metrics = await schedules.schedules(Bench(mock, chosen_repeats=1, scale=0.01))
    assert [len(metric.samples) for metric in metrics] == [1] * 8
    assert metrics[4].name.startswith("10 due together") and metrics[4].median >= 0
