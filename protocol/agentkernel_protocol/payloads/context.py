"""Payloads of the commands that decide what the model sees."""

from typing import Annotated, Literal

from pydantic import Field

from agentkernel_protocol.base import Count, Json, Params, Positive, Result, Shape, StrictParams
from agentkernel_protocol.frames import Usage
from agentkernel_protocol.messages import Message
from agentkernel_protocol.payloads.runs import IdempotencyKey, Priority

SeedKind = Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"]
TrimMode = Literal["none", "keep_recent_messages", "include_after", "checkpoint"]


class ContextStats(Shape):
    message_count: int
    """The number of messages in history, including hidden messages."""
    estimated_tokens: int
    """The estimated size of the view and the tool definitions."""
    window_tokens: int
    usage_percent: int


class Trim(Shape):
    mode: TrimMode
    keep_messages: int | None = None
    message_id: str | None = None
    trigger_max_context_messages: int | None = None
    retain_recent_turns: int | None = None
    applied_after_message_id: str | None = None
    """The message after which the `checkpoint` trim made its last cut."""


class ContextRules(Shape):
    exclude_ranges: list[list[str]]
    """The excluded ranges. Each range is a pair of its first and last message id."""
    results_only_ranges: list[list[str]]
    """The ranges that were excluded with `results_only`, in the same form."""
    trim: Trim
    compacted_through_message_id: str | None = None
    """The last message that the summary of a compaction or an eviction covers. Null if there is no compaction."""
    base_seed_ids: list[str]


class ActiveContext(Shape):
    context_id: str
    session_id: str
    mode: Literal["full", "sliding", "compacted"]
    rules: ContextRules
    created_at: str
    version: int
    """Increases with each edit of the rules or the seeds."""


class Seed(Shape):
    seed_id: str
    session_id: str
    kind: SeedKind
    content: str
    enabled: bool
    priority: int
    position: Literal["start", "end"]


class ContextEdit(Params):
    guard_fields = ("expected_version", "idempotency_key")

    expected_version: Count | None = None
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""


class TrimSet(ContextEdit):
    mode: TrimMode
    keep_messages: Positive | None = None
    """For `keep_recent_messages`: how many of the newest messages stay visible."""
    message_id: str | None = None
    """For `include_after`: the last message to hide."""
    trigger_max_context_messages: Positive | None = None
    """For `checkpoint`: a cut is made when a user turn begins with more than this many messages in the view."""
    retain_recent_turns: Positive | None = None
    """For `checkpoint`: how many user turns a cut keeps, including the new turn."""


class RangeEdit(ContextEdit):
    start_message_id: str
    end_message_id: str | None = None
    """The last message of the range. If absent, the range is only the start message."""
    results_only: bool = False
    """If true, applies only to tool output and media, which a short note replaces while they are excluded. If absent,
    applies to whole messages."""
    except_ranges: Annotated[list[Annotated[list[str], Field(min_length=2, max_length=2)]], Field(max_length=1000)] = (
        Field(default_factory=list)
    )
    """For `context.exclude` of whole messages: parts of the range that are shown instead, even if they were excluded.
    Each is a pair of its first and last message id. Tool output that `results_only` excluded stays excluded."""


class Compact(ContextEdit):
    summary: str
    through_message_id: str
    """The last message to hide. A tool call stays visible if its results do."""


class ContextEdited(Result):
    session_id: str
    active_context: ActiveContext


class SeedContent(ContextEdit):
    content: str
    kind: str = "system_memory"
    """The seed's kind. If absent or unknown, the kind is `system_memory`."""
    enabled: bool = True
    """If false, the seed is stored but the model does not see it. If absent, the seed is enabled."""
    priority: Priority = 0
    """The model sees seeds with a lower priority first. If absent, the priority is 0."""
    position: Literal["start", "end"] = "start"
    """`end` puts the seed after the messages, so that changing the seed keeps the provider's prompt cache valid. If
    absent, the seed follows the system prompt."""


class SeedAdd(SeedContent):
    idempotency_key: IdempotencyKey | None = None
    """Repeating this key in the session adds no second seed. If absent, every command adds a seed."""


class SeedSet(SeedContent):
    kind: SeedKind = "system_memory"
    """All seeds of this kind are replaced. If absent, the kind is `system_memory`."""
    seed_id: str | None = None
    """The id of the new seed. If absent, the kernel generates an id."""


class SeedStored(Result):
    session_id: str
    seed: Seed


class SeedDelete(ContextEdit):
    seed_id: str


