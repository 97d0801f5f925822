"""Payloads of the command that follows what happens in all of a tenant's sessions."""

from typing import Literal

from agentkernel_protocol.base import Count, Positive, Result, Shape, StrictParams
from agentkernel_protocol.payloads.approvals import ApprovalStatus

FeedType = Literal[
    "run.completed", "run.cancelled", "run.failed", "run.paused", "approval.updated", "tool.call.detached"
]


class FeedQuery(StrictParams):
    cursor: str | None = None
    """The `next_cursor` of an earlier response, an item's `cursor`, or `now` to skip all items so far. If absent, the
    feed starts from the oldest item that is kept."""
    wait_ms: Count = 0
    """How long to wait if there is no item yet, capped at 60,000. If absent, the response comes at once."""
    limit: Positive = 1000
    """The maximum number of items, capped at 1,000. If absent, the limit is 1,000."""


class FeedItem(Shape):
    type: FeedType
    """The type of the session's event."""
    cursor: str
    """Store this once the item is handled, to continue after it."""
    time: str
    session_id: str | None
    """Null once the session has been deleted."""
    run_id: str | None
    """Null for a deferred approval that changed while the session had no run."""
    call_id: str | None = None
    """Present for a call or an approval."""
    approval_id: str | None = None
    """Present for an approval."""
    status: ApprovalStatus | None = None
    """Present for an approval: its status at that time."""


class FeedPage(Result):
    items: list[FeedItem]
    next_cursor: str
    has_more: bool
