"""Reads a chat's stored messages."""

from collections import Counter
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from agentkernel_protocol.base import Json
from agentkernel_server.gateway.http.channel import Channel
from agentkernel_server.gateway.ui.reply import Call, step_id_of

_PAGE = 200


def client_id_of(message: Json) -> str:
    return str(message["metadata"].get("client_message_id") or message["message_id"])


def is_from_user(message: Json) -> bool:
    return message["role"] == "user" and message["kind"] == "normal" and is_shown(message)


def is_shown(message: Json) -> bool:
    is_repair = message["metadata"].get("output_rejected") or message["metadata"].get("output_repair")
    return bool(message["content"]) and not message.get("excluded") and not is_repair


async def newest_first(channel: Channel, session_id: str) -> AsyncGenerator[Json, None]:
    """Leaves out media. Most callers need only the last few messages, so the pages start small."""
    read, limit = 0, 6
    while True:
        query = {"order": "desc", "omit_media": True, "page": read // limit, "limit": limit}
        page = await channel.call("session.messages", session_id, **query)
        if page["has_more"] and len(page["messages"]) <= read % limit:
            limit = 1  # The page did not fit in a frame.
            continue
        for message in page["messages"][read % limit :]:
            read += 1
            yield message
        if read >= page["total"]:
            return
        if limit > 1:
            limit = _PAGE


@dataclass(frozen=True, slots=True)
class History:
    messages: list[Json]
    """What the chat shows, oldest first. An assistant's message also has `step_id`. Results are in `calls`."""
    calls: dict[str, Call]
    _steps_by_run: Counter[str] = field(default_factory=Counter)

    @classmethod
    async def load(cls, channel: Channel, session_id: str) -> "History":
        history = cls([], {})
        last = None
        while True:
            page = await channel.call("session.messages", session_id, limit=_PAGE, after_message_id=last)
            for message in page["messages"]:
                history._add(message)
                last = message["message_id"]
            if len(page["messages"]) == page["total"]:
                break
        if history.calls:
            await history._add_approvals(channel, session_id)
        if any(not call.is_settled for call in history.calls.values()):
            await history._add_open_calls(channel, session_id)
        return history

    def _add(self, message: Json) -> None:
        if not is_shown(message):
            return
        if message["role"] == "assistant":
            run_id = message["run_id"]
            self._steps_by_run[run_id] += 1
            message["step_id"] = step_id_of(run_id, self._steps_by_run[run_id]) if run_id else message["message_id"]
        if message["kind"] == "normal":
            self.messages.append(message)
        for block in message["content"]:
            if block["type"] == "tool_use":
                self.calls[block["id"]] = Call(block["id"], block["name"], block["input"])
            elif block["type"] == "tool_result" and (call := self.calls.get(block["tool_use_id"])):
                call.is_settled, call.result, call.is_error = True, block["content"] or None, block["is_error"]

    async def _add_approvals(self, channel: Channel, session_id: str) -> None:
        last, has_more = "", True
        while has_more:
            page = await channel.call("approval.list", session_id, after_approval_id=last)
            for approval in page["approvals"]:
                if approval["mode"] == "blocking" and (call := self.calls.get(approval["call_id"])):
                    call.approval, call.input = approval, approval.get("input", call.input)
                last = approval["approval_id"]
            has_more = page["has_more"]

    async def _add_open_calls(self, channel: Channel, session_id: str) -> None:
        """A step's results enter history together, so some of its calls may have results already."""
        listed = {each["call_id"]: each for each in (await channel.call("tool.call.list", session_id))["calls"]}
        for call in self.calls.values():
            if call.call_id in listed:
                call.is_external = listed[call.call_id].get("external", False)
                call.input = listed[call.call_id].get("input", call.input)
            elif not call.is_settled:
                status = await channel.call("tool.call.status", session_id, call_id=call.call_id)
                call.is_settled, call.result = status["state"] == "settled", status.get("result")
                call.is_error = status.get("is_error", False)