class SeedDeleted(Result):
    session_id: str
    seed_id: str
    removed: Seed


class SeedClear(ContextEdit):
    kind: SeedKind | None = None
    """Deletes only seeds of this kind. If absent, deletes all seeds."""


class SeedsCleared(Result):
    session_id: str
    kind: SeedKind | None
    removed: list[Seed]


Percent = Annotated[int, Field(ge=0, le=100)]
Instructions = Annotated[str, Field(max_length=65_536)]


class Summarize(StrictParams):
    through_message_id: str | None = None
    """The last message to summarise. If absent, `keep` decides."""
    keep: Percent | None = None
    """The percentage of the context window, in the newest messages, to leave out of the summary. If absent, only what
    the model has not yet answered is left out."""
    instructions: Instructions | None = None
    """The system prompt for writing the summary. If absent, the session's `instructions` apply."""


class Summary(Result):
    session_id: str
    summary: str
    """It includes the session's earlier summary, if there is one."""
    through_message_id: str | None
    """Pass it to `context.compact`. Null, with an empty `summary`, if `keep` leaves nothing to summarise."""
    version: int
    """The version of the context that was summarised, for `expected_version`."""
    usage: Usage


class Configure(Params):
    guard_fields = ("on_pause",)

    thresholds: Annotated[list[Annotated[int, Field(ge=1, le=100)]], Field(max_length=100)] | None = None
    """The percentages of the context window at which `context.threshold.reached` is sent. Initially `[80]`. Unchanged
    if absent."""
    pause_at: Percent | None = None
    """A run pauses before a model call if this percentage of the context window is used. Initially 0, which turns
    pausing off. Unchanged if absent."""
    pause_timeout_ms: Positive | None = None
    """A paused run resumes automatically after this time. Initially 600000. Unchanged if absent."""
    on_pause: Literal["wait", "summarize"] | None = None
    """With `summarize`, the kernel summarises the older messages of a paused run, compacts, and resumes the run.
    Initially `wait`. Unchanged if absent."""
    keep: Percent | None = None
    """For `summarize`: the percentage of the context window, in the newest messages, to keep word for word. It must be
    below `pause_at`. Initially a third of `pause_at`. Unchanged if absent."""
    instructions: Instructions | None = None
    """The system prompt for writing summaries. Initially an empty string, which means the built-in prompt. Unchanged if
    absent."""


class ContextSettings(Shape):
    thresholds: list[int]
    pause_at: int
    pause_timeout_ms: int
    on_pause: Literal["wait", "summarize"]
    keep: int | None
    """Null means a third of `pause_at`."""
    instructions: str


class Configured(Result):
    session_id: str
    settings: ContextSettings


class Revert(StrictParams):
    version: Count
    """One of the 20 versions before the present one."""
    expected_version: Count | None = None
    """The edit fails with `conflict` unless the context has this version. If absent, the version is not checked."""


class PreviewQuery(Params):
    guard_fields = ("run_id", "step", "attempt")

    run_id: str | None = None
    """With `step`: shows what the model was sent in that step. The frame then needs no `session_id`. If absent, shows
    what the model would be sent now."""
    step: Positive | None = None
    """The step's number in `run.steps`. Required with `run_id`."""
    attempt: Positive | None = None
    """The attempt's number in `run.steps`. If absent, shows the step's last attempt."""
    request: bool = False
    """If true, the response includes the request body that the provider would get."""
    omit_media: bool = False
    """If true, media blocks are returned with empty `data`."""


class PreviewCounts(Shape):
    all_messages: int
    active_messages: int
    """The number of messages that the rules do not hide."""
    model_input_messages: int
    """The number of enabled seeds plus the number of messages that the model gets."""
    seeds: int


class TokenParts(Shape):
    system_prompt: int
    tools: int
    seeds: int
    messages: int


class Preview(Result):
    session_id: str
    active_context: ActiveContext
    stats: ContextStats
    counts: PreviewCounts
    tokens: TokenParts
    """A breakdown of `estimated_tokens`."""
    settings: ContextSettings
    messages: list[Message]
    seeds: list[Seed]
    preview: str
    """The view as human-readable text, with long lines shortened."""
    has_more: bool
    request: Json | None = None
    """The provider's request body, if the command set `request`. Only an operator sees the fields from `extra_body`."""
    exact: bool | None = None
    """Present for a past step: whether the rebuilt request has the checksum that was stored when it was sent."""
    run_options: Json | None = None
    """Present for a past step: its `tool_choice` and any `output_schema`, as `session.send` takes them."""
