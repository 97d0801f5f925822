"""The `input-required` state: the question that a run is waiting on, and how a caller's reply answers it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from a2a.types import Message, Part
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict, ParseDict

from agentkernel_cli.clients.a2a.parts import content_of
from agentkernel_client import Session
from agentkernel_client.types import Approval, SessionState

TOOL = "ask_caller"
_REPLY_TIMEOUT_MS = 7 * 24 * 3600 * 1000
_YES = re.compile(r"(yes|y|approved?)[.!]?", re.IGNORECASE)
_NO = re.compile(r"(?:no|n|deny|denied)(?:[\s,.:;!]+(.*))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Question:
    id: str
    """The id of the tool call or the approval."""
    parts: list[Part]
    asked_at: str
    is_approval: bool


async def offer(session: Session) -> None:
    """Registers the tool for questions. It has no executor, so a call stays open until the caller replies."""
    definition = {
        "tool_name": TOOL,
        "description": "Ask whoever gave you the task a question, and wait for the reply. "
        "Use it only if you cannot go on without one, and never to give your answer.",
        "schema": {"type": "object", "properties": {"question": {"type": "string"}}, "required": ["question"]},
    }
    await session.call("tool.register", definition | {"ack": True, "timeout_ms": _REPLY_TIMEOUT_MS})


async def first_open(session: Session, state: SessionState, *, approvals: bool) -> Question | None:
    """Returns the first unanswered question of the session's active run."""
    calls = {call["call_id"]: call["tool_name"] for call in state["pending_tools"]}
    for message in state["recent_messages"] if TOOL in calls.values() else ():
        for block in message["content"]:
            if block["type"] == "tool_use" and calls.get(block["id"]) == TOOL:
                return Question(block["id"], [Part(text=block["input"]["question"])], message["created_at"], False)
    for each in (await session.approval_list(status="committed"))["approvals"] if calls and approvals else ():
        if each["call_id"] in calls:
            details = {"approval_id": each["approval_id"], "tool_name": each["tool_name"], "input": each["input"]}
            parts = [Part(text=approval_question(each)), ParseDict({"data": details}, Part())]
            return Question(each["approval_id"], parts, each["created_at"], True)
    return None


def approval_question(approval: Approval) -> str:
    arguments = json.dumps(approval["input"], ensure_ascii=False)
    return f"May {approval['tool_name']} run with {arguments}? Say yes or no."


def command_for(question: Question, reply: Message) -> tuple[str, dict[str, Any]]:
    if question.is_approval:
        return "approval.decide", {"approval_id": question.id} | _decision(reply, question.id)
    content = content_of(reply.parts)
    if content.audio or content.videos or content.documents:
        raise ContentTypeNotSupportedError("A reply takes text, data and images; send other media as a new task.")
    return "tool.execute.result", {"call_id": question.id, "result": content.text, "images": content.images}


async def settle(session: Session, command: str, payload: dict[str, Any]) -> bool:
    """Sends the answer. Returns False if the kernel had already accepted a different answer."""
    outcome = await session.call(command, payload)
    if outcome["accepted"]:
        return True
    if "approve" in payload:
        return bool(outcome["status"] == ("approved" if payload["approve"] else "denied"))
    return bool(
        (await session.call("tool.call.status", {"call_id": payload["call_id"]}))["result"] == payload["result"]
    )


def _decision(reply: Message, approval_id: str) -> dict[str, Any]:
    for part in reply.parts:
        data = MessageToDict(part.data) if part.HasField("data") else None
        if isinstance(data, dict) and isinstance(data.get("approve"), bool):
            if unknown := sorted(data.keys() - {"approve", "reason", "approval_id"}):
                raise InvalidParamsError(f"A decision has no field {unknown[0][:80]!r}; send only approve and reason.")
            if data.get("approval_id", approval_id) != approval_id:
                raise InvalidParamsError("The task waits for another approval than that; use GetTask to read it.")
            return {"approve": data["approve"], "reason": str(data.get("reason") or "")}
    text = " ".join(part.text for part in reply.parts).strip()
    if _YES.fullmatch(text):
        return {"approve": True}
    if denial := _NO.fullmatch(text):
        return {"approve": False, "reason": denial[1] or ""}
    raise InvalidParamsError('The task waits for an approval; reply "yes", or "no" with a reason if you like.')
