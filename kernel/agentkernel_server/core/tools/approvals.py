"""Approvals. A call that needs one reaches no executor until it is approved, and then runs once with that input."""

from typing import Literal

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.core import inbox
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import RunBuiltins
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.core.state.tool_call import Call, edited_input_text
from agentkernel_server.core.tools import tool_calls

MAX_OPEN_APPROVALS = 256


def request(change: Change, run: Run, call: Call, mode: Literal["deferred", "blocking"]) -> None:
    """A blocking approval keeps the call open. A deferred one settles it at once, with the approval's id."""
    if len(change.state.approvals) >= MAX_OPEN_APPROVALS:
        text = f"The tool was not run, because {MAX_OPEN_APPROVALS} approvals are open already; cancel some."
        tool_calls.settle(change, call, text, is_error=True, code="not_run")
        return
    call.state, call.approval_id = "awaiting_approval", change.env.new_id("apr", ordered=True)
    approval = Approval(
        call.approval_id, call.call_id, mode, "pending", call.tool_name, call.input, run.metadata, change.now
    )
    change.set_approval(approval, "committed" if mode == "blocking" else "pending")
    if mode == "deferred":
        text = (
            f"The tool has not run: it needs approval. The approval's id is {call.approval_id}. "
            "Ask for a decision with approval_commit, and once it is granted make the call with approval_redeem."
        )
        tool_calls.settle(change, call, text, is_error=False, code="not_run")


def edit_input(change: Change, approval: Approval, tool_input: Json) -> None:
    """Call this just before `decide`, with input that fits the tool's schema."""
    if orjson.dumps(tool_input, option=orjson.OPT_SORT_KEYS) != orjson.dumps(
        approval.input, option=orjson.OPT_SORT_KEYS
    ):
        approval.requested_input, approval.input = approval.input, tool_input


def decide(change: Change, approval: Approval, run: Run | None, *, approve: bool, reason: str, decided_by: str) -> None:
    """Decides an undecided approval. A deferred decision becomes input for `run`, or with no run only a message."""
    approval.reason, approval.decided_by = reason or approval.reason, decided_by
    change.set_approval(approval, "approved" if approve else "denied")
    why = f" The reason given: {reason}" if reason else ""
    if approval.mode == "deferred":
        verdict = "granted; call approval_redeem with that id to run it" if approve else "denied, so it was not run"
        text = f"Approval {approval.approval_id} for {approval.tool_name} was {verdict}.{why}"
        if approval.requested_input is not None:
            text += f" {edited_input_text(approval.input)}"
        content: list[Block] = [{"type": "text", "text": text}]
        metadata = {"approval_id": approval.approval_id}
        if run is None:
            inbox.insert(change, "user", content, metadata)
        else:
            inbox.send(change, run, content, metadata)
    elif approve:
        _make_pending(change, change.state.calls[approval.call_id], approval)
    else:
        text = f"The tool was not run, because approval was denied.{why}"
        tool_calls.settle(change, change.state.calls[approval.call_id], text, is_error=True, code="not_run")


def redeem(change: Change, approval: Approval, call: Call, tool: Tool) -> None:
    """Turns the model's call of `approval_redeem` into the approved call, so that the tool's result is its result."""
    change.set_approval(approval, "redeemed")
    call.tool_name, call.attempt = approval.tool_name, 0
    call.bind_tool(tool)
    _make_pending(change, call, approval)


def _make_pending(change: Change, call: Call, approval: Approval) -> None:
    call.input, call.is_edited = approval.input, approval.requested_input is not None
    call.state, call.active_ms = "pending", change.now
    change.save_call(call)
    if call.builtin:
        change.effects.append(RunBuiltins())
