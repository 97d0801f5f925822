"""Draws the README's chart. It runs in the peers' environment, which has matplotlib.

Reads JSON that maps each panel's title to rows of name, value and label. The kernel is first and the relay last.
"""

import json
import sys

import matplotlib
from matplotlib.figure import Figure

_KERNEL, _PEER, _FLOOR, _INK = "#0969da", "#8c959f", "#d0d7de", "#1f2328"


def _draw(panels: dict[str, list[tuple[str, float, str]]], path: str) -> None:
    matplotlib.rcParams.update({"font.size": 10, "text.color": _INK, "svg.hashsalt": "fixed"})
    figure = Figure(figsize=(12.5, 3.2), layout="constrained", facecolor="white")
    figure.suptitle("CPU time, less is better", x=0.01, ha="left", fontweight="bold", fontsize=12)
    note = "AgentKernel counts its WebSocket and its durable log. The frameworks run in-process and store nothing."
    figure.supxlabel(note, x=0.01, ha="left", fontsize=9, color="#59636e")
    for axes, (title, rows) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
        names, values, labels = zip(*rows, strict=True)
        bars = axes.barh(names, values, color=[_KERNEL, *[_PEER] * (len(rows) - 2), _FLOOR], height=0.68)
        axes.bar_label(bars, labels, padding=4)[0].set_fontweight("bold")
        axes.set_title(title.replace(", ", ",\n"), loc="left", fontsize=10)
        axes.set(xlim=(0, max(values) * 1.6), xticks=[], ylim=(len(rows) - 0.5, -0.5))
        axes.tick_params(length=0, labelcolor=_INK)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.spines["left"].set_color(_PEER)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    _draw(json.load(sys.stdin), sys.argv[1])
