"""Reads a recorded step's `output_schema` and `tool_choice`."""

from collections.abc import Sequence
from typing import Any

from agentkernel_cli.clients.replay.record import Record
from agentkernel_cli.clients.replay.turns import Turn


async def recorded_options(record: Record, turn: Turn, tools: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Returns options of `session.retry`, and a note for each that cannot be repeated."""
    if not record.first_step(turn):
        return {}, ["This turn's steps have no record, so it was replayed with the session's present settings."]
    past = await record.session.context_preview(run_id=turn.run_id, step=turn.step, omit_media=True)
    options: dict[str, Any] = past.get("run_options") or {}
    choice = options["tool_choice"]
    if (choice == "required" and not tools) or (isinstance(choice, dict) and choice["name"] not in tools):
        note = "The recorded run forced a tool that the replay does not offer, so the model could choose."
        return options | {"tool_choice": "auto"}, [note]
    return options, []
