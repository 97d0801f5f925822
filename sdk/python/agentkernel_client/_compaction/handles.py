"""Handles with only the generated commands. Compaction uses them, because `Client` and `Session` import compaction."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from agentkernel_client._commands import KernelCommands, SessionCommands
from agentkernel_client._connection import Connection, Json


def new_session_id() -> str:
    return f"session-{secrets.token_hex(12)}"


class CommandClient(KernelCommands):
    def __init__(self, connection: Connection, send: Callable[[str, Mapping[str, Any], str], Awaitable[Json]]) -> None:
        self.connection = connection
        self.send = send
        """Takes the command, its payload and the session id."""

    async def call(self, command: str, payload: Mapping[str, Any] | None = None) -> Json:
        return await self.send(command, payload or {}, "")

    def session(self, session_id: str) -> "CommandSession":
        return CommandSession(self, session_id)


class CommandSession(SessionCommands):
    def __init__(self, client: CommandClient, session_id: str) -> None:
        self.client = client
        self.id = session_id

    async def call(self, command: str, payload: Mapping[str, Any] | None = None) -> Json:
        return await self.client.send(command, payload or {}, self.id)
