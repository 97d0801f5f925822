"""The payload of each event, and the table of all events."""

from typing import Any, Literal

from agentkernel_protocol.base import Json, Shape
from agentkernel_protocol.frames import Failure, Usage
from agentkernel_protocol.messages import Citation
from agentkernel_protocol.payloads.approvals import Approval
from agentkernel_protocol.payloads.context import ActiveContext, Seed, SeedKind
from agentkernel_protocol.payloads.hooks import HookRequest
from agentkernel_protocol.payloads.sessions import Session
from agentkernel_protocol.payloads.tools import CallCode


class RunQueued(Shape):
    position: int
    """The run's position in the queue, starting at 1."""


class RunStarted(Shape):
    provider: str
    model: str
    account: str | None = None
    """Absent if the run has no account."""
    agent: str | None = None
    """Absent if the run has no agent."""
    agent_version: int | None = None


class RunPaused(Shape):
    reason: Literal["context_threshold", "context_overflow"]


class RunResumed(Shape):
    reason: Literal["requested", "timeout", "restart"]


class RunRetrying(Shape):
    source: str
    stage: str
    """`output_schema` if the model is asked to repair its answer. The rejected answer's `model.step` follows.
    `thinking` if streamed text turned out to be thinking, or the reverse. The same reply is then sent again, corrected,
    and the model is not called again."""
    attempt: int
    next_attempt: int
    max_retries: int
    max_attempts: int
    delay_ms: int
    error: str
    retryable: bool
    model: str
    """The model of the next attempt."""


class RunWarning(Shape):
    code: Literal["parameter_changed", "media_refused", "thinking_dropped", "no_answer", "summary_failed"]
    message: str
    """The same text as in the run's `warnings`."""
    model: str
    parameter: str | None = None
    """For `parameter_changed`: the setting or option that was changed or left out, such as `temperature`."""
    message_id: str | None = None
    """For `media_refused`: the message that holds the media."""


class RunCompleted(Shape):
    status: Literal["completed"]
    input_tokens: int
    output_tokens: int
    total_tokens: int
    tool_calls_made: int
    duration_ms: int
    usage: Usage
    children_usage: Usage | None = None
    """The tokens that the run's child agents had used when the run ended. Absent if they had used none."""


class RunCancelled(Shape):
    reason: str
    partial_content: str
    preserved: bool
    duration_ms: int
    usage: Usage
    children_usage: Usage | None = None
    """The tokens that the run's child agents had used when the run ended. Absent if they had used none."""


class MessageAdded(Shape):
    message_id: str
    role: Literal["user", "assistant"]
    content: str
    image_count: int
    audio_count: int
    session_id: str | None = None
    """Present only for an inserted message."""
    automatic: bool | None = None
    """True if a schedule or the decision of an approval wrote the message. Absent otherwise."""


class ModelDelta(Shape):
    delta: str
    event_type: Literal["text", "thinking"]


class ModelStep(Shape):
    step: int
    message_id: str
    provider: str
    model: str
    stop_reason: str
    usage: Usage
    first_token_ms: int
    duration_ms: int
    rejected: bool | None = None
    """True if the answer does not match `output_schema`. Discard the step's deltas in that case. Absent otherwise."""
    citations: list[Citation] | None = None
    """The sources of the step's text, with offsets in that text. Absent if there are none."""
    refusal: str | None = None
    """Why the model or its provider declined to answer. Present only if `stop_reason` is `refusal`."""


class ModelCompleted(Shape):
    content: str
    citations: list[Citation] | None = None
    """The sources of `content`, with offsets in that text. Absent if there are none."""
    refusal: str | None = None
    """Why the model or its provider declined to answer. Absent if neither did."""


class ToolInputDelta(Shape):
    call_id: str
    tool_name: str
    delta: str


class ToolCallRequest(Shape):
    tool_name: str
    call_id: str
    input: Json
    timeout_ms: int
    """The tool's timeout. 0 means no limit."""
    attempt: int
    """Starts at 1, and increases with each request for this call, including a request that found no executor."""
    run_metadata: Json
    session_metadata: Json
    tool_session_id: str
    """The session that registered the tool: the event's session or, for a child agent, an ancestor. Empty for a shared
    tool."""
    ack: bool
    """If true, claim the call with `tool.call.ack` before you run it."""
    traceparent: str
    """The W3C trace context to use as the parent of the executor's spans."""
    external: bool | None = None
    """True if the tool is `external`. Absent otherwise."""


class ToolCallDetached(Shape):
    tool_name: str
    call_id: str
    input: Json
    timeout_ms: int
    """How long the call waits for its result. 0 means until the run ends."""
    run_metadata: Json
    session_metadata: Json
    external: bool | None = None
    """True if the tool is `external`. Absent otherwise."""


class ToolCallProgress(Shape):
    call_id: str
    tool_name: str
    progress: Any


class ToolCallResult(Shape):
    tool_name: str
    call_id: str
    result: str
    is_error: bool
    code: CallCode | None = None
    """Present if the kernel produced this result instead of an executor."""
    shortened: bool | None = None
    """True if the model gets only the start and the end of the result. Absent otherwise."""


class ToolCallCancelled(Shape):
    call_id: str


