"""Payloads of the commands that send messages at set times."""

from typing import Annotated

from pydantic import Field

from agentkernel_protocol.base import Account, AgentName, Code, Json, Positive, Result, Shape, StrictParams

ScheduleName = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]


class ScheduleChoice(StrictParams):
    name: ScheduleName


class SchedulePut(ScheduleChoice):
    """A whole schedule. If its timing is unchanged, it keeps its next time, so a repeat fires nothing again."""

    message: str
    session_id: str | int | None = None
    """The session in which the message is queued. Give this or `agent`."""
    agent: AgentName | None = None
    """Each message goes to a new session of this agent."""
    at: Annotated[str, Field(max_length=64)] | None = None
    """One time, in RFC 3339. A time in the past fires at once. Give this or `cron`."""
    cron: Annotated[str, Field(max_length=1024)] | None = None
    """A cron expression of five fields, or of six if the first is the second."""
    timezone: Annotated[str, Field(max_length=128)] | None = None
    """An IANA name such as `Europe/Paris`, for `cron`, or for an `at` that has no offset. If absent, `cron` is in
    UTC."""
    account: Account | None = None
    """Who pays, as in `session.send`. If absent, the session's account pays."""
    metadata: Json = Field(default_factory=dict)
    """The metadata of each run, and of each new session of `agent`."""
    expected_version: Annotated[str, Field(max_length=64)] | None = None
    """The command fails with `conflict` unless the schedule has this version, or this is an empty string and there is
    no such schedule. It also succeeds if the schedule already has this content. If absent, the version is not
    checked."""


class ScheduleError(Shape):
    code: Code
    error: str
    time: str


class Schedule(Shape):
    name: str
    version: str
    """Changes with the fields of `schedule.put`, and not when the schedule fires."""
    message: str
    session_id: str | None
    agent: str | None
    at: str | None
    cron: str | None
    timezone: str | None
    account: str | None
    metadata: Json
    next_at: str | None
    """Null once an `at` schedule has fired. It is in the past while a message is refused as retryable."""
    last_fired_at: str | None
    last_run_id: str | None
    last_session_id: str | None
    """Null if the last run has been deleted."""
    last_error: ScheduleError | None
    """Why the last message was refused, or why the last run failed."""


class ScheduleStored(Schedule, Result):
    pass


class ScheduleQuery(StrictParams):
    cursor: ScheduleName | None = None
    """The `next_cursor` of the previous page. If absent, the list starts from the first name."""
    limit: Positive = 1000
    """The maximum number of schedules, capped at 1,000. If absent, the limit is 1,000."""


class ScheduleList(Result):
    schedules: list[Schedule]
    """Sorted by name."""
    next_cursor: str | None
    """Null on the last page."""
    has_more: bool


class ScheduleDeleted(Result):
    name: str
    deleted: bool
    """False if there was no such schedule."""
