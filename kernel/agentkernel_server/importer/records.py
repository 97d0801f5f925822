"""The models that validate the files of a session folder."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictInt

from agentkernel_protocol.base import AgentChoice, Count, Dollars, Json, Params, Positive
from agentkernel_protocol.frames import MAX_SESSION_ID_LENGTH
from agentkernel_protocol.messages import Block
from agentkernel_protocol.payloads.approvals import ApprovalMode
from agentkernel_protocol.payloads.context import SeedContent, TrimMode

_MAX_TIMESTAMP_MS = 253_402_300_799_999


def _as_ms(raw: Any) -> int:
    try:
        time = datetime.fromisoformat(raw)
        ms = round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1e6) // 1000
    except (TypeError, ValueError):
        ms = -1
    if not 0 <= ms <= _MAX_TIMESTAMP_MS:
        raise ValueError("it should be a time such as 2026-05-18T08:30:00Z")
    return ms


def _normalize_block(raw: Any) -> Any:
    """The Rust server omits some fields of a content block, and allows any JSON value as a tool call's input."""
    if not isinstance(raw, dict):
        return raw
    block = {name: value for name, value in raw.items() if value is not None}
    if block.get("type") == "tool_result":
        return block | {"content": block.get("content", ""), "is_error": block.get("is_error", False)}
    if block.get("type") == "tool_use" and not isinstance(block.get("input"), dict):
        return block | {"input": {"value": block["input"]} if "input" in block else {}}
    return block


Time = Annotated[int, BeforeValidator(_as_ms)]
OptionalId = Annotated[str, Field(max_length=MAX_SESSION_ID_LENGTH, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
Id = Annotated[OptionalId, Field(min_length=1)]
# Far below the largest integer that clients can represent, so that numbering can continue.
Seq = Annotated[StrictInt, Field(ge=0, le=2**48)]


class MessageRecord(Params):
    message_id: Id
    run_id: OptionalId = ""
    role: Literal["user", "assistant", "system", "tool"]
    content: list[Annotated[Block, BeforeValidator(_normalize_block)]]
    created_at: Time
    metadata: Json = Field(default_factory=dict)
    replay: Json = Field(default_factory=dict)


class EventRecord(Params):
    id: Id
    event_type: Id
    session_id: str = ""
    run_id: OptionalId = ""
    trace_id: OptionalId = ""
    timestamp: Time
    event_seq: Seq = 0
    payload: Json = Field(default_factory=dict)
    lengths: list[Seq] = Field(default_factory=list)


class SeedRecord(SeedContent):
    seed_id: str


class TrimRecord(Params):
    mode: TrimMode = "none"
    keep_messages: Positive | None = None
    message_id: str | None = None
    trigger_max_context_messages: Positive | None = None
    retain_recent_turns: Positive | None = None
    applied_after_message_id: str | None = None


class RangeRecord(Params):
    start_id: str
    end_id: str


class CompactionRecord(Params):
    through_id: str
    floor_id: str = ""
    evicted: list[RangeRecord] = Field(default_factory=list)


class RulesRecord(Params):
    """Stored positions are ignored and computed again from the ids, since lines may have been added or removed."""

    trim: TrimRecord = Field(default_factory=TrimRecord)
    excluded: list[RangeRecord] = Field(default_factory=list)
    muted: list[RangeRecord] = Field(default_factory=list)
    compaction: CompactionRecord | None = None


class ContextRecord(Params):
    context_id: str = ""
    version: Count = 0
    rules: RulesRecord = Field(default_factory=RulesRecord)


class UsageRecord(Params):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_creation_tokens: Count = 0
    reasoning_tokens: Count = 0
    estimated: bool = False
    cost_usd: Dollars | None = None


class SettingsRecord(Params):
    """The settings that no command's payload model validates."""

    system_prompt: str | None = None
    provider: Json = Field(default_factory=dict)
    forked_from: str | None = None
    agent_name: AgentChoice = ""
    agent_version: Positive | None = None
    handed_off_from: AgentChoice | None = None
    explicit: list[str] = Field(default_factory=list)


class ParentLinkRecord(Params):
    parent_session_id: OptionalId = ""
    tools: list[str] | None = None
    ask_first: list[str] = Field(default_factory=list)


class GateRecord(Params):
    tool_name: str
    approval: ApprovalMode
    approval_when: Json | None = None


class Summary(Params):
    """`session.json`."""

    session_id: Id
    title: str = ""
    status: Literal["active", "paused", "closed", "archived"] = "active"
    created_at: Time
    updated_at: Time
    metadata: Json = Field(default_factory=dict)
    usage: UsageRecord = Field(default_factory=UsageRecord)
    settings: Json = Field(default_factory=dict)
    tools: list[Json] = Field(default_factory=list)
    gates: list[GateRecord] = Field(default_factory=list)
    ancestor_gates: list[GateRecord] | None = None
    """Only in an export of a child agent."""
    seeds: list[SeedRecord] = Field(default_factory=list)
    context: ContextRecord = Field(default_factory=ContextRecord)
