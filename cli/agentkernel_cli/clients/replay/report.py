"""Prints a replay, side by side or as JSON."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agentkernel_cli.clients.replay.comparison import Call
from agentkernel_cli.clients.replay.player import Outcome, Side
from agentkernel_cli.clients.replay.record import Record
from agentkernel_cli.clients.replay.turns import Turn, text_of
from agentkernel_cli.terminal import counted, encodable, exact, one_line, readable

_LABELS = {"same": "same", "reordered": "REORDERED", "not_in_record": "NOT IN RECORD", "not_made": "NOT MADE"}
_MAX_SHOWN_INPUT = 300


def status_of(outcomes: Sequence[Outcome]) -> str:
    if any(outcome.failure for outcome in outcomes):
        return "failed"
    return "different" if any(outcome.comparison.differs for outcome in outcomes) else "same"


def as_object(record: Record, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "session_id": record.session.id,
        "status": status_of(outcomes),
        "turns": list(map(_turn_object, outcomes)),
        "left_out": record.left_out,
        "usage": _usage(outcomes),
    }


def _turn_object(outcome: Outcome) -> dict[str, Any]:
    failure = outcome.failure
    return {
        "run_id": outcome.turn.run_id,
        "step": outcome.turn.step,
        "input": _input_text(outcome.turn),
        "status": status_of([outcome]),
        "calls": [
            {"status": pair.status, "recorded": _call_object(pair.recorded), "replayed": _call_object(pair.replayed)}
            for pair in outcome.comparison.pairs
        ],
        "recorded": dataclasses.asdict(outcome.recorded),
        "replayed": dataclasses.asdict(outcome.replayed),
        "notes": outcome.notes,
    } | ({"code": failure.code, "error": failure.message} if failure else {})


def _call_object(call: Call | None) -> dict[str, Any] | None:
    return {"name": call.name, "input": call.input, "step": call.step} if call else None


def _usage(outcomes: Sequence[Outcome]) -> dict[str, int]:
    return {name: sum(getattr(outcome, name) for outcome in outcomes) for name in ("input_tokens", "output_tokens")}


def _input_text(turn: Turn) -> str:
    parts: list[str] = []
    for message in turn.inputs:
        parts += text_of(message), *(f"({block['type']})" for block in message["content"] if block["type"] != "text")
    return "\n".join(filter(None, parts))


def print_turn(number: int, outcome: Outcome) -> None:
    given = one_line(_input_text(outcome.turn)) or "(no new input)"
    cut = "..." * (len(given) > _MAX_SHOWN_INPUT)
    print(encodable(f"Turn {number}: {given[:_MAX_SHOWN_INPUT]}{cut}"))
    # A model's text cannot reach the first column, which has the verdicts.
    table = Table(box=box.SQUARE, expand=True)
    table.add_column(width=max(map(len, _LABELS.values())))
    for title, side in (("Recorded", outcome.recorded), ("Replayed", outcome.replayed)):
        table.add_column(_cell(exact(_heading(title, side))), ratio=1, overflow="fold")
    for pair in outcome.comparison.pairs:
        label = Text(_LABELS[pair.status], style="" if pair.status == "same" else "bold red")
        table.add_row(label, _cell(_call_text(pair.recorded)), _cell(_call_text(pair.replayed)))
    answers = outcome.recorded.answer, outcome.replayed.answer
    table.add_row("answer", *(_cell("(none)" if answer is None else answer) for answer in answers))
    console = Console()
    # Rich's own printing exits with 1 on a closed pipe, which here means that the calls differ.
    with console.capture() as rendered:
        console.print(table)
    print(rendered.get(), end="")
    for note in _notes(outcome):
        print(encodable(one_line(note)))
    print(flush=True)


def _cell(text: str) -> Text:
    """A `Text` is never read as markup."""
    return Text(encodable(readable(text)))


def _heading(title: str, side: Side) -> str:
    who = ", ".join(filter(None, (side.agent and f"{side.agent}@{side.agent_version}", side.model)))
    return f"{title}: {who}" if who else title


def _call_text(call: Call | None) -> str:
    return exact(f"{call.name} {json.dumps(call.input, ensure_ascii=False)}") if call else ""


def _notes(outcome: Outcome) -> list[str]:
    notes = [f"Note: {note}" for note in outcome.notes]
    if outcome.failure:
        notes.append(f"The replay of this turn failed: {outcome.failure.message}")
    elif any(pair.status == "not_in_record" for pair in outcome.comparison.pairs):
        notes.append("The turn ended at a call that the record has no result for.")
    return notes


def print_summary(record: Record, outcomes: Sequence[Outcome]) -> None:
    statuses, turns = [status_of([outcome]) for outcome in outcomes], counted(len(outcomes), "turn")
    if record.left_out:
        print(f"Left out {counted(record.left_out, 'turn')}: edited, regenerated, excluded or still running.")
    if failed := statuses.count("failed"):
        print(f"The replay failed in {failed} of {turns}.")
    if different := statuses.count("different"):
        print(f"The calls differ in {different} of {turns}.")
    elif not failed:
        print(f"The calls are the same in {turns}.")
    print("The replay used {input_tokens} input and {output_tokens} output tokens.".format_map(_usage(outcomes)))
