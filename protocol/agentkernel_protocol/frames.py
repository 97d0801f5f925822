"""The three kinds of frame, and the payloads that belong to no single command."""

from typing import Literal

from agentkernel_protocol.base import ClientRole, Code, Count, Json, Params, Result, Shape

PROTOCOL_VERSION = 1
MAX_SESSION_ID_LENGTH = 256


class CommandFrame(Params):
    command: str
    request_id: str | int | None = None
    """The response repeats this id. If absent, the response's `request_id` is empty."""
    session_id: str | int | None = None
    """Up to 256 characters, with no control characters. If absent or empty, the command has no session."""
    payload: Json | None = None
    """The command's fields. If absent, the payload is an empty object."""
    unless_deleted_since: Count | None = None
    """An `event_seq` of the session, or 0. If the session was deleted after that event, the command fails with
    `not_found`, even if the id is in use again. If absent, a command that writes creates the session again."""


class ResponseFrame(Shape):
    type: Literal["response"]
    request_id: str | int
    success: bool
    payload: Json


class EventFrame(Shape):
    type: Literal["event"]
    id: str
    event_type: str
    session_id: str
    run_id: str
    """Empty if the event belongs to no run."""
    trace_id: str
    timestamp: str
    """The time in RFC 3339 format, in UTC."""
    event_seq: int
    """The event's sequence number. It starts at 1 in each session, only increases, and is never reused. It is 0 in
    `hook.request`."""
    payload: Json


class Usage(Shape):
    input_tokens: int
    """Includes `cache_read_tokens` and `cache_creation_tokens`."""
    output_tokens: int
    """Includes `reasoning_tokens`."""
    cache_read_tokens: int
    cache_creation_tokens: int
    reasoning_tokens: int = 0
    """0 if the provider does not count them apart. Absent only in events that an earlier release stored."""
    estimated: bool = False
    """Whether any of the counts is the kernel's estimate. Absent only in events that an earlier release stored."""
    cost_usd: float | None = None
    """Null if the price of any of the tokens is unknown. Absent only in events that an earlier release stored."""


class Failure(Result):
    """The payload of a failed response, and of `run.failed`."""

    error: str
    """Says what went wrong and how to fix it."""
    code: Code
    source: str
    """The component that failed, such as `kernel`, `provider` or `storage`."""
    stage: str
    retryable: bool
    """Whether the same command may succeed later. If there is a `run_id`: whether `session.retry` may succeed."""
    run_id: str | None = None
    """Present only if a run had started."""
    usage: Usage | None = None
    """Present only if a run had started."""
    children_usage: Usage | None = None
    """The tokens that the run's child agents had used when the run ended. Absent if they had used none."""


class Hello(Shape):
    """The payload of the first frame, which is a response with the request id `hello`."""

    connection_id: str
    server_version: str
    commands: list[str]
    protocol_version: int
    limits: dict[str, int]
    """The kernel's settings whose names begin with `max_`."""
    tenant: str
    """Empty for an end user."""
    role: ClientRole


class NoParams(Params):
    """The command takes no payload."""
