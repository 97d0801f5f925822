"""Payloads of the commands that read a session's events."""

from typing import Literal

from pydantic import Field

from agentkernel_protocol.base import Count, Params, Positive, Result
from agentkernel_protocol.frames import EventFrame


class Pull(Params):
    since_seq: Count = 0
    """Only later events; absent: from the first."""
    limit: Positive | None = None
    """Absent: all that fit in a frame."""


class Pulled(Result):
    session_id: str
    since_seq: int
    current_seq: int
    count: int
    events: list[EventFrame]
    has_more: bool


class Subscribe(Params):
    session_ids: list[str | int] = Field(default_factory=list)
    """Taken together with the frame's session and the keys of `cursors`."""
    since_seq: Count = 0
    """Replays later events; 0 or absent: live events only."""
    mode: Literal["replace", "add"] = "replace"
    """Absent: the connection's other subscriptions end."""
    cursors: dict[str, Count] = Field(default_factory=dict)
    """A `since_seq` for each session; here 0 replays all."""
    observe: bool = False
    """True: this subscription never makes the connection an executor."""


class Subscribed(Result):
    session_id: str
    session_ids: list[str]
    subscribed: bool
    already_subscribed: bool
    mode: Literal["replace", "add"]
    replaced_session_ids: list[str]
    since_seq: int
    current_seq: int | dict[str, int]
    """A map if there are several sessions."""
    current_seq_by_session: dict[str, int]
    replayed: int | dict[str, int]
    """A map if there are several sessions."""
    replayed_by_session: dict[str, int]


class Unsubscribe(Params):
    session_ids: list[str | int] = Field(default_factory=list)
    """Taken together with the frame's session."""
    clear_all: bool = False
    """True: ends all of the connection's subscriptions. Absent: only those named."""


class Unsubscribed(Result):
    session_id: str
    session_ids: list[str]
    unsubscribed: bool
    was_subscribed: bool
    removed_session_ids: list[str]
    clear_all: bool
