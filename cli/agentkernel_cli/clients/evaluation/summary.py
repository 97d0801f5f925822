"""Summarises and formats the results."""

import math
from collections import Counter
from collections.abc import Collection
from statistics import fmean
from typing import Any

from agentkernel_cli.clients.evaluation.records import Record

_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}


def summarise(records: Collection[Record]) -> dict[str, Any]:
    outcomes = Counter(record.outcome for record in records)
    judged = [record for record in records if record.outcome != "error"]
    seconds = sorted(record.seconds for record in judged if record.seconds is not None)
    scores = [record.score for record in judged if record.score is not None]
    counted = [record for record in records if record.input_tokens is not None]
    latency = {
        name: seconds[math.ceil(len(seconds) * rank / 100) - 1] for name, rank in _PERCENTILES.items() if seconds
    }
    return {
        "tasks": len(records),
        "correct": outcomes["correct"],
        "wrong": outcomes["wrong"],
        "errors": outcomes["error"],
        "unfinished": sum(record.outcome == "wrong" and record.finished is False for record in records),
        "success_rate": outcomes["correct"] / len(records) if records else None,
        "success_rate_of_judged": outcomes["correct"] / len(judged) if judged else None,
        "mean_score": fmean(scores) if scores else None,
        "seconds": latency or None,
        "input_tokens": sum(record.input_tokens or 0 for record in counted) if counted else None,
        "output_tokens": sum(record.output_tokens or 0 for record in counted) if counted else None,
        "tasks_with_tokens": len(counted),
    }


def format_summary(summary: dict[str, Any]) -> str:
    rows = {"Tasks": "{tasks}: {correct} correct, {wrong} wrong, {errors} errored"}
    if summary["unfinished"]:
        rows["Unfinished"] = "{unfinished} of the wrong"
    if summary["tasks"]:
        rows["Success"] = "{success_rate:.1%}"
    if summary["errors"] and summary["success_rate_of_judged"] is not None:
        rows["Success"] += " of all, {success_rate_of_judged:.1%} of those judged"
    if summary["mean_score"] is not None:
        rows["Mean score"] = "{mean_score:.3f}"
    if summary["seconds"]:
        rows["Latency"] = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in summary["seconds"].items())
    rows["Tokens"] = "{input_tokens:,} in, {output_tokens:,} out" if summary["tasks_with_tokens"] else "not reported"
    if 0 < summary["tasks_with_tokens"] < summary["tasks"]:
        rows["Tokens"] += ", for {tasks_with_tokens} of the tasks"
    return "\n".join(f"{label:<12}{text.format_map(summary)}" for label, text in rows.items())


def progress(record: Record, done: int, total: int | None) -> str:
    time = "" if record.seconds is None else f", {record.seconds:.1f} s"
    reason = f" ({record.error or record.stopped})" if record.error or record.stopped else ""
    return " ".join(f"[{done}/{total or '?'}] {record.task_id}: {record.outcome}{time}{reason}".split())
