"""Formats metrics as Markdown tables, for the terminal and the docs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.bench import Metric
from benchmarks.scenarios.comparison import CONTENDERS, PEERS


class Comparison(NamedTuple):
    title: str
    target: int
    """The target: how many times less CPU the kernel should use than the cheapest peer."""


COMPARISONS = {
    "burst": Comparison("A delta, in a burst", 5),
    "paced": Comparison("A delta, 30 streams at 50/s", 3),
    "lockstep": Comparison("A delta, 30 streams in step", 3),
    "turn": Comparison("A turn, 200 messages and 20 tools", 3),
}
_COLUMNS = {
    "cpu": "CPU",
    "deferred": "Of which deferred",
    "client": "Its client's CPU",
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


def _comparison(scenario: str, metrics: Sequence[Metric]) -> str:
    rows = _pivot(metrics)
    title, target = COMPARISONS[scenario]
    text = _costs(title, {CONTENDERS[name]: row for name, row in rows.items()})
    peers = [row["cpu"] for name, row in rows.items() if name in PEERS]
    if not peers or "kernel" not in rows:
        return text
    cheapest = min(peers, key=lambda metric: metric.median)
    own, client = rows["kernel"]["cpu"].median, rows["kernel"]["client"].median
    ratio = cheapest.median / own
    shown = ratio if ratio >= target else min(ratio, target - 0.1)  # A narrow miss must not round up to the target.
    return (
        f"{text}\n\nThe cheapest peer, {PEERS[cheapest.name]}, uses {shown:.1f} times the kernel's "
        f"CPU. The mark is {target} times: {_verdict(ratio >= target)}.\n"
        f"It uses {cheapest.median / (own + client):.1f} times that of the kernel and its client together."
    )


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
        return _comparison(scenario, metrics)
    if scenario == "sse":
        return _costs("A delta", _pivot(metrics))
    return _growth(metrics) if scenario == "growth" else targets(metrics)
