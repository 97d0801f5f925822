"""One handler for each row of the command table."""

from agentkernel_server.commands.dispatch import HANDLERS, handle
from agentkernel_server.commands.handlers import (
    approvals,
    context,
    events,
    providers,
    runs,
    seeds,
    session_reads,
    session_writes,
    tool_calls,
    tools,
)

__all__ = [
    "HANDLERS",
    "approvals",
    "context",
    "events",
    "handle",
    "providers",
    "runs",
    "seeds",
    "session_reads",
    "session_writes",
    "tool_calls",
    "tools",
]
