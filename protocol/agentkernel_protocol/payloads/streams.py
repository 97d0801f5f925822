"""Payloads of the commands that read a session's events."""

from typing import Literal

from pydantic import Field

from agentkernel_protocol.base import Count, Params, Positive, Result
from agentkernel_protocol.frames import EventFrame


class Pull(Params):
    since_seq: Count = 0
    """Returns only events after this sequence number. If absent, starts from the first event."""
    limit: Positive | None = None
    """The maximum number of events. If absent, returns as many as fit in a frame."""


class Pulled(Result):
    session_id: str
    since_seq: int
    current_seq: int
    count: int
    events: list[EventFrame]
    has_more: bool


class Subscribe(Params):
    session_ids: list[str | int] = Field(default_factory=list)
    """The sessions to subscribe to, in addition to the frame's `session_id` and the keys of `cursors`."""
    since_seq: Count = 0
    """Replays the events after this sequence number. If 0 or absent, only live events are sent."""
    mode: Literal["replace", "add"] = "replace"
    """`add` keeps the connection's other subscriptions. If absent or `replace`, they end."""
    cursors: dict[str, Count] = Field(default_factory=dict)
    """A `since_seq` for each session. Here, 0 replays all events."""
    observe: bool = False
    """If true, this subscription never causes the connection to be chosen as an executor."""


class Subscribed(Result):
    session_id: str
    session_ids: list[str]
    subscribed: bool
    already_subscribed: bool
    mode: Literal["replace", "add"]
    replaced_session_ids: list[str]
    since_seq: int
    current_seq: int | dict[str, int]
    """A number for one session, or a map by session id for several sessions."""
    current_seq_by_session: dict[str, int]
    replayed: int | dict[str, int]
    """A number for one session, or a map by session id for several sessions."""
    replayed_by_session: dict[str, int]


class Unsubscribe(Params):
    session_ids: list[str | int] = Field(default_factory=list)
    """The sessions to unsubscribe from, in addition to the frame's `session_id`."""
    clear_all: bool = False
    """If true, ends all of the connection's subscriptions. If absent, ends only the named subscriptions."""


class Unsubscribed(Result):
    session_id: str
    session_ids: list[str]
    unsubscribed: bool
    was_subscribed: bool
    removed_session_ids: list[str]
    clear_all: bool
