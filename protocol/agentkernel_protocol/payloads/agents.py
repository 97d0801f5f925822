"""Payloads of the commands that store and read agent definitions."""

from typing import Annotated

from pydantic import Field

from agentkernel_protocol.base import AgentName, Count, Json, Positive, Result, RetentionDays, Shape, StrictParams
from agentkernel_protocol.payloads.context import Configure
from agentkernel_protocol.payloads.hooks import Hooks
from agentkernel_protocol.payloads.providers import ProviderChoice
from agentkernel_protocol.payloads.runs import Limits
from agentkernel_protocol.payloads.sessions import Toolset


class AgentContext(Configure, StrictParams):
    """The fields of `context.configure`."""


class AgentPut(StrictParams):
    """A whole definition. A field that is absent is not part of the new version."""

    name: AgentName
    description: Annotated[str, Field(max_length=4096)] = ""
    """What the agent is for. The models of agents that may hand off to this one see it."""
    system_prompt: str | None = None
    """If absent, the tenant's default prompt applies."""
    provider: ProviderChoice | None = None
    """It may not hold a key, so name a profile that has one. If absent, the default provider is used."""
    shared_tools: list[str] | None = None
    """Names or globs of the shared tools to offer the model. If absent, all are offered."""
    toolsets: list[Toolset] | None = None
    """The built-in toolsets to offer the model. If absent, none is offered."""
    limits: Limits | None = None
    """The limits of runs whose session does not set them. If absent, the defaults apply."""
    context: AgentContext | None = None
    """Thresholds, pausing and summaries. If absent, the defaults apply."""
    handoffs: Annotated[list[AgentName], Field(max_length=64)] | None = None
    """The agents that the model may hand the session to, or start as child agents. If absent, there are none."""
    hooks: Hooks | None = None
    """If absent, no text is screened."""
    retention_days: RetentionDays | None = None
    """The agent's sessions are deleted this long after their last message. If 0 or absent, they are kept."""
    expected_version: Count | None = None
    """The command fails with `conflict` unless this is the newest version, or is 0 and there is no such agent. If
    absent, the version is not checked."""
    from_version: Positive | None = None
    """The earlier version that this definition restores. The provider settings that only an operator can see are then
    copied from that version. If absent, those of the newest version are kept."""
    dry_run: bool = False
    """If true, the definition is checked and compared with the newest version, but not stored. It cannot be combined
    with `expected_version`."""


class AgentStored(Result):
    name: str
    version: int
    """The newest version. After a dry run, it is 0 if there is no such agent."""
    created: bool
    """False if the newest version already had this content. After a dry run, true if a version would be created."""
    definition: Json | None = None
    """Only after a dry run: the fields as the kernel would store them, and as `agent.get` would show them."""


class AgentQuery(StrictParams):
    name: AgentName
    version: Positive | None = None
    """If absent, returns the newest version."""


class AgentSummary(Shape):
    name: str
    version: int
    description: str
    created_at: str
    """When this version was stored."""


class Agent(AgentSummary, Result):
    """Has only the fields that `agent.put` was given."""

    system_prompt: str | None = None
    provider: Json | None = None
    """Only an operator sees `extra_body`, `provider_tools` and the query of `base_url`."""
    shared_tools: list[str] | None = None
    toolsets: list[str] | None = None
    limits: Json | None = None
    context: Json | None = None
    handoffs: list[str] | None = None
    hooks: Json | None = None
    retention_days: float | None = None


class AgentListQuery(StrictParams):
    cursor: AgentName | None = None
    """The `next_cursor` of the previous page. If absent, the list starts from the first name."""
    limit: Positive = 1000
    """The maximum number of agents, capped at 1,000. If absent, the limit is 1,000."""


class AgentList(Result):
    agents: list[AgentSummary]
    """The newest version of each agent, sorted by name."""
    next_cursor: str | None
    """Null on the last page."""
    has_more: bool


class AgentDelete(StrictParams):
    name: AgentName


class AgentDeleted(Result):
    name: str
    deleted: bool
    """False if there was no such agent."""
