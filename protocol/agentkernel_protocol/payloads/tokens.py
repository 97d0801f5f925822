"""Payloads of the command that issues a token for an end user."""

from typing import Annotated, Literal

from pydantic import Field

from agentkernel_protocol.base import Account, AgentName, Json, Result, StrictParams


class TokenIssue(StrictParams):
    session_id: str | int | None = None
    """The one session that the token may use. Give this or `session_prefix`."""
    session_prefix: str | None = None
    """The token may use the sessions whose ids start with this. It must end in `/` or `:`."""
    agent: AgentName
    """The agent of the sessions that the token creates."""
    account: Annotated[Account, Field(min_length=1)]
    """Who pays for the token's runs. The token cannot use a session of another account."""
    metadata: Json = Field(default_factory=dict)
    """The metadata of the token's runs, up to 64 KiB. The user never sees it. Empty if absent."""
    ttl_seconds: Annotated[float, Field(gt=0, le=86_400, strict=True)] = 3600
    """How long the token lasts, up to a day. If absent, an hour."""
    show: list[Literal["tools", "thinking"]] = Field(default_factory=list)
    """Lets the user also see tools' input and output, or the model's thinking. If absent, neither."""
    can_approve: bool = False
    """If true, the user may decide the approvals of the token's sessions."""


class TokenIssued(Result):
    token: str
    expires_at: str
