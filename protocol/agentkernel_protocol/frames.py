"""The three frames, and the payloads that belong to no single command."""

from typing import Literal

from agentkernel_protocol.base import Code, Json, Params, Result, Role, Shape

PROTOCOL_VERSION = 1
MAX_SESSION_ID_LENGTH = 256


class CommandFrame(Params):
    command: str
    request_id: str | int | None = None
    """Echoed in the response; absent: the response has an empty one."""
    session_id: str | int | None = None
    """Up to 256 characters, none of them a control character; absent or empty: no session."""
    payload: Json | None = None
    """Absent: an empty object."""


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
    """RFC 3339, UTC."""
    event_seq: int
    """Counts from 1 in each session, only rises, and is never reused."""
    payload: Json


class Usage(Shape):
    input_tokens: int
    """Includes both cache figures."""
    output_tokens: int
    cache_read_tokens: int
    cache_creation_tokens: int


class Failure(Result):
    """The payload of a failed response, and of `run.failed`."""

    error: str
    """A sentence that names the cause and the mend."""
    code: Code
    source: str
    """Where the fault is, such as `kernel`, `provider` or `storage`."""
    stage: str
    retryable: bool
    """Whether the same command may succeed later; with a `run_id`, whether `session.retry` may."""
    run_id: str | None = None
    """Absent unless a run had begun."""
    usage: Usage | None = None
    """Absent unless a run had begun."""
    children_usage: Usage | None = None
    """What its child agents had used by its end; absent if they had used nothing."""


class Hello(Shape):
    """The payload of the first frame, a response with the request id `hello`."""

    connection_id: str
    server_version: str
    commands: list[str]
    protocol_version: int
    limits: dict[str, int]
    """The kernel's `max_` settings."""
    tenant: str
    role: Role


class NoParams(Params):
    """The command takes no payload."""
