"""A conversation is a list of entries. An entry is the user's message, or one agent's answer to it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from a2a.types import Message, Task
from a2a.utils.constants import INTERRUPTED_TASK_STATES

from agentkernel_cli.clients.a2a.outbound.remote_task import state_of

Phase = Literal["sending", "following", "ended", "answered", "undelivered", "unknown"]
OPEN_PHASES = ("sending", "following")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(eq=False)
class Entry:
    tenant: str
    conversation_id: str
    message: Message
    """The user's entry has the parts. An agent's entry has the ids under which those parts are sent to that agent."""
    phase: Phase = "ended"
    answers: int | None = None
    """The id of the user's entry. None in that entry itself."""
    continues: int | None = None
    """If the user's message is a reply, the id of the entry that asked the question."""
    agent_id: str = ""
    agent_name: str = ""
    replica: str = ""
    """The URL that has the task, or else the conversation. It chooses among a discovered agent's replicas."""
    task: Task = field(default_factory=Task)
    problem: str = ""
    created_at: str = field(default_factory=now)
    id: int = 0
    revision: int = 0

    @property
    def state(self) -> str:
        return state_of(self.task) if self.phase in ("following", "ended") else self.phase

    @property
    def is_open(self) -> bool:
        return self.phase in OPEN_PHASES

    @property
    def is_waiting(self) -> bool:
        return self.phase == "following" and self.task.status.state in INTERRUPTED_TASK_STATES

    @property
    def can_resend(self) -> bool:
        """After a failed reply, the question is open again instead."""
        return self.phase in ("undelivered", "unknown") and not self.task.id and self.continues is None