class ToolChainReport(Shape):
    original_message_count: int
    sanitized_message_count: int
    complete_tool_call_ids: list[str]
    dropped_incomplete_tool_call_ids: list[str]
    dropped_orphan_tool_result_ids: list[str]


class ToolChainDiagnosed(Shape):
    report: ToolChainReport
    """Each list in the report has only its last 50 ids."""


class ToolChanged(Shape):
    tool_name: str
    client_id: str
    session_id: str


class ContextUsage(Shape):
    estimated_tokens: int
    window_tokens: int
    usage_percent: int


class ThresholdReached(ContextUsage):
    threshold: int


class ContextOverflow(ContextUsage):
    error: str


class ContextUpdated(Shape):
    action: str
    context: ActiveContext


class SeedChanged(Shape):
    seed: Seed


class SeedRemoved(Shape):
    seed_id: str


class SeedsRemoved(Shape):
    kind: SeedKind | None
    removed_count: int


class AgentUpdated(Shape):
    agent_id: str
    """The child's session id."""
    status: Literal["queued", "running", "completed", "cancelled", "failed", "deleted"]


class MessageRedacted(Shape):
    message_id: str


class SessionChanged(Shape):
    session_id: str


class SessionCreated(SessionChanged):
    forked_from: str | None = None
    auto_created: bool | None = None
    """True if the session was created because a command used its id. False for a fork or an import."""


class SessionClosed(SessionChanged):
    reason: Literal["closed"] | None = None


class SessionArchived(SessionChanged):
    archived_at: str | None = None


class SessionDeleted(SessionChanged):
    permanent: bool | None = None


class SessionUpdated(SessionChanged):
    session: Session


EVENTS: dict[str, tuple[type[Shape], str]] = {
    "run.queued": (RunQueued, "A run was queued behind another run."),
    "run.started": (RunStarted, "A run started. If the run has input, its `message.added` follows."),
    "run.retrying": (RunRetrying, "A model call is being retried. Discard the deltas since the last `model.step`."),
    "run.warning": (RunWarning, "The model's request differs from what was asked for, so that the provider takes it."),
    "run.paused": (RunPaused, "A run paused, and is waiting for `run.resume`."),
    "run.resumed": (RunResumed, "A run resumed. Discard the deltas since the last `model.step`."),
    "run.completed": (RunCompleted, "A run ended with an answer."),
    "run.cancelled": (RunCancelled, "A run was cancelled."),
    "run.failed": (Failure, "A run failed."),
    "message.added": (MessageAdded, "User input or an inserted message entered history."),
    "message.redacted": (MessageRedacted, "A message's content was replaced with a note. Drop your copies of it."),
    "model.delta": (ModelDelta, "The model streamed a piece of text or thinking."),
    "model.step": (ModelStep, "A model call ended, and its message is stored."),
    "model.completed": (ModelCompleted, "The model gave its final answer."),
    "tool.input.delta": (ToolInputDelta, "The model streamed a piece of a tool call's arguments."),
    "tool.call.request": (ToolCallRequest, "Run this tool call now. Only the executor gets this event."),
    "tool.call.observed": (
        ToolCallRequest,
        "A copy of `tool.call.request` for other clients and replays. Do not run it.",
    ),
    "tool.call.detached": (ToolCallDetached, "A tool call has no executor, and waits for a result from any client."),
    "tool.call.progress": (ToolCallProgress, "An executor reported progress."),
    "tool.call.cancelled": (ToolCallCancelled, "The kernel no longer needs the result of a tool call."),
    "tool.call.result": (ToolCallResult, "A tool call has its result."),
    "tool_chain.diagnosed": (
        ToolChainDiagnosed,
        "Checks that tool calls and results pair up. Sent at a run's first step, and when the view needed repair.",
    ),
    "tool.registered": (ToolChanged, "A session's tool was registered, even if its definition did not change."),
    "tool.unregistered": (ToolChanged, "A session's tool was removed."),
    "context.threshold.reached": (ThresholdReached, "Usage of the context window crossed a threshold."),
    "context.overflow": (ContextOverflow, "The provider refused the view as too long."),
    "context.updated": (ContextUpdated, "The rules that hide messages changed."),
    "context.seed.added": (SeedChanged, "A seed was added."),
    "context.seed.updated": (SeedChanged, "A seed replaced all seeds of its kind."),
    "context.seed.deleted": (SeedRemoved, "A seed was deleted."),
    "context.seed.cleared": (SeedsRemoved, "Seeds were cleared."),
    "approval.updated": (Approval, "An approval was created or has a new status."),
    "agent.updated": (AgentUpdated, "A child agent of this session has a new status."),
    "hook.request": (
        HookRequest,
        "Screen this text, and send `hook.result`. One connection gets it. It is not stored, and its `event_seq` is 0.",
    ),
    "session.created": (SessionCreated, "The session was created. This is its first event."),
    "session.updated": (SessionUpdated, "`session.update` was applied."),
    "session.closed": (SessionClosed, "The session was closed."),
    "session.archived": (SessionArchived, "The session was archived."),
    "session.unarchived": (SessionChanged, "The session was unarchived."),
    "session.deleted": (
        SessionDeleted,
        "The session was erased. A replay from a cursor in the erased events begins with this event, whose "
        "`id` and `timestamp` are then not the original ones.",
    ),
}
