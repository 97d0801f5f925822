"""The tools that this client serves. They are registered again after each reconnect."""

import asyncio
from dataclasses import dataclass
from functools import partial

from agentkernel_client._confirmations import Confirmations
from agentkernel_client._errors import KernelError, log
from agentkernel_client._tools.definitions import Tool
from agentkernel_client._transport.connection import Connection, Json, in_background


@dataclass(slots=True, eq=False)
class _Entry:
    tool: Tool
    withdrawn: bool = False
    """A withdrawn tool is not registered again, but still serves calls that the kernel has already sent."""
    registered_at_seq: int | None = None
    """`None` while the first registration, which may create the session, is still pending."""


class Registry:
    def __init__(self, connection: Connection, confirmations: Confirmations) -> None:
        self._connection = connection
        self._tools: dict[str, dict[str, _Entry]] = {}
        """Keyed by session id (empty for shared tools), then by tool name."""
        self._confirmations = confirmations

    def find(self, session_id: str, name: str) -> Tool | None:
        entry = self._tools.get(session_id, {}).get(name)
        return entry.tool if entry else None

    def names(self, session_id: str) -> list[str]:
        return list(self._tools.get(session_id, ()))

    def add(self, session_id: str, tool: Tool) -> asyncio.Future[Json]:
        before, entry = self._tools.get(session_id, {}).get(tool.name), _Entry(tool)
        response = self._register(session_id, tool)
        self._tools.setdefault(session_id, {})[tool.name] = entry

        def registered(outcome: Json | KernelError) -> None:
            if not isinstance(outcome, KernelError):
                entry.registered_at_seq = outcome.get("current_seq", 0)
            elif self._drop(session_id, entry) and before is not None:
                self._tools.setdefault(session_id, {})[tool.name] = before

        in_background(response, registered)
        return response

    def add_unawaited(self, session_id: str, tool: Tool) -> None:
        """For a decorator, which cannot await. A failure is logged, and raised by the next send."""
        response = self.add(session_id, tool)
        in_background(response, partial(_log_failure, tool))
        self._confirmations.add(response, session_id)

    async def remove(self, session_id: str, name: str) -> None:
        if entry := self._tools.get(session_id, {}).get(name):
            entry.withdrawn = True
        await self._connection.request("tool.unregister", {"tool_name": name}, session_id)
        if entry:
            self._drop(session_id, entry)

    def withdraw_all(self) -> None:
        """Unregisters shared tools. Session tools stay registered, so that their calls wait for the next process."""
        for tools in self._tools.values():
            for entry in tools.values():
                entry.withdrawn = True
        for name in self.names(""):
            in_background(self._connection.request("tool.unregister", {"tool_name": name}, "", "if_no_effect"))

    def forget(self, session_id: str) -> None:
        self._tools.pop(session_id, None)

    def _drop(self, session_id: str, entry: _Entry) -> bool:
        tools = self._tools.get(session_id, {})
        if tools.get(entry.tool.name) is not entry:
            return False
        del tools[entry.tool.name]
        if not tools:
            del self._tools[session_id]
        return True

    def _register(self, session_id: str, tool: Tool, unless_deleted_since: int | None = None) -> asyncio.Future[Json]:
        payload = {"tool_name": tool.name, "description": tool.description, "schema": tool.schema, **tool.options}
        return self._connection.request("tool.register", payload, session_id, unless_deleted_since=unless_deleted_since)

    def connected(self) -> None:
        for session_id, tools in self._tools.items():
            for entry in tools.values():
                if not entry.withdrawn:
                    self._restore(session_id, entry)

    def _restore(self, session_id: str, entry: _Entry) -> None:
        def registered(outcome: Json | KernelError) -> None:
            if isinstance(outcome, KernelError) and outcome.code in ("overloaded", "storage_error"):
                if not entry.withdrawn and self.find(session_id, entry.tool.name) is entry.tool:
                    self._restore(session_id, entry)
            elif isinstance(outcome, KernelError) and outcome.code == "not_found":
                if entry.registered_at_seq is not None:
                    self._drop(session_id, entry)
            else:
                _log_failure(entry.tool, outcome)

        in_background(self._register(session_id, entry.tool, entry.registered_at_seq or 0), registered)

    def disconnected(self) -> None:
        pass

    def received(self, event: Json) -> None:
        if event["event_type"] == "session.deleted":
            # A tool that was registered after the delete belongs to a new session with the same id.
            for entry in list(self._tools.get(event["session_id"], {}).values()):
                if entry.registered_at_seq is not None and entry.registered_at_seq < event["event_seq"]:
                    self._drop(event["session_id"], entry)


def _log_failure(tool: Tool, outcome: Json | KernelError) -> None:
    if isinstance(outcome, KernelError) and outcome.code != "closed":
        log.error("The tool %r is not registered: %s", tool.name, outcome)
