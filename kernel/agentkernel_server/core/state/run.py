"""A run as it is stored. Everything that the loop needs after a crash is here."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict, cast

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.core.state.agent import AgentDefinition
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Speaker
from agentkernel_server.model.stored import NOT_IN_FORMAT_1, Stored
from agentkernel_server.model.usage import Usage
from agentkernel_server.util.timestamps import timestamp

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")


class InboxEntry(TypedDict):
    message_id: str
    role: Speaker
    content: list[Block]
    inserted: bool
    """True for `session.message.insert`, which does not make the model answer again."""
    metadata: NotRequired[Json]


class _UsageFields(TypedDict):
    usage: events.Usage
    children_usage: NotRequired[events.Usage | None]


@dataclass(slots=True)
class Run(Stored):
    run_id: str
    created_ms: int
    trace_id: str
    parent_span_id: str = ""
    trace_flags: str = "01"
    status: Literal["queued", "running", "completed", "cancelled", "failed"] = "queued"
    phase: Literal["ready", "model", "waiting", "paused"] = "ready"
    """`ready` is between steps. It is stored only when the kernel stops there."""
    place: int = 0
    """Queued runs start in ascending order of `place`."""
    started_ms: int = 0
    finished_ms: int = 0

    parent_run_id: str = ""
    """In a child agent: the run that gave it this work."""
    budget_run_id: str = ""
    """Once a child agent is spawned: the top run, whose limits all runs below it share."""
    budget_started_ms: int = 0

    retried: bool = False
    max_repeats: int = 10
    limits: Json = field(default_factory=dict)
    tool_choice: Literal["auto", "none", "required"] = "auto"
    forced_tool: str | None = None
    output_schema: Json | None = None
    priority: int = 0
    metadata: Json = field(default_factory=dict)

    inbox: list[InboxEntry] = field(default_factory=list)
    """Accepted messages that have not entered history yet: the run's input, steers, and inserts during a step."""
    step: int = 0
    """How many model calls have ended in a message."""
    interruptions: int = 0
    """How many crashes have cut off the model call of this step."""
    call_ids: list[str] = field(default_factory=list)
    """The calls of this step, in order."""
    repeats: dict[str, int] = field(default_factory=dict)
    """For each call of the last step, by a digest of name and input: how many steps in a row have made it."""
    repairs: int = 0
    pause_deadline_ms: int = 0
    pause_waived: bool = False
    """Whether the run was resumed while the context was still full."""
    refused_view: list[Any] | None = None
    """While paused on an overflow: a fingerprint of the view that the provider refused."""

    tool_calls_made: int = 0
    usage_by_model: dict[str, Json] = field(default_factory=dict)
    children_usage: events.Usage | None = None
    stop_reason: str | None = None
    content: str = ""
    output: Any = None
    failure: Json | None = None
    citations: list[events.Citation] = field(default_factory=list, metadata=NOT_IN_FORMAT_1)
    refusal: str = field(default="", metadata=NOT_IN_FORMAT_1)
    warnings: list[str] = field(default_factory=list, metadata=NOT_IN_FORMAT_1)

    account: str = field(default="", metadata=NOT_IN_FORMAT_1)
    has_own_account: bool = field(default=False, metadata=NOT_IN_FORMAT_1)
    """Whether its send named the account, which a retry then keeps."""
    own_max_cost_usd: float | None = field(default=None, metadata=NOT_IN_FORMAT_1)
    """The limit that its send gave. A retry keeps it, since a retry must not spend without any."""
    waits_for_budget: bool = field(default=False, metadata=NOT_IN_FORMAT_1)
    """In the phase `model`: whether the request waits for other requests' reservations."""
    kept_hooks: dict[str, list[str]] = field(default_factory=dict, metadata=NOT_IN_FORMAT_1)
    """By point, the hooks that run besides the session's: those from before a hand-off, or those of a parent's run."""
    agent: str | None = field(default=None, metadata=NOT_IN_FORMAT_1)
    agent_version: int | None = field(default=None, metadata=NOT_IN_FORMAT_1)
    shared_tools: list[str] | None = field(default=None, metadata=NOT_IN_FORMAT_1)
    provider_snapshot: str = field(default="", metadata=NOT_IN_FORMAT_1)
    """The run's own provider settings may hold a key, so they are stored as a snapshot that can be encrypted."""
    open_step: Json | None = field(default=None, metadata=NOT_IN_FORMAT_1)
    """During a model call: the fields that the records of all its attempts share."""
    attempts: int = field(default=0, metadata=NOT_IN_FORMAT_1)
    """How many attempts of this step have been recorded."""
    since_seq: int = field(default=0, metadata=NOT_IN_FORMAT_1)
    tools: list[Json] = field(default_factory=list, metadata=NOT_IN_FORMAT_1)
    """The run's own external tools, as `Tool.stored` gives them."""
    user_token_id: str = field(default="", metadata=NOT_IN_FORMAT_1)
    """Set if an end user started the run."""
    # These two are not stored. They are loaded by the references above.
    _definition: AgentDefinition | None = None
    _provider: Json | None = None

    @property
    def definition(self) -> AgentDefinition | None:
        return self._definition

    def use_agent(self, definition: AgentDefinition) -> None:
        self._definition, self.agent, self.agent_version = definition, definition.name, definition.version

    @property
    def provider(self) -> Json | None:
        return self._provider

    @provider.setter
    def provider(self, override: Json | None) -> None:
        self._provider = override

    def share_budget_of(self, other: "Run") -> None:
        self.budget_run_id, self.limits, self.account = other.budget_run_id, other.limits, other.account
        self.kept_hooks = other.kept_hooks
        self.budget_started_ms = other.budget_started_ms or other.started_ms

    def join_trace(self, traceparent: str | None) -> None:
        if traceparent and (match := _TRACEPARENT.fullmatch(traceparent.strip())):
            self.trace_id, self.parent_span_id, self.trace_flags = match.group(1, 2, 3)

    @property
    def finished(self) -> bool:
        return self.finished_ms > 0

    @property
    def usage(self) -> Usage:
        return sum((Usage.restore(each) for each in self.usage_by_model.values()), Usage())

    @property
    def duration_ms(self) -> int:
        """For a finished run."""
        return self.elapsed_ms(self.finished_ms)

    def elapsed_ms(self, now: int) -> int:
        return max((self.finished_ms or now) - self.started_ms, 0) if self.started_ms else 0

    def is_overdue(self, now: int) -> bool:
        return bool(self.limits) and (deadline := self.deadline_ms) is not None and now >= deadline

    @property
    def deadline_ms(self) -> int | None:
        limit: int | None = self.limits.get("max_duration_ms")
        return None if limit is None else (self.budget_started_ms or self.started_ms) + limit

    @property
    def wire_phase(self) -> str | None:
        if self.status != "running":
            return None
        if self.phase == "model" and self.waits_for_budget:
            return "budget"
        return "model" if self.phase == "ready" else self.phase

    def usage_fields(self) -> _UsageFields:
        usage: _UsageFields = {"usage": self.usage.wire()}
        if self.children_usage:
            usage["children_usage"] = self.children_usage
        return usage

    def set_failure(self, error: KernelError) -> events.Failure:
        self.failure = error.payload() | {"run_id": self.run_id, **self.usage_fields()}
        if self.warnings:
            self.failure["warnings"] = self.warnings
        return cast(events.Failure, self.failure)

    def report(self, session_id: str) -> Json:
        """Returns the response of `session.send`."""
        report = {
            "session_id": session_id,
            "run_id": self.run_id,
            "status": self.status,
            "content": self.content,
            "partial_preserved": self.status == "cancelled" and bool(self.content),
            **self.usage_fields(),
            "traces": self.step,
            "tool_calls_made": self.tool_calls_made,
            "stop_reason": self.stop_reason,
        }
        if self.output_schema is not None and self.status == "completed":
            report["output"] = self.output
        optional = {
            name: getattr(self, name)
            for name in ("retried", "citations", "refusal", "warnings", "agent", "agent_version")
        }
        return report | {name: value for name, value in optional.items() if value}

    def details(self, session_id: str, now: int) -> Json:
        """Returns the response of `run.get`."""
        details = self.report(session_id) | {
            "metadata": self.metadata,
            "account": self.account,
            "phase": self.wire_phase,
            "since_seq": self.since_seq,
            "agent": self.agent,
            "agent_version": self.agent_version,
            "usage_by_model": {model: Usage.restore(each).wire() for model, each in self.usage_by_model.items()},
            "created_at": timestamp(self.created_ms),
            "finished_at": timestamp(self.finished_ms) if self.finished else None,
            "duration_ms": self.elapsed_ms(now),
        }
        if self.failure:
            details |= {name: self.failure[name] for name in ("error", "code", "retryable")}
        return details

    def activity(self, session_id: str, now: int) -> Json:
        """Returns the run's entry in `runtime.sessions`."""
        return {
            "session_id": session_id,
            "run_id": self.run_id,
            "duration_ms": self.elapsed_ms(now),
            "status": "running",
            "phase": self.wire_phase,
        }


def new_trace_id() -> str:
    return os.urandom(16).hex()


def unknown_run(run_id: str) -> KernelError:
    problem = f"There is no run {run_id[:80]!r}, or its session has been deleted"
    return KernelError("not_found", f"{problem}; use a run_id from session.send or run.list.")
