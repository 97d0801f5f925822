"""One version of an agent's definition."""

from dataclasses import dataclass, field

from agentkernel_protocol.base import Json
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.errors import KernelError


@dataclass(slots=True, eq=False)
class AgentDefinition:
    name: str
    version: int
    created_ms: int
    description: str
    fields: Json
    """The other fields that `agent.put` was given. `provider` is an override, as a session's is."""
    handoff_tools: dict[str, Tool] = field(default_factory=dict)
    """The built-in tools that name this agent's hand-offs. Replaced when one of their descriptions changes."""

    @property
    def provider(self) -> Json:
        return self.fields.get("provider") or {}

    @property
    def handoffs(self) -> list[str]:
        return self.fields.get("handoffs") or []

    @property
    def limits(self) -> Json:
        return self.fields.get("limits") or {}

    @property
    def hooks(self) -> dict[str, str]:
        return self.fields.get("hooks") or {}

    def session_settings(self) -> Json:
        """Returns the values that replace a session's defaults, by the names of the session's settings."""
        given = self.fields | self.fields.get("context", {})
        return {name: given[name] for name in REPLACED_WHOLE if name in given}


CONTEXT_SETTINGS = ("thresholds", "pause_at", "pause_timeout_ms", "on_pause", "keep", "instructions")
REPLACED_WHOLE = ("system_prompt", "shared_tools", "toolsets", "retention_days", *CONTEXT_SETTINGS)
"""The settings that come from one layer. Limits, hooks and the provider are merged key by key."""


NO_AGENT_FOR_USERS = "This agent is not available."


def unknown_agent(name: str, version: int | None = None) -> KernelError:
    what = f"version {version} of the agent" if version else "agent"
    message = f"There is no {what} {name!r}; define it with agent.put, or choose from agent.list."
    return KernelError("not_found", message, for_users=NO_AGENT_FOR_USERS)
