"""What an end user's token allows."""

from dataclasses import dataclass

from agentkernel_protocol.base import Json


@dataclass(frozen=True, slots=True)
class User:
    token_id: str
    session_id: str
    """Empty if the token has a prefix."""
    session_prefix: str
    agent: str
    account: str
    metadata: Json
    shows_tools: bool
    shows_thinking: bool
    can_approve: bool

    def covers(self, session_id: str) -> bool:
        return session_id.startswith(self.session_prefix) if self.session_prefix else session_id == self.session_id

    def may_use_account(self, account: str) -> bool:
        """A session has no account if the backend has prepared it for the user."""
        return account in ("", self.account)
