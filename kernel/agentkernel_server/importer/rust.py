"""Translates the Rust server's session folder into the form of AgentKernel's `session.json`."""

from typing import Any

from pydantic import Field

from agentkernel_protocol.base import Json, Params, Positive
from agentkernel_server.importer.jsonl import error_location
from agentkernel_server.importer.records import ContextRecord, RangeRecord, RulesRecord, SeedRecord, TrimRecord
from agentkernel_server.importer.split import CONTEXT, SEEDS, SessionRecords
from agentkernel_server.store.session_files.mirror import SUMMARY


class _Definition(Params):
    name: str
    description: str = ""
    input_schema: Any = None


class _Tool(Params):
    tool: _Definition
    registration: Json = Field(default_factory=dict)


class _Metadata(Params):
    provider_config: Json = Field(default_factory=dict)
    system_prompt: str | None = None
    tools: list[Any] = Field(default_factory=list)


class _Rules(Params):
    exclude_ranges: list[tuple[str, str]] = Field(default_factory=list)
    trim: TrimRecord = Field(default_factory=TrimRecord)
    # The Rust server wrote these before it had trim modes.
    include_after_message_id: str | None = None
    keep_recent_messages: Positive | None = None


class _Context(Params):
    context_id: str = ""
    rules: _Rules = Field(default_factory=_Rules)


def tool_payload(record: Any) -> Json:
    """Returns the `tool.register` payload for an item of `metadata.tools`."""
    item = _Tool.model_validate(record)
    tool = item.tool
    return item.registration | {"tool_name": tool.name, "description": tool.description, "schema": tool.input_schema}


def translate(records: SessionRecords, first_message_id: str) -> None:
    """Fills in `records.summary`. The tools are left untranslated: see `tool_payload`."""
    summary = records.summary
    with error_location(records.path / SUMMARY, "metadata"):
        metadata = _Metadata.model_validate(summary.metadata)
    provider = metadata.provider_config
    if not provider.get("temperature"):
        # In the Rust server, 0 means that no temperature is sent.
        provider.pop("temperature", None)
    summary.metadata = {name: value for name, value in summary.metadata.items() if name not in _Metadata.model_fields}
    summary.settings = {"system_prompt": metadata.system_prompt, "provider": provider}
    summary.tools = metadata.tools
    summary.seeds = []
    for location, record in records.of(SEEDS):
        with error_location(location):
            summary.seeds.append(SeedRecord.model_validate(record))
    for location, record in records.of(CONTEXT):
        with error_location(location):
            context = _Context.model_validate(record)
        summary.context = ContextRecord(context_id=context.context_id, rules=_rules(context.rules, first_message_id))


def _rules(stored: _Rules, first_message_id: str) -> RulesRecord:
    trim, ranges, after = stored.trim, stored.exclude_ranges, stored.include_after_message_id
    if stored.keep_recent_messages:
        trim = TrimRecord(mode="keep_recent_messages", keep_messages=stored.keep_recent_messages)
        ranges = [*ranges, (first_message_id, after)] if after else ranges
    elif after:
        trim = TrimRecord(mode="include_after", message_id=after)
    return RulesRecord(trim=trim, excluded=[RangeRecord(start_id=start, end_id=end) for start, end in ranges])
