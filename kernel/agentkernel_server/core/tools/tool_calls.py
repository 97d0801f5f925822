"""What executors report about a tool call, and how the call ends. `delivery` decides who is sent the call."""

import weakref

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.payloads.tools import CallCode
from agentkernel_protocol.typed_parts import ImageBlock
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import Executor, ForgetCall, HoldCall
from agentkernel_server.core.environment import Environment
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool_call import NO_CLAIMS, Call, unknown_outcome_text
from agentkernel_server.core.tools import large_results
from agentkernel_server.errors import KernelError


def claim(change: Change, call: Call, executor: Executor, claim_id: str) -> bool:
    """Grants the first claim, and any repeat of it."""
    if call.claim_id not in (None, claim_id) or call.state == "detached":
        return False
    call.state, call.claim_id = "claimed", claim_id
    _mark_running(change, call, executor)
    return True


def claim_external(change: Change, call: Call, claim_id: str) -> bool:
    """Like `claim`, but the call stays detached, so any client may still answer it.

    A page holds no connection, so a second claim is the only sign that the first page may be gone. It starts
    `tool_grace` for the run's own tools. A session's tool may be answered by a backend or a person at any time.
    """
    run = change.state.active
    if run is None or call.state != "detached":
        return False
    if call.delivery == "idempotent":
        return True
    is_of_run = any(tool["tool_name"] == call.tool_name for tool in run.tools)
    if call.claim_id is None:
        call.claim_id = claim_id
        change.save_call(call)
    elif call.claim_id != claim_id and not call.timeout_ms and is_of_run:
        call.timeout_ms, call.active_ms = max(round(change.env.settings.tool_grace * 1000), 1), change.now
        change.save_call(call)
    return call.claim_id == claim_id


def on_progress(change: Change, call: Call, executor: Executor, value: object) -> None:
    payload: events.ToolCallProgress = {"call_id": call.call_id, "tool_name": call.tool_name, "progress": value}
    change.emit(events.TOOL_CALL_PROGRESS(payload), change.state.active)
    note_running(change, call, executor)


def note_running(change: Change, call: Call, executor: Executor) -> None:
    """For an executor that has shown that it runs the call, or has run it. The call's timeout starts again."""
    if call.state == "detached":
        return
    if call.delivery == "ack" and call.claim_id is None:
        # The executor is running the call without a claim, so no other executor may claim it.
        call.state, call.claim_id = "claimed", NO_CLAIMS
    elif call.state == "pending":
        call.state = "delivered"
    call.active_ms = change.now
    _mark_running(change, call, executor)


def _mark_running(change: Change, call: Call, executor: Executor) -> None:
    call.may_have_run = True
    change.save_call(call)
    change.assign(HoldCall(executor, call.call_id))


def check_may_detach(env: Environment, call: Call, executor: Executor, claim_id: str | None) -> None:
    """Only the executor that runs a call may let go of it. After a reconnect, a call may have no known holder."""
    if call.claim_id:
        is_running = claim_id == call.claim_id
    else:
        is_known = env.executors.holder(call.call_id) is None or executor in env.executors.recipients(call.call_id)
        is_running = call.may_have_run and is_known
    if not (call.is_for_an_executor and is_running):
        fix = "detach a call that you were sent, and for a tool with ack, claim it first and give the same claim_id"
        raise KernelError("conflict", f"This connection does not hold the call; {fix}.")


def detach(change: Change, call: Call, executor: Executor | None, timeout_ms: int) -> None:
    """The call is never delivered again, and waits for a result from any client."""
    run = change.state.active
    assert run is not None
    _cancel_for_others(change, call, executor)
    if executor is not None:
        change.state.answering_clients.add(weakref.ref(executor))
    call.state, call.may_have_run, call.timeout_ms, call.active_ms = "detached", True, timeout_ms, change.now
    change.save_call(call)
    change.state.unheld_since.pop(call.call_id, None)
    change.effects.append(ForgetCall(call.call_id))
    payload: events.ToolCallDetached = {
        "tool_name": call.tool_name,
        "call_id": call.call_id,
        "input": call.input,
        "timeout_ms": timeout_ms,
        "run_metadata": run.metadata,
        "session_metadata": change.state.settings.metadata,
    }
    if call.external:
        payload["external"] = True
    change.emit_for_call(events.TOOL_CALL_DETACHED(payload))


def on_result(
    change: Change, call: Call, executor: Executor, result: str, *, is_error: bool, images: list[ImageBlock]
) -> None:
    """Settles an open call, and tells any other executor that has the call to stop."""
    if call.state == "detached":
        change.state.answering_clients.add(weakref.ref(executor))
    _cancel_for_others(change, call, executor)
    settle(change, call, result, is_error=is_error, images=images)


def _cancel_for_others(change: Change, call: Call, executor: Executor | None) -> None:
    if others := [each for each in change.env.executors.recipients(call.call_id) if each is not executor]:
        change.emit_for_call(events.TOOL_CALL_CANCELLED({"call_id": call.call_id}), others)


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
    large_results.fit(change, call)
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
    state.answering_clients.clear()
    state.repeats.forget_inputs()
    run.phase, run.call_ids = "ready", []
    change.save_run(run)
