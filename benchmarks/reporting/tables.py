"""Formats metrics as Markdown tables, for the terminal and the docs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.bench import Metric
from benchmarks.contenders.processes import CONTENDERS, PEERS


class Comparison(NamedTuple):
    title: str
    mark: int | None
    """How many times less CPU than the OpenAI Agents SDK the kernel and the Python SDK should use together."""
    kernel_mark: int | None
    """How many times less than the cheapest peer the kernel alone should use."""


COMPARISONS = {
    "burst": Comparison("A delta, in a burst", 6, 5),
    "paced": Comparison("A delta, 30 streams at 50/s", None, 3),
    "lockstep": Comparison("A delta, 30 streams in step", 4, 3),
    "turn": Comparison("A turn, 200 messages and 20 tools", None, 3),
    "tools": Comparison("A tool step, 10 runs of 20 calls", 3, None),
}
_COLUMNS = {
    "cpu": "CPU",
    "server": "Of the server",
    "client": "Of the client",
    "p50": "Added latency, p50",
    "p99": "Added latency, p99",
}


def number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 or value == int(value) else 1 if abs(value) >= 10 else 2}f}"


def _cell(metric: Metric | None) -> str:
    if metric is None:
        return ""
    low, high = number(min(metric.samples)), number(max(metric.samples))
    return f"{number(metric.median)} {metric.unit}".strip() + (f" ({low} to {high})" if low != high else "")


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _pivot(metrics: Sequence[Metric]) -> dict[str, dict[str, Metric]]:
    rows: dict[str, dict[str, Metric]] = {}
    for metric in metrics:
        rows.setdefault(metric.name, {})[metric.column] = metric
    return rows


def _costs(title: str, rows: Mapping[str, Mapping[str, Metric]]) -> str:
    cells = ([name, *(_cell(row.get(column)) for column in _COLUMNS)] for name, row in rows.items())
    return table([title, *_COLUMNS.values()], cells)


def _ratio(ratio: float, mark: int | None = None) -> str:
    if mark is None:
        return f"{ratio:.1f}×"
    shown = ratio if ratio >= mark else min(ratio, mark - 0.1)  # A narrow miss must not round up to the mark.
    return f"{shown:.1f}× (mark {mark}×: {_verdict(ratio >= mark)})"


def summary(results: Mapping[str, Sequence[Metric]]) -> str:
    """Has a row for each comparison in which the kernel and the OpenAI Agents SDK have run."""
    lines = []
    for scenario, (title, mark, kernel_mark) in COMPARISONS.items():
        rows = _pivot(results.get(scenario, ()))
        if {"kernel", "openai-agents"} <= rows.keys():
            both, server, client = (rows["kernel"][column] for column in ("cpu", "server", "client"))
            cheapest = min(row["cpu"].median for name, row in rows.items() if name in PEERS)
            cost = f"{number(server.median)} + {number(client.median)} {both.unit}"
            openai = _ratio(rows["openai-agents"]["cpu"].median / both.median, mark)
            alone = _ratio(cheapest / server.median, kernel_mark)
            lines.append([title, cost, openai, _ratio(cheapest / both.median), alone])
    head = ["CPU of", "Kernel + Python SDK", "OpenAI Agents SDK", "Cheapest peer", "Cheapest peer, to the kernel alone"]
    return table(head, lines) if lines else ""


def targets(metrics: Sequence[Metric]) -> str:
    def target(metric: Metric) -> list[str]:
        if metric.limit is None:
            return ["", ""]
        return [f"{number(metric.limit)} {metric.unit}".strip(), _verdict(metric.median <= metric.limit)]

    return table(["", "Measured", "At most", ""], ([each.name, _cell(each), *target(each)] for each in metrics))


def _growth(metrics: Sequence[Metric]) -> str:
    def cells(name: str, row: Mapping[str, Metric]) -> list[str]:
        usual, larger = row["usual"], row["larger"]
        ratio = larger.median / usual.median
        assert larger.limit is not None
        bound = f"{larger.limit / usual.median:.3g}"
        return [name, _cell(usual), _cell(larger), f"{ratio:.1f}", bound, _verdict(larger.median <= larger.limit)]

    head = ["CPU of", "Usual", "Larger", "Ratio", "At most", ""]
    return table(head, (cells(name, row) for name, row in _pivot(metrics).items()))


def render(scenario: str, metrics: Sequence[Metric]) -> str:
    if scenario in COMPARISONS:
        return _costs(COMPARISONS[scenario].title, {CONTENDERS[name]: row for name, row in _pivot(metrics).items()})
    if scenario == "sse":
        return _costs("A delta", _pivot(metrics))
    return _growth(metrics) if scenario == "growth" else targets(metrics)
