"""Gives a session the agent that its handle names, without undoing a hand-off."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentkernel_client._transport.connection import Connection, Json

# A key that `provider.update` sets is bound to the origin in use, which may be the agent's.
_NEED_AGENT = ("session.send", "session.retry", "provider.update")


@dataclass(frozen=True, slots=True)
class AgentChoice:
    name: str
    version: int | None

    async def prepare(self, connection: Connection, session_id: str, command: str, payload: Mapping[str, Any]) -> Json:
        """Call this before each command. Returns the fields to add to the command's payload."""
        if command not in _NEED_AGENT or payload.get("agent") is not None or payload.get("agent_version") is not None:
            return {}
        # Not cached, because another process may change or delete the session at any time.
        info = await connection.request("session.info", {}, session_id)
        if self._is_chosen(info) or (command == "session.retry" and info["session"] is None):
            return {}
        fields = {"agent": self.name, "agent_version": self.version}
        # A send that is repeated under the caller's key must have the same fields, and would then name no agent.
        if command == "session.send" and not payload.get("idempotency_key"):
            return fields
        await connection.request("session.update", fields, session_id)
        return {}

    def _is_chosen(self, info: Json) -> bool:
        if "agent" not in info:
            return False  # An end user is not told. The kernel checks the name against the token's.
        if info["handed_off_from"]:
            return bool(info["handed_off_from"] == self.name)
        if self.version is None:
            return info["agent"] == self.name and not info["agent_pinned"]
        return bool(info["agent"] == self.name and info["agent_pinned"] and info["agent_version"] == self.version)
