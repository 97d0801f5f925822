"""Reads a run's finished tool calls from its session's history."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from agentkernel_client import Session
from agentkernel_client.types import ImageBlock, ToolResultBlock, ToolUseBlock


@dataclass(frozen=True)
class FinishedCall:
    call: ToolUseBlock
    result: ToolResultBlock
    """Its images have no data."""
    call_message_id: str


class ToolCalls:
    """Each `read` continues where the last one ended."""

    def __init__(self, session: Session, run_id: str) -> None:
        self._session, self._run_id = session, run_id
        self._after: str | None = None
        self._open: dict[str, tuple[ToolUseBlock, str]] = {}

    async def read(self) -> AsyncIterator[FinishedCall]:
        has_more = True
        while has_more:
            query = {"run_id": self._run_id, "after_message_id": self._after, "limit": 200, "omit_media": True}
            page = await self._session.call("session.messages", query)
            has_more = page["has_more"] or page["pages"] > 1
            for message in page["messages"]:
                self._after = message["message_id"]
                for block in message["content"]:
                    if block["type"] == "tool_use":
                        self._open[block["id"]] = block, message["message_id"]
                    elif block["type"] == "tool_result" and block["tool_use_id"] in self._open:
                        call, message_id = self._open.pop(block["tool_use_id"])
                        yield FinishedCall(call, block, message_id)

    async def images(self, call_message_id: str) -> dict[str, list[ImageBlock]]:
        """Returns the images of the results of one message's calls, with their data, by call id."""
        page = await self._session.messages(after_message_id=call_message_id, limit=1)
        blocks = (block for message in page["messages"] for block in message["content"])
        return {block["tool_use_id"]: block.get("images") or [] for block in blocks if block["type"] == "tool_result"}
