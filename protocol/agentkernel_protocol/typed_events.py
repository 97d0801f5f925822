# Generated from the command table by `make generate`. Do not edit.
# ruff: noqa: E501, RUF100
# fmt: off
"""A type for each event's payload. `RUN_QUEUED({"position": 1})` makes an event, and mypy checks it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar, cast

P = TypeVar("P")
Event = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class EventType(Generic[P]):
    name: str

    def __call__(self, payload: P) -> Event:
        return self.name, cast("dict[str, Any]", payload)


class ActiveContext(TypedDict):
    context_id: str
    session_id: str
    mode: Literal["full", "sliding", "compacted"]
    rules: ContextRules
    created_at: str
    version: int


class AgentUpdated(TypedDict):
    agent_id: str
    status: Literal["queued", "running", "completed", "cancelled", "failed", "deleted"]


class Approval(TypedDict):
    approval_id: str
    session_id: str
    call_id: str
    status: Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled"]
    mode: Literal["deferred", "blocking"]
    tool_name: str
    input: dict[str, Any]
    requested_input: NotRequired[dict[str, Any] | None]
    run_metadata: dict[str, Any]
    reason: str
    decided_by: str
    created_at: str


class Citation(TypedDict):
    url: NotRequired[str | None]
    title: NotRequired[str | None]
    cited_text: NotRequired[str | None]
    file_id: NotRequired[str | None]
    start: NotRequired[int | None]
    end: NotRequired[int | None]


class ContextOverflow(TypedDict):
    estimated_tokens: int
    window_tokens: int
    usage_percent: int
    error: str


class ContextRules(TypedDict):
    exclude_ranges: list[list[str]]
    results_only_ranges: list[list[str]]
    trim: Trim
    compacted_through_message_id: NotRequired[str | None]
    base_seed_ids: list[str]


class ContextUpdated(TypedDict):
    action: str
    context: ActiveContext


class Failure(TypedDict):
    warnings: NotRequired[list[str] | None]
    error: str
    code: Literal["parse_error", "unknown_command", "invalid_request", "not_found", "conflict", "session_busy", "forbidden", "limit_exceeded", "overloaded", "storage_error", "internal", "provider_not_configured", "provider_auth", "provider_quota", "provider_error", "context_overflow", "tool_loop", "budget_exceeded", "output_invalid", "interrupted", "blocked", "hook_unavailable"]
    source: str
    stage: str
    retryable: bool
    run_id: NotRequired[str | None]
    usage: NotRequired[Usage | None]
    children_usage: NotRequired[Usage | None]


class HookRequest(TypedDict):
    hook_id: str
    name: str
    point: Literal["input", "tool_result", "output"]
    text: str
    tool_name: NotRequired[str | None]
    run_metadata: dict[str, Any]
    session_metadata: dict[str, Any]
    timeout_ms: int


class MessageAdded(TypedDict):
    message_id: str
    role: Literal["user", "assistant"]
    content: str
    image_count: int
    audio_count: int
    session_id: NotRequired[str | None]
    automatic: NotRequired[bool | None]


class MessageRedacted(TypedDict):
    message_id: str


class ModelCompleted(TypedDict):
    content: str
    citations: NotRequired[list[Citation] | None]
    refusal: NotRequired[str | None]


class ModelDelta(TypedDict):
    delta: str
    event_type: Literal["text", "thinking"]


class ModelStep(TypedDict):
    step: int
    message_id: str
    provider: str
    model: str
    stop_reason: str
    usage: Usage
    first_token_ms: int
    duration_ms: int
    rejected: NotRequired[bool | None]
    citations: NotRequired[list[Citation] | None]
    refusal: NotRequired[str | None]


class RunCancelled(TypedDict):
    reason: str
    partial_content: str
    preserved: bool
    duration_ms: int
    usage: Usage
    children_usage: NotRequired[Usage | None]


class RunCompleted(TypedDict):
    status: Literal["completed"]
    input_tokens: int
    output_tokens: int
    total_tokens: int
    tool_calls_made: int
    duration_ms: int
    usage: Usage
    children_usage: NotRequired[Usage | None]


class RunPaused(TypedDict):
    reason: Literal["context_threshold", "context_overflow"]


class RunQueued(TypedDict):
    position: int


class RunResumed(TypedDict):
    reason: Literal["requested", "timeout", "restart"]


class RunRetrying(TypedDict):
    source: str
    stage: str
    attempt: int
    next_attempt: int
    max_retries: int
    max_attempts: int
    delay_ms: int
    error: str
    retryable: bool
    model: str


class RunStarted(TypedDict):
    provider: str
    model: str
    account: NotRequired[str | None]
    agent: NotRequired[str | None]
    agent_version: NotRequired[int | None]


class RunWarning(TypedDict):
    code: Literal["parameter_changed", "media_refused", "thinking_dropped", "no_answer", "summary_failed"]
    message: str
    model: str
    parameter: NotRequired[str | None]
    message_id: NotRequired[str | None]


class Seed(TypedDict):
    seed_id: str
    session_id: str
    kind: Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"]
    content: str
    enabled: bool
    priority: int
    position: Literal["start", "end"]


class SeedChanged(TypedDict):
    seed: Seed


class SeedRemoved(TypedDict):
    seed_id: str


class SeedsRemoved(TypedDict):
    kind: Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"] | None
    removed_count: int


class Session(TypedDict):
    session_id: str
    type: Literal["chat"]
    title: str
    status: Literal["active", "closed", "archived"]
    created_at: str
    updated_at: str
    session_type: Literal["chat"]
    active_context_id: str
    metadata: dict[str, Any]
    agent: NotRequired[str | None]


class SessionArchived(TypedDict):
    session_id: str
    archived_at: NotRequired[str | None]


class SessionChanged(TypedDict):
    session_id: str


class SessionClosed(TypedDict):
    session_id: str
    reason: NotRequired[Literal["closed"] | None]


class SessionCreated(TypedDict):
    session_id: str
    forked_from: NotRequired[str | None]
    auto_created: NotRequired[bool | None]


class SessionDeleted(TypedDict):
    session_id: str
    permanent: NotRequired[bool | None]


class SessionUpdated(TypedDict):
    session_id: str
    session: Session


class ThresholdReached(TypedDict):
    estimated_tokens: int
    window_tokens: int
    usage_percent: int
    threshold: int


class ToolCallCancelled(TypedDict):
    call_id: str


class ToolCallDetached(TypedDict):
    tool_name: str
    call_id: str
    input: dict[str, Any]
    timeout_ms: int
    run_metadata: dict[str, Any]
    session_metadata: dict[str, Any]
    external: NotRequired[bool | None]


class ToolCallProgress(TypedDict):
    call_id: str
    tool_name: str
    progress: Any


class ToolCallRequest(TypedDict):
    tool_name: str
    call_id: str
    input: dict[str, Any]
    timeout_ms: int
    attempt: int
    run_metadata: dict[str, Any]
    session_metadata: dict[str, Any]
    tool_session_id: str
    ack: bool
    traceparent: str
    external: NotRequired[bool | None]


class ToolCallResult(TypedDict):
    tool_name: str
    call_id: str
    result: str
    is_error: bool
    code: NotRequired[Literal["outcome_unknown", "not_run"] | None]
    shortened: NotRequired[bool | None]


class ToolChainDiagnosed(TypedDict):
    report: ToolChainReport


class ToolChainReport(TypedDict):
    original_message_count: int
    sanitized_message_count: int
    complete_tool_call_ids: list[str]
    dropped_incomplete_tool_call_ids: list[str]
    dropped_orphan_tool_result_ids: list[str]


class ToolChanged(TypedDict):
    tool_name: str
    client_id: str
    session_id: str


class ToolInputDelta(TypedDict):
    call_id: str
    tool_name: str
    delta: str


class Trim(TypedDict):
    mode: Literal["none", "keep_recent_messages", "include_after", "checkpoint"]
    keep_messages: NotRequired[int | None]
    message_id: NotRequired[str | None]
    trigger_max_context_messages: NotRequired[int | None]
    retain_recent_turns: NotRequired[int | None]
    applied_after_message_id: NotRequired[str | None]


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_creation_tokens: int
    reasoning_tokens: NotRequired[int]
    estimated: NotRequired[bool]
    cost_usd: NotRequired[float | None]


AgentStatus = Literal["queued", "running", "completed", "cancelled", "failed", "deleted"]

RUN_QUEUED = EventType[RunQueued]("run.queued")
RUN_STARTED = EventType[RunStarted]("run.started")
RUN_RETRYING = EventType[RunRetrying]("run.retrying")
RUN_WARNING = EventType[RunWarning]("run.warning")
RUN_PAUSED = EventType[RunPaused]("run.paused")
RUN_RESUMED = EventType[RunResumed]("run.resumed")
RUN_COMPLETED = EventType[RunCompleted]("run.completed")
RUN_CANCELLED = EventType[RunCancelled]("run.cancelled")
RUN_FAILED = EventType[Failure]("run.failed")
MESSAGE_ADDED = EventType[MessageAdded]("message.added")
MESSAGE_REDACTED = EventType[MessageRedacted]("message.redacted")
MODEL_DELTA = EventType[ModelDelta]("model.delta")
MODEL_STEP = EventType[ModelStep]("model.step")
MODEL_COMPLETED = EventType[ModelCompleted]("model.completed")
TOOL_INPUT_DELTA = EventType[ToolInputDelta]("tool.input.delta")
TOOL_CALL_REQUEST = EventType[ToolCallRequest]("tool.call.request")
TOOL_CALL_OBSERVED = EventType[ToolCallRequest]("tool.call.observed")
TOOL_CALL_DETACHED = EventType[ToolCallDetached]("tool.call.detached")
TOOL_CALL_PROGRESS = EventType[ToolCallProgress]("tool.call.progress")
TOOL_CALL_CANCELLED = EventType[ToolCallCancelled]("tool.call.cancelled")
TOOL_CALL_RESULT = EventType[ToolCallResult]("tool.call.result")
TOOL_CHAIN_DIAGNOSED = EventType[ToolChainDiagnosed]("tool_chain.diagnosed")
TOOL_REGISTERED = EventType[ToolChanged]("tool.registered")
TOOL_UNREGISTERED = EventType[ToolChanged]("tool.unregistered")
CONTEXT_THRESHOLD_REACHED = EventType[ThresholdReached]("context.threshold.reached")
CONTEXT_OVERFLOW = EventType[ContextOverflow]("context.overflow")
CONTEXT_UPDATED = EventType[ContextUpdated]("context.updated")
CONTEXT_SEED_ADDED = EventType[SeedChanged]("context.seed.added")
CONTEXT_SEED_UPDATED = EventType[SeedChanged]("context.seed.updated")
CONTEXT_SEED_DELETED = EventType[SeedRemoved]("context.seed.deleted")
CONTEXT_SEED_CLEARED = EventType[SeedsRemoved]("context.seed.cleared")
APPROVAL_UPDATED = EventType[Approval]("approval.updated")
AGENT_UPDATED = EventType[AgentUpdated]("agent.updated")
HOOK_REQUEST = EventType[HookRequest]("hook.request")
SESSION_CREATED = EventType[SessionCreated]("session.created")
SESSION_UPDATED = EventType[SessionUpdated]("session.updated")
SESSION_CLOSED = EventType[SessionClosed]("session.closed")
SESSION_ARCHIVED = EventType[SessionArchived]("session.archived")
SESSION_UNARCHIVED = EventType[SessionChanged]("session.unarchived")
SESSION_DELETED = EventType[SessionDeleted]("session.deleted")
