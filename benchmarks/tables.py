"""Figures as Markdown, for the terminal and the docs alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.bench import Figure
from benchmarks.scenarios.comparison import CONTENDERS, PEERS


class Comparison(NamedTuple):
    title: str
    mark: int
    """How many times less CPU than the cheapest peer."""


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


def _cell(figure: Figure | None) -> str:
    if figure is None:
        return ""
    low, high = number(min(figure.samples)), number(max(figure.samples))
    return f"{number(figure.median)} {figure.unit}".strip() + (f" ({low} to {high})" if low != high else "")


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _pivot(figures: Sequence[Figure]) -> dict[str, dict[str, Figure]]:
    rows: dict[str, dict[str, Figure]] = {}
    for figure in figures:
        rows.setdefault(figure.name, {})[figure.column] = figure
    return rows


def _comparison(scenario: str, figures: Sequence[Figure]) -> str:
    rows = _pivot(figures)
    title, mark = COMPARISONS[scenario]
    cells = ([CONTENDERS[name], *(_cell(row.get(column)) for column in _COLUMNS)] for name, row in rows.items())
    text = table([title, *_COLUMNS.values()], cells)
    peers = [row["cpu"] for name, row in rows.items() if name in PEERS]
    if not peers or "kernel" not in rows:
        return text
    cheapest = min(peers, key=lambda figure: figure.median)
    own, client = rows["kernel"]["cpu"].median, rows["kernel"]["client"].median
    ratio = cheapest.median / own
    shown = ratio if ratio >= mark else min(ratio, mark - 0.1)  # A narrow miss must not round up to the mark.
    return (
        f"{text}\n\nThe cheapest peer, {PEERS[cheapest.name]}, uses {shown:.1f} times the kernel's "
        f"CPU. The mark is {mark} times: {_verdict(ratio >= mark)}.\n"
        f"It uses {cheapest.median / (own + client):.1f} times that of the kernel and its client together."
    )


def marks(figures: Sequence[Figure]) -> str:
    def mark(figure: Figure) -> list[str]:
        if figure.limit is None:
            return ["", ""]
        return [f"{number(figure.limit)} {figure.unit}".strip(), _verdict(figure.median <= figure.limit)]

    return table(["", "Measured", "At most", ""], ([each.name, _cell(each), *mark(each)] for each in figures))


def _growth(figures: Sequence[Figure]) -> str:
    def cells(name: str, row: Mapping[str, Figure]) -> list[str]:
        usual, larger = row["usual"], row["larger"]
        ratio = larger.median / usual.median
        assert larger.limit is not None
        bound = f"{larger.limit / usual.median:.3g}"
        return [name, _cell(usual), _cell(larger), f"{ratio:.1f}", bound, _verdict(larger.median <= larger.limit)]

    head = ["CPU of", "Usual", "Larger", "Ratio", "At most", ""]
    return table(head, (cells(name, row) for name, row in _pivot(figures).items()))


def render(scenario: str, figures: Sequence[Figure]) -> str:
    if scenario in COMPARISONS:
        return _comparison(scenario, figures)
    return _growth(figures) if scenario == "growth" else marks(figures)
