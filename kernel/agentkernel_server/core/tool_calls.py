"""What executors report about a tool call, and how the call ends. `delivery` decides who is sent the call."""

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.tools import CallCode
from agentkernel_protocol.typed_parts import ImageBlock
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import Executor, ForgetCall, HoldCall
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool_call import NO_CLAIMS, Call, unknown_outcome_text


def claim(change: Change, call: Call, executor: Executor, claim_id: str) -> bool:
    """Grants the first claim, and any repeat of it."""
    if call.claim_id not in (None, claim_id):
        return False
    call.state, call.claim_id = "claimed", claim_id
    _mark_running(change, call, executor)
    return True


def on_progress(change: Change, call: Call, executor: Executor, value: object) -> None:
    if call.delivery == "ack" and call.claim_id is None:
        # The executor is running the call without a claim, so no other executor may claim it.
        call.state, call.claim_id = "claimed", NO_CLAIMS
    elif call.state == "pending":
        call.state = "delivered"
    call.active_ms = change.now
    _mark_running(change, call, executor)
    payload: events.ToolCallProgress = {"call_id": call.call_id, "tool_name": call.tool_name, "progress": value}
    change.emit(events.TOOL_CALL_PROGRESS(payload), change.state.active)


def _mark_running(change: Change, call: Call, executor: Executor) -> None:
    call.may_have_run = True
    change.save_call(call)
    change.assign(HoldCall(executor, call.call_id))


def on_result(
    change: Change, call: Call, executor: Executor, result: str, *, is_error: bool, images: list[ImageBlock]
) -> None:
    """Settles an open call, and tells any other executor that has the call to stop."""
    if others := [each for each in change.env.executors.recipients(call.call_id) if each is not executor]:
        change.emit_for_call(events.TOOL_CALL_CANCELLED({"call_id": call.call_id}), others)
    settle(change, call, result, is_error=is_error, images=images)


def settle(
    change: Change,
    call: Call,
    result: str,
    *,
    is_error: bool,
    images: list[ImageBlock] | None = None,
    code: CallCode | None = None,
) -> None:
    call.state, call.result, call.is_error, call.images, call.code = "settled", result, is_error, images or [], code
    change.save_call(call)
    change.state.unheld_since.pop(call.call_id, None)
    change.effects.append(ForgetCall(call.call_id))
    change.emit(events.TOOL_CALL_RESULT(call.result_event()), change.state.active, call)


def abandon(change: Change, call: Call, why: str) -> None:
    """Settles a call that has no result, and tells the model whether the tool may have run."""
    if call.state == "awaiting_approval":
        change.set_approval(change.state.approvals[call.approval_id], "cancelled")
    if call.attempt:
        recipients = change.env.executors.recipients(call.call_id)
        change.emit_for_call(events.TOOL_CALL_CANCELLED({"call_id": call.call_id}), recipients)
    if call.may_have_run:
        settle(change, call, unknown_outcome_text(why), is_error=True, code="outcome_unknown")
    else:
        settle(change, call, f"The tool was not run, because {why}.", is_error=True, code="not_run")


def record_results(change: Change, run: Run) -> None:
    """Adds the results of the step's calls to history, as one message. All of the calls must be settled."""
    state = change.state
    change.append("user", [call.result_block() for call in state.calls.values()], run)
    state.calls = {}
    state.repeats.forget_inputs()
    run.phase, run.call_ids = "ready", []
    change.save_run(run)
