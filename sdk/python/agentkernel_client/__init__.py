"""The Python SDK for AgentKernel. For code with no event loop, use `agentkernel_client.blocking`."""

from agentkernel_client._client import Client, Session, connect
from agentkernel_client._errors import KernelError
from agentkernel_client._events.event import Event
from agentkernel_client._events.feed import Feed
from agentkernel_client._hooks.definitions import Blocked, HookRequest
from agentkernel_client._runs.run import Result, Run
from agentkernel_client._tools.calls import ToolCall, ToolResult
from agentkernel_client._tools.definitions import Tool

__version__ = "0.2.0"
__all__ = [
    "Blocked",
    "Client",
    "Event",
    "Feed",
    "HookRequest",
    "KernelError",
    "Result",
    "Run",
    "Session",
    "Tool",
    "ToolCall",
    "ToolResult",
    "connect",
]
