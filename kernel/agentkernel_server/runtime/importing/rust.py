"""The Rust server's session folder, put in the terms of our `session.json`."""

from pathlib import Path

from pydantic import Field

from agentkernel_protocol.base import Json, Params, Positive
from agentkernel_server.runtime.importing.reading import Lines, blaming, read_object
from agentkernel_server.runtime.importing.shapes import (
    ContextRecord,
    RangeRecord,
    RulesRecord,
    SeedRecord,
    Summary,
    TrimRecord,
)
from agentkernel_server.store.files import SUMMARY

CONTEXT, SEEDS = "context_state.json", "seeds.jsonl"


class _Definition(Params):
    name: str
    description: str = ""
    input_schema: Json | None = None


class _Tool(Params):
    tool: _Definition
    registration: Json = Field(default_factory=dict)

    def stored(self) -> Json:
        tool = self.tool
        return self.registration | {
            "tool_name": tool.name,
            "description": tool.description,
            "schema": tool.input_schema,
        }


class _Metadata(Params):
    provider_config: Json = Field(default_factory=dict)
    system_prompt: str | None = None
    tools: list[_Tool] = Field(default_factory=list)


class _Rules(Params):
    exclude_ranges: list[tuple[str, str]] = Field(default_factory=list)
    trim: TrimRecord = Field(default_factory=TrimRecord)
    # What it wrote before it had trim modes.
    include_after_message_id: str | None = None
    keep_recent_messages: Positive | None = None


class _Context(Params):
    context_id: str = ""
    rules: _Rules = Field(default_factory=_Rules)


def translate(summary: Summary, folder: Path, seeds: Lines, first_message_id: str) -> None:
    with blaming(folder / SUMMARY, "metadata"):
        metadata = _Metadata.model_validate(summary.metadata)
    provider = metadata.provider_config
    if not provider.get("temperature"):
        # There, 0 means that none is sent.
        provider.pop("temperature", None)
    summary.metadata = {name: value for name, value in summary.metadata.items() if name not in _Metadata.model_fields}
    summary.settings = {"system_prompt": metadata.system_prompt, "provider": provider}
    summary.tools = [tool.stored() for tool in metadata.tools]
    summary.seeds = []
    for place, record in seeds:
        with blaming(place):
            summary.seeds.append(SeedRecord.model_validate(record))
    if (folder / CONTEXT).exists():
        with blaming(folder / CONTEXT):
            context = _Context.model_validate(read_object(folder / CONTEXT))
        summary.context = ContextRecord(context_id=context.context_id, rules=_rules(context.rules, first_message_id))


def _rules(given: _Rules, first_message_id: str) -> RulesRecord:
    trim, ranges, after = given.trim, given.exclude_ranges, given.include_after_message_id
    if given.keep_recent_messages:
        trim = TrimRecord(mode="keep_recent_messages", keep_messages=given.keep_recent_messages)
        ranges = [*ranges, (first_message_id, after)] if after else ranges
    elif after:
        trim = TrimRecord(mode="include_after", message_id=after)
    return RulesRecord(trim=trim, excluded=[RangeRecord(start_id=start, end_id=end) for start, end in ranges])
