"""A session's running totals. They are stored in its row, in the column `figures`."""

from dataclasses import dataclass, field

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_events import AgentStatus
from agentkernel_server.model.messages import Message
from agentkernel_server.model.stored import Stored
from agentkernel_server.model.usage import Usage

SUMMARY_LENGTH = 120


@dataclass(slots=True)
class SessionStats(Stored):
    usage: Json = field(default_factory=dict)
    open_requests: dict[str, Json] = field(default_factory=dict)
    """By model call, the request that may have reached a provider and has no usage record yet."""
    reservations: list[str] = field(default_factory=list)
    """The model calls that may have a row in the table `reservations`."""
    estimated_tokens: int = 0
    anchor: list[int] | None = None
    """The input tokens that the provider reported for the last model call, and the kernel's estimate of them."""
    anchor_source: str = ""
    """The model that counted `anchor`. Models count tokens differently."""
    fired: list[int] = field(default_factory=list)
    """The thresholds that have been announced and that the view is still above."""
    tails_removed_through: int = 0
    """The position of the last reply whose copy of the `end` seeds is no longer sent, because one was removed."""
    offers_result_read: bool = False
    last_message_id: str = ""
    summary: str = ""
    """The start of the last message that has text, for `session.list`."""
    agents: dict[str, AgentStatus] = field(default_factory=dict)
    """The status of each child agent, as last announced."""

    @property
    def total_usage(self) -> Usage:
        return Usage.restore(self.usage)

    def note_message(self, message: Message) -> None:
        self.last_message_id = message.message_id
        if not message.result_ids and (text := message.text):
            self.summary = text[:SUMMARY_LENGTH]
