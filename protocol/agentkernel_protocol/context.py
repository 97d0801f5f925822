"""Payloads of the commands that decide what the model sees."""

from typing import Annotated, Literal

from pydantic import Field

from agentkernel_protocol.base import Count, Json, Params, Positive, Result, Shape
from agentkernel_protocol.messages import Message
from agentkernel_protocol.runs import IdempotencyKey, Priority

SeedKind = Literal["system_memory", "compaction_summary", "user_preference", "world_state", "agent_state", "pin"]
TrimMode = Literal["none", "keep_recent_messages", "include_after", "checkpoint"]


class ContextStats(Shape):
    message_count: int
    """All of history, hidden messages too."""
    estimated_tokens: int
    """The view with its tools."""
    window_tokens: int
    usage_percent: int


class Trim(Shape):
    mode: TrimMode
    keep_messages: int | None = None
    message_id: str | None = None
    trigger_max_context_messages: int | None = None
    retain_recent_turns: int | None = None
    applied_after_message_id: str | None = None
    """Where a checkpoint last cut."""


class ContextRules(Shape):
    exclude_ranges: list[list[str]]
    """Pairs of a first and a last message id."""
    results_only_ranges: list[list[str]]
    """Likewise, for `results_only`."""
    trim: Trim
    compacted_through_message_id: str | None = None
    """The last message that the summary of a compaction or an eviction describes; null if there is none."""
    base_seed_ids: list[str]


class ActiveContext(Shape):
    context_id: str
    session_id: str
    mode: Literal["full", "sliding", "compacted"]
    rules: ContextRules
    created_at: str
    version: int
    """Rises with each edit of the rules or the seeds."""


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
    """The edit is a `conflict` unless the context has this version; absent: no check."""


class TrimSet(ContextEdit):
    mode: TrimMode
    keep_messages: Positive | None = None
    """For `keep_recent_messages`."""
    message_id: str | None = None
    """For `include_after`."""
    trigger_max_context_messages: Positive | None = None
    """For `checkpoint`: cut when a user turn begins with more messages than this in view."""
    retain_recent_turns: Positive | None = None
    """For `checkpoint`: how many user turns a cut keeps, the new one included."""


class RangeEdit(ContextEdit):
    start_message_id: str
    end_message_id: str | None = None
    """Absent: only the start message."""
    results_only: bool = False
    """True: concerns only tool output and media, for which the model sees a short note. Absent: whole messages."""


class Compact(ContextEdit):
    summary: str
    through_message_id: str
    """The last message to hide. A call whose results would stay in view stays too."""


class ContextEdited(Result):
    session_id: str
    active_context: ActiveContext


class SeedContent(ContextEdit):
    content: str
    kind: str = "system_memory"
    """Absent or unknown: `system_memory`."""
    enabled: bool = True
    """False: the seed is kept, and the model is not shown it. Absent: true."""
    priority: Priority = 0
    """Seeds are shown by rising priority; absent: 0."""
    position: Literal["start", "end"] = "start"
    """`end`: after the messages, so that changing it keeps the provider's cache. Absent: after the system prompt."""


class SeedAdd(SeedContent):
    idempotency_key: IdempotencyKey | None = None
    """A repeat in this session adds nothing; absent: every command adds a seed."""


class SeedSet(SeedContent):
    kind: SeedKind = "system_memory"
    """The kind whose seeds are replaced; absent: `system_memory`."""
    seed_id: str | None = None
    """Absent: a new id."""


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
    """Absent: all seeds."""


class SeedsCleared(Result):
    session_id: str
    kind: SeedKind | None
    removed: list[Seed]


class Configure(Params):
    thresholds: Annotated[list[Annotated[int, Field(ge=1, le=100)]], Field(max_length=100)] | None = None
    """Percents of the window that fire `context.threshold.reached`; absent: unchanged, at first `[80]`."""
    pause_at: Annotated[int, Field(ge=0, le=100)] | None = None
    """The percent at which a run pauses before a model call; 0: off. Absent: unchanged, at first 0."""
    pause_timeout_ms: Positive | None = None
    """A paused run resumes by itself after this; absent: unchanged, at first 600000."""


class ContextSettings(Shape):
    thresholds: list[int]
    pause_at: int
    pause_timeout_ms: int


class Configured(Result):
    session_id: str
    settings: ContextSettings


class PreviewQuery(Params):
    request: bool = False
    """True: also give the body that the provider would get."""
    omit_media: bool = False
    """True: media blocks come with empty `data`."""


class PreviewCounts(Shape):
    all_messages: int
    active_messages: int
    """What the rules let through."""
    model_input_messages: int
    """The enabled seeds, and the messages that the model gets."""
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
    """`estimated_tokens`, by part."""
    settings: ContextSettings
    messages: list[Message]
    seeds: list[Seed]
    preview: str
    """The view as text for people, with long lines cut."""
    has_more: bool
    request: Json | None = None
    """Present if it was asked for. Only an operator sees `extra_body` in it."""
