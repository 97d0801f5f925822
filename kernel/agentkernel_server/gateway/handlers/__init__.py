"""One handler for each row of the command table."""

from agentkernel_server.gateway.handlers import (
    approvals,
    calls,
    context,
    lifecycle,
    providers,
    runs,
    seeds,
    sessions,
    streams,
    tools,
)
from agentkernel_server.gateway.handlers.table import HANDLERS, handle

__all__ = [
    "HANDLERS",
    "approvals",
    "calls",
    "context",
    "handle",
    "lifecycle",
    "providers",
    "runs",
    "seeds",
    "sessions",
    "streams",
    "tools",
]
