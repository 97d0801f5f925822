"""Writes the results between the markers of docs/performance.md, and draws the chart."""

import os
import platform
import re
import sqlite3
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import orjson
import psutil

from benchmarks.bench import Metric
from benchmarks.contenders.processes import PEERS
from benchmarks.processes import PEERS_BIN, ROOT
from benchmarks.reporting.tables import COMPARISONS, number
from benchmarks.workload import BenchmarkError

DOCUMENT = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "images" / "cpu.svg"
_BARS = {"kernel": "AgentKernel + Python SDK", **PEERS, "relay": "Bare relay (the floor)"}
_PEER_PACKAGES = ("openai-agents", "agno", "pydantic-ai-slim", "langgraph")


def machine() -> str:
    """Describes the machine. Call before the benchmarks, so that the load average excludes them."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, Python {platform.python_version()} "
        f"and SQLite {sqlite3.sqlite_version}. The load average beforehand was {os.getloadavg()[0]:.1f}."
    )


def peer_versions() -> str:
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "benchmarks" / "peers.txt").read_text(), re.MULTILINE))
    return f"The peers are {', '.join(f'`{name}` {pins[name]}' for name in _PEER_PACKAGES)}."


def write_block(name: str, text: str, document: Path = DOCUMENT) -> None:
    start, end = f"<!-- figures: {name} -->", "<!-- end of figures -->"
    before, _, rest = document.read_text().partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchmarkError(f"{document} has no place for these metrics; add {start} and {end}.")
    document.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}")


def draw_chart(results: Mapping[str, Sequence[Metric]]) -> None:
    def bars(metrics: Sequence[Metric]) -> list[tuple[str, float, str]]:
        shown = (metric for metric in metrics if metric.column == "cpu" and metric.name in _BARS)
        return [(_BARS[each.name], each.median, f"{number(each.median)} {each.unit}") for each in shown]

    panels = {title: bars(results[scenario]) for scenario, (title, *_) in COMPARISONS.items()}
    CHART.parent.mkdir(exist_ok=True)
    command = (PEERS_BIN / "python", "-m", "benchmarks.reporting.chart", CHART)
    subprocess.run(command, input=orjson.dumps(panels), cwd=ROOT, check=True)
