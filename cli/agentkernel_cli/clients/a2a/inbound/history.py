"""A task's history. Its text comes from the session, so that hooks and redaction apply to it."""

from collections.abc import AsyncIterator

from a2a.types import Message, Part, Role

from agentkernel_cli.clients.a2a.inbound import input_required, task_store
from agentkernel_cli.clients.a2a.inbound.tasks import Snapshot, Tasks, message_of
from agentkernel_cli.clients.a2a.inbound.tool_calls import ToolCalls
from agentkernel_client import Session
from agentkernel_client.types import Approval


async def history_of(tasks: Tasks, snapshot: Snapshot) -> list[Message]:
    """Returns the caller's first message, and each question with its reply. Media is left out."""
    task, session = snapshot.task, tasks.kernel.session(snapshot.task.context_id)
    opening = await session.messages(run_id=task.id, role="user", limit=1, omit_media=True)
    first_id = snapshot.run["metadata"]["a2a"]["message_id"]
    history = [message_of(task, Role.ROLE_USER, first_id, [Part(text=each["text"])]) for each in opening["messages"]]
    if not snapshot.run["tool_calls_made"]:
        return history
    # An observer cannot read the store, and so gets every answered question, with ids that the gateway makes up.
    is_observer = tasks.kernel.hello["role"] == "observer"
    replies = [] if is_observer else [each["value"] for each in await task_store.read(session, "reply", task.id)]
    if is_observer or replies:
        async for question_id, question, reply in _answered(session, task.id, approvals=tasks.approvals):
            asked_id, digest = f"{task.id}-{question_id}", task_store.digest(reply)
            # A reply is recorded before the kernel takes it, so a crash can leave several for one question.
            own = [each for each in replies if each["question_id"] == question_id]
            if own or is_observer:
                reply_id = max(own, key=lambda each: each["digest"] == digest)["message_id"] if own else f"{asked_id}-r"
                history.append(message_of(task, Role.ROLE_AGENT, asked_id, [Part(text=question)]))
                history.append(message_of(task, Role.ROLE_USER, reply_id, [Part(text=reply)]))
    return history


async def _answered(session: Session, run_id: str, *, approvals: bool) -> AsyncIterator[tuple[str, str, str]]:
    """Yields each question's id, its text and its reply."""
    decided = await _decisions(session) if approvals else {}
    async for each in ToolCalls(session, run_id).read():
        if each.call["name"] == input_required.TOOL and not each.result["is_error"]:
            yield each.call["id"], each.call["input"].get("question", ""), each.result["content"]
        elif approval := decided.get(each.call["id"]):
            reply = ", ".join(filter(None, ("no" if approval["status"] == "denied" else "yes", approval["reason"])))
            yield approval["approval_id"], input_required.approval_question(approval), reply


async def _decisions(session: Session) -> dict[str, Approval]:
    found: list[Approval] = []
    has_more = True
    while has_more:
        page = await session.approval_list(after_approval_id=found[-1]["approval_id"] if found else "")
        found, has_more = found + page["approvals"], page["has_more"]
    return {each["call_id"]: each for each in found if each["mode"] == "blocking" and each["decided_by"]}
